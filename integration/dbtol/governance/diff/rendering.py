"""Takes out of two releases' compiled SQL what only their targets, their runs and their warehouses put there."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import pairwise

from attrs import frozen
from msgspec.structs import replace

from dbtol.dbt.artifacts.compiled_sql import is_microbatch
from dbtol.lineage.code.hidden_reads import JINJA
from dbtol.lineage.code.run_dependence import CLOCK, RUN_CONDITIONS, Names, jinja_tags
from dbtol.lineage.code.warehouse_jinja import ASKING, spans_of
from dbtol.lineage.impact.change import is_named_alike
from dbtol.model import Node, Project
from dbtol.model.tables_read import tables_read
from dbtol.warehouses import warehouse_for

_VARYING = Names(ASKING | RUN_CONDITIONS | CLOCK)
# dbt filters each table that a microbatch model reads by the batch's time.
_VARYING_BY_BATCH = Names(ASKING | RUN_CONDITIONS | CLOCK | dict.fromkeys(("ref", "source"), r"\s*\("))
_JINJA_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
_BLOCK_TAG = re.compile(r"\{%[-+]?\s*(if|for|elif|else|endif|endfor)\b(?:(?!%\}).)*%\}", re.DOTALL)
_NAME_CHARACTER = re.compile(r"[\w$]")
# As much of the text beside a tag as tells where the tag's rendering begins or ends.
_ANCHOR = 60


def relocated(node: Node, source: Project, target: Project, *, even_if_renamed: bool = False) -> str:
    """The node's compiled SQL in `source`, with each table named as in `target`, and with that invocation's id."""
    sql = node.compiled_sql or ""
    tables = [(table.relation, table.unique_id) for table in tables_read(source, node, sql)]
    names = []
    for relation, unique_id in (*tables, (node.relation, node.unique_id)):
        here, there = source.nodes[unique_id or ""], target.nodes.get(unique_id or "")
        if relation and there and there.relation and (even_if_renamed or is_named_alike(here, there)):
            names += [(relation.rendered, there.relation.rendered)]
    names += [(source.invocation_id or "", target.invocation_id or "")]
    names = [(name, other) for name, other in names if name and other and name != other]
    # In two steps, since one table may have the name that another has there.
    for number, (name, _) in enumerate(names):
        sql = _renamed(sql, name, f"\0{number}\0")
    for number, (_, name) in enumerate(names):
        sql = sql.replace(f"\0{number}\0", name)
    return sql


def _renamed(sql: str, name: str, other: str) -> str:
    if not _NAME_CHARACTER.match(name[-1]):
        return sql.replace(name, other)
    pieces = sql.split(name)
    joined = [pieces[0]]
    for before, after in pairwise(pieces):
        is_in_a_longer_name = _NAME_CHARACTER.search(before[-1:] + after[:1])
        joined += [name if is_in_a_longer_name else other, after]
    return "".join(joined)


@lru_cache(maxsize=256)
def template_words(code: str, adapter: str) -> tuple[object, ...]:
    """Code as written, without comments, layout and `config()`."""
    from dbtol.lineage.sql.text import significant_tokens

    tags = jinja_tags(code)
    sql = JINJA.sub(lambda tag: " jinja " if tag[0] in tags else " ", code)
    return [tag.split() for tag in tags], significant_tokens(sql, warehouse_for(adapter).sql)


def is_same_template(old: str, new: str, adapter: str) -> bool:
    return old == new or template_words(old, adapter) == template_words(new, adapter)


@frozen
class Rendering:
    """A node's code, cut at its Jinja, beside the SQL that it gave. `gaps[n]` comes after `texts[n]`."""

    texts: list[str]
    gaps: list[str]
    # The numbers of the gaps that another run, target or state of the warehouse may render differently.
    varying: list[int]
    sql: str

    @staticmethod
    def of(project: Project, node: Node, sql: str) -> "Rendering":
        code = _JINJA_COMMENT.sub("", node.raw_sql)
        names = _VARYING_BY_BATCH if is_microbatch(node) else _VARYING
        spans = spans_of(project, replace(node, raw_sql=code), names)
        tags = (tag.span() for tag in JINJA.finditer(code) if not any(a <= tag.start() < b for a, b in spans))
        cuts = sorted([*spans, *tags]) if spans else []
        ends = [0, *(at for cut in cuts for at in cut), len(code)]
        parts = [code[start:end] for start, end in pairwise(ends)]
        return Rendering(parts[::2], parts[1::2], [at for at, cut in enumerate(cuts) if cut in spans], sql)

    @property
    def varying_code(self) -> list[str]:
        return [self.gaps[at] for at in self.varying]

    def around(self, pieces: Collection[str]) -> Iterator[str]:
        """The tags of the `if` and `for` blocks in which these pieces of its Jinja stand."""
        blocks: list[list[str]] = []
        for gap in self.gaps:
            if any(piece.startswith(gap) for piece in pieces):
                yield from (tag for block in blocks for tag in block)
            word = found[1] if (found := _BLOCK_TAG.fullmatch(gap)) else ""
            if word in ("if", "for"):
                blocks.append([gap])
            elif word and blocks:
                blocks[-1:] = [] if word.startswith("end") else [[*blocks[-1], gap]]

    def code(self, first: int, last: int) -> str:
        """From one gap to another."""
        return "".join(f"{self.texts[at] if at > first else ''}{self.gaps[at]}" for at in range(first, last + 1))

    def start_of(self, gap: int) -> int | None:
        """Where its rendering begins in the SQL, if the text before it shows that."""
        anchor = self.texts[gap].strip()[-_ANCHOR:]
        found = self._place(anchor, self.texts[: gap + 1], 1) if anchor else None
        return found + len(anchor) if found is not None else 0 if not (gap or anchor) else None

    def end_of(self, gap: int) -> int | None:
        anchor = self.texts[gap + 1].strip()[:_ANCHOR]
        if not anchor:
            return len(self.sql) if gap + 1 == len(self.gaps) else None
        return self._place(anchor, self.texts[: gap + 1], 0)

    def _place(self, anchor: str, texts_before: list[str], own: int) -> int | None:
        """Sure only if the SQL has it just as often as the code's text does."""
        places = [found.start() for found in re.finditer(re.escape(anchor), self.sql)]
        if len(places) != sum(text.count(anchor) for text in self.texts):
            return None
        return places[sum(text.count(anchor) for text in texts_before) - own]


def spliced(old: Rendering, new: Rendering, is_same: Callable[[str, str], bool]) -> tuple[str, bool]:
    """The new SQL with the old rendering of each varying gap whose code `is_same`, and whether that was all of them."""
    parts, done_old, done_new, count = [], 0, 0, 0
    for (old_start, old_end), (new_start, new_end) in _regions(old, new, is_same):
        count += 1
        if new_start < done_new or old_start < done_old:
            old_start, new_start = done_old, done_new
        if old_end >= old_start and new_end >= new_start:
            parts += [new.sql[done_new:new_start], old.sql[old_start:old_end]]
            done_old, done_new = old_end, new_end
    return "".join([*parts, new.sql[done_new:]]), count == len(new.varying)


def _regions(
    old: Rendering, new: Rendering, is_same: Callable[[str, str], bool]
) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """Each gap is widened over its neighbours, until text on either side of it is found in both SQLs."""
    for was, now in zip(old.varying, new.varying, strict=False):
        before = ((n, old.start_of(was - n), new.start_of(now - n)) for n in range(min(was, now) + 1))
        room = min(len(old.gaps) - was, len(new.gaps) - now)
        after = ((n, old.end_of(was + n), new.end_of(now + n)) for n in range(room))
        left, right = (
            next(((n, a, b) for n, a, b in side if a is not None and b is not None), None) for side in (before, after)
        )
        if left and right and is_same(old.code(was - left[0], was + right[0]), new.code(now - left[0], now + right[0])):
            yield (left[1], right[1]), (left[2], right[2])
