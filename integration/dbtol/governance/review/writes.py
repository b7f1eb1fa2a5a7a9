"""Whether a hook, or a statement that a model's Jinja runs, may write outside the review's own tables."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from dbtol.governance.diff.nodes import dispatched_name
from dbtol.lineage.code.hidden_reads import JINJA, hooks_of, without_comments
from dbtol.lineage.code.run_dependence import CONFIG_CALL
from dbtol.model import Kind, Node, Project
from dbtol.model.graph_walks import reachable

_OBJECT = (
    r"(?:table|view|schema|database|catalog|function|macro|procedure|sequence|stage|stream|task|pipe|alert|trigger"
    r"|policy|tag|type|role|user|share|warehouse)"
)
_NAME = r"(?P<name>(?:\{\{.*?\}\}|[^\s(;,])+)"
# Each is followed by the name of what it changes.
_CHANGES = (
    r"insert\s+(?:or\s+\w+\s+)?(?:overwrite\s+)?(?:into|overwrite)(?:\s+table)?",
    r"(?:merge|copy|replace)\s+into",
    r"delete\s+from",
    r"truncate(?:\s+table)?",
    r"update(?=\s+(?:\{\{.*?\}\}|\S)+(?:\s+(?:as\s+)?\w+)?\s+set\b)",
    rf"(?:drop|undrop|alter|refresh|rename|restore|repair)\s+(?:\w+\s+)?(?:{_OBJECT}|index)(?:\s+if\s+exists)?",
    rf"create\s+(?:(?!temp)\w+\s+){{0,4}}?{_OBJECT}(?:\s+if\s+not\s+exists)?",
    r"create\s+(?:\w+\s+){0,2}?index\b[^;]*?\son",
    rf"(?:grant|revoke)\s[^;]*?\bon(?:\s+(?:all|future)\s+\w+\s+in)?(?:\s+{_OBJECT})?",
    rf"comment\s+on\s+(?:{_OBJECT}|column)",
    r"swap\s+with",
    r"alter\s+default\s+privileges(?:[^;]*?\sin\s+schema)?",
)
# In a model these are mostly other words, but a hook is there to have an effect.
_HOOK_CHANGES = (r"(?:insert|merge|delete|into|vacuum|optimize)",)
# What these change has no name that we could check.
_OPAQUE = re.compile(
    r"(?i)(?<![\w.])(?:call|exec|execute(?=\s+(?:immediate|task))|copy(?!\s+(?:into|grants))|unload|export|put|remove|reassign)\s"
)
_WRITE, _HOOK_WRITE = (
    re.compile(rf"(?is)(?<![\w.])(?:{'|'.join(verbs)})\s+{_NAME}") for verbs in (_CHANGES, _CHANGES + _HOOK_CHANGES)
)
_BY_ADAPTER = re.compile(
    r"\b(?:(?:drop|truncate|rename)_relation\w*|drop_schema\w*|create_table_as)\s*\(\s*(?!this\s*\))"
)
_RUNS_SQL = re.compile(r"\b(?:run_query|statement|set_sql_header|adapter\.(?:execute|add_query))\b")
_NOT_CODE = re.compile(r"(?s)\{#.*?#\}")
# Called, handed on as a value, or dispatched.
_USED = re.compile(r"""\b(\w+)(?=['"]?\s*[(,)\]}])""")
# A statement of a hook that starts with Jinja, and the function that gives it.
_GIVEN_BY = re.compile(r"(?:^|;)(?:\s|\{%.*?%\})*\{\{-?\s*(?:\w+\.)*(\w*)", re.DOTALL)
# These give no SQL, or take it as text that we read.
_PLAIN_FUNCTIONS = frozenset({"log", "print", "run_query", "before_begin", "after_commit"})
_CALL = re.compile(r"\{%[-+]?\s*call\b")
_DATABASE = r"(?:\{\{(?:this|target)\.(?:database|project)\}\}\.)?"
_OWN_TABLE = re.compile(rf"\{{\{{this(?:\.render\(\))?\}}\}}|{_DATABASE}\{{\{{this\.schema\}}\}}(?:\.|$)")
_TARGET_SCHEMA = re.compile(rf"{_DATABASE}\{{\{{(?:target\.)?(?:schema|dataset)\}}\}}(?:\.|$)")
_GIVEN_ONLY_THIS = re.compile(r"\{\{[\w.]+\((?:\w+=)?this\)\}\}")
_OTHER_TABLES = re.compile(r"\b(?:ref|source|var|env_var|get_relation\w*|create|incorporate|replace_path)\s*\(")


class Writes:
    """It reads code without rendering it, so a write counts in whichever branch it stands."""

    def __init__(self, project: Project, *, owns_target_schema: bool) -> None:
        built_in = ("dbt", f"dbt_{project.adapter}")
        # By name, the code of all its versions.
        self._macros: dict[str, str] = defaultdict(str)
        for node in project.nodes.values():
            if node.kind is Kind.MACRO and node.package not in built_in:
                self._macros[dispatched_name(node.name)] += f"{_NOT_CODE.sub(' ', node.raw_sql)}\n"
        self._harmless = _PLAIN_FUNCTIONS.union(
            node.name for node in project.nodes.values() if node.kind is Kind.MACRO and node.package in built_in
        )
        self._calls = cache(lambda name: self._named_in(self._macros[name]))
        self._owns_target_schema = owns_target_schema

    def unsafe_hooks(self, node: Node) -> list[str]:
        """Of a model, or a hook of the project. No table depends on what runs after the last one."""
        if node.kind is Kind.OPERATION:
            is_needed = "on-run-start" in node.name
            return [] if is_needed and not self._hook_strays(node, node.raw_sql) else [node.raw_sql]
        return [hook for hook in hooks_of(node) if self._hook_strays(node, hook)]

    def strays(self, node: Node) -> bool:
        """Whether its own Jinja or its SQL header does, which cannot be left out as a hook can."""
        if node.language != "sql":
            return False
        own = JINJA.sub(lambda tag: "" if CONFIG_CALL.match(tag[0]) else tag[0], node.raw_sql)
        code, header = self._with_macros(own), str(node.config.get("sql_header", ""))
        run = f"{header}\n{code if _RUNS_SQL.search(code) else ''}"
        return bool(_BY_ADAPTER.search(code)) or any(not self._is_ours(node, each) for each in _written(run, _WRITE))

    def _hook_strays(self, node: Node, hook: str) -> bool:
        code = self._with_macros(hook)
        # A macro that is handed `this` and nothing else knows it by the name of its first parameter.
        aliases = []
        if _GIVEN_ONLY_THIS.fullmatch(_compact(hook)) and not _OTHER_TABLES.search(code):
            called = re.escape(re.findall(r"(\w+)\s*\(", hook)[0])
            aliases = re.findall(rf"macro\s+{called}\s*\(\s*(\w+)", code)
        ours = {f"{{{{{each}}}}}" for each in aliases if not re.search(rf"\b(?:set|for)\s+{each}\b", code)}
        # Its SQL may be the value of a var, which we do not see.
        if any(each not in self._macros and each not in self._harmless for each in _GIVEN_BY.findall(hook)):
            return True
        if _BY_ADAPTER.search(code) or _OPAQUE.search(without_comments(_CALL.sub("{%", code))):
            return True
        return any(each not in ours and not self._is_ours(node, each) for each in _written(code, _HOOK_WRITE))

    def _is_ours(self, node: Node, name: str) -> bool:
        if node.relation and (_OWN_TABLE.match(name) or name == _compact(node.relation.rendered)):
            return True
        return self._owns_target_schema and bool(_TARGET_SCHEMA.match(name))

    def _with_macros(self, code: str) -> str:
        """Every macro of a name that it uses. dbt Core v2 does not list those of a hook."""
        called = reachable(self._named_in(code), self._calls)
        return "\n".join([_NOT_CODE.sub(" ", code), *(self._macros[each] for each in called)])

    def _named_in(self, code: str) -> set[str]:
        tags = " ".join(JINJA.findall(_NOT_CODE.sub(" ", code)))
        return self._macros.keys() & map(dispatched_name, _USED.findall(tags))


def _written(code: str, pattern: re.Pattern[str]) -> Iterator[str]:
    return (_compact(found["name"]) for found in pattern.finditer(without_comments(code)))


def _compact(text: str) -> str:
    return re.sub(r"""[\s"`]|(?<=\{\{)-|-(?=\}\})""", "", text)
