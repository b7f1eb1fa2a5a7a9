"""Ways into a model's table that its compiled SQL does not show."""

import re
from collections.abc import Iterator, Mapping

from dbtol.model import Kind, Lineage, Node, Project
from dbtol.model.graph_walks import reachable

# With a group at its start, the pattern would be tried at every character.
_COMMENT_OR_TEXT = re.compile(r"'[^']*'|--[^\n]*|/\*.*?\*/", re.DOTALL)
JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
_WORD = re.compile(r"\w+")
_BLANK_BETWEEN_WORDS = {code: " " for code in range(128) if not _WORD.match(chr(code))}
_WRITES_THIS = re.compile(r"\b(?:update|into|overwrite)\s+(?:table\s+)?\{\{-?\s*this\b", re.IGNORECASE)
_WRITES_ANY = re.compile(r"\b(?:update|into|overwrite)\s+(?:table\s+)?\{\{", re.IGNORECASE)
# A name that stands as a value: an argument, an item of a list or a dict, or a branch of an inline `if`.
_ARGUMENT = re.compile(r"(?:[(,=:\[]|\belse\s)\s*(?:(\w+)\.)?(\w+)\s*(?=[,)\]}]|-?%\}|\sif\b)")
# As `context[name]` and `adapter.dispatch` take a macro. Not a table's, a var's or a key's name.
_NAME_AS_TEXT = re.compile(r"""(?:\b(?:ref|source|var|env_var|get)\s*\([^()]*|['"](\w+)['"](?!\s*:))""")
_CALL = re.compile(r"(?<![\w.])(?:(\w+)\.)?(\w+)\s*\(")
_COLUMN_TESTS = ("unique", "not_null", "accepted_values", "relationships")
_GIVES_THIS = re.compile(r"[(,=]\s*this\s*[,)]")


def mentions(text: str, column: str) -> bool:
    """Whether the column's key stands in the text as a whole word."""
    text, start = text.casefold(), -1
    # A pattern for each name would take longer to compile than the search does.
    while (start := text.find(column, start + 1)) >= 0:
        end = start + len(column)
        if not _WORD.search(text[start - 1 : start] + text[end : end + 1]):
            return True
    return False


def words_in(text: str) -> set[str]:
    """Case-folded."""
    # A pattern takes nearly three times as long, so it gets only the pieces that need it.
    pieces = set(text.casefold().translate(_BLANK_BETWEEN_WORDS).split())
    return pieces if text.isascii() else set(_WORD.findall(" ".join(pieces)))


class WordsIn:
    """For many searches of one text. A name of several words counts wherever it stands."""

    def __init__(self, text: str) -> None:
        self._text = text.casefold()
        self._words = words_in(text)

    def __contains__(self, key: str) -> bool:
        return key in self._words or (not _WORD.fullmatch(key) and key in self._text)


def without_comments(sql: str) -> str:
    if "--" not in sql and "/*" not in sql:
        return sql
    return _COMMENT_OR_TEXT.sub(lambda found: f"{found[0]} " if found[0][0] == "'" else " ", sql)


def unseen_parents(node: Node, lineage: Lineage) -> set[str]:
    """Those that it refs and its SQL does not name. A hook, `run_query` or another branch of an `if` reads them."""
    sql = without_comments(node.compiled_sql or "")
    return {
        table.unique_id
        for table in lineage.tables
        if table.unique_id and not (table.relation.rendered and table.relation.rendered in sql)
        if not mentions(sql, table.relation.identifier.casefold())
    }


def column_tests(project: Project) -> set[str]:
    """The unique ids of dbt's own tests, whose result depends only on the columns that they name."""
    nodes = project.nodes.values()
    macros = (each for each in nodes if each.kind is Kind.MACRO and not project.comes_with_dbt(each))
    # A test does not list the `default__test_unique` that dispatch chose for it.
    replaced = {each.name.rpartition("__")[2] for each in macros}
    names = [name for name in _COLUMN_TESTS if f"test_{name}" not in replaced]
    return {each.unique_id for each in nodes if each.test and each.test.generic_name in names and not each.test.package}


def unrendered_words(node: Node) -> set[str]:
    """Of an incremental model. Its table holds rows from both sides of `is_incremental()`, and dbt compiled one."""
    if "is_incremental" not in node.raw_sql:
        return set()
    return words_in(JINJA.sub(" ", node.raw_sql)) - words_in(node.compiled_sql or "")


def writing_hooks(project: Project, node: Node) -> str:
    """The code of the hooks that write rows to the node's own table, with their macros'. Empty if there is none."""
    # A macro that is handed `this` knows it by another name.
    return "\n".join(
        code
        for hook, code in hooks_with_macros(project, node)
        if (_WRITES_ANY if _GIVES_THIS.search(hook) else _WRITES_THIS).search(code)
    )


def hooks_with_macros(project: Project, node: Node) -> Iterator[tuple[str, str]]:
    """Each hook, and its code followed by that of the macros that it calls."""
    for hook in hooks_of(node):
        called = (each for each in (*node.macros, *macros_passed(project, node)) if each.rpartition(".")[2] in hook)
        macros = reachable(called, lambda each: project.nodes[each].macros if each in project.nodes else ())
        yield hook, "\n".join([hook, *(project.nodes[each].raw_sql for each in macros if each in project.nodes)])


def macros_passed(project: Project, node: Node) -> Iterator[str]:
    """Those that its code or its hooks hand on as values, as in `apply(rate)`. dbt lists only those that are called."""
    code = " ".join([node.raw_sql, *hooks_of(node)])
    return filter(project.nodes.__contains__, possible_macros(code, node.package, project.name, called_too=False))


def possible_macros(code: str, *packages: str, called_too: bool = True) -> list[str]:
    """The unique ids that the names in its Jinja would have, if they were macros. A bare one is from the `packages`."""
    jinja = " ".join(JINJA.findall(code))
    names = _ARGUMENT.findall(jinja) + (_CALL.findall(jinja) if called_too else [])
    names += (("", name) for name in _NAME_AS_TEXT.findall(jinja) if name)
    return [f"macro.{each}.{name}" for package, name in names for each in ([package] if package else packages)]


def hooks_of(node: Node) -> Iterator[str]:
    for key in ("pre-hook", "post-hook"):
        for hook in node.config.get(key) or ():
            yield str(hook.get("sql") if isinstance(hook, Mapping) else hook)
