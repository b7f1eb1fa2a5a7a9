"""Which of the vars and environment variables that some code reads have another value in the new release."""

import re

from dbtol.lineage.code.hidden_reads import words_in
from dbtol.model import Project
from dbtol.runfolders.variable_digests import NO_KEY

_READ = re.compile(r"""\b(env_var|var)\s*\(\s*(?:(['"])([^'"]*)\2\s*(?=[,)])|(\w+\s*[,)]))?""")


class Variables:
    def __init__(self, old: Project, new: Project) -> None:
        self._are_same = bool(old.invocation_id) and old.invocation_id == new.invocation_id
        self.has_records = old.variables is not None and new.variables is not None
        before, after = (old.variables or {}, new.variables or {}) if self.has_records else ({}, {})
        differing = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        # A digest starts with the id of its key, and those of two keys say nothing of each other.
        keys = {name: {each[name].partition(":")[0] for each in (before, after) if name in each} for name in differing}
        self._unknown = {name for name in differing if len(keys[name] - {NO_KEY}) == 2}
        self._changed = differing - self._unknown
        # Whether `changed_in` has met a variable that it could not compare.
        self.is_in_doubt = False

    def changed_in(self, code: str) -> list[str]:
        """As the calls that read them: `var('x')`."""
        self.is_in_doubt = self.is_in_doubt or self.are_unknown_in(code)
        return _read_in(code, self._changed)

    def are_unknown_in(self, code: str) -> bool:
        if self._are_same:
            return False
        return bool(_read_in(code, self._unknown)) if self.has_records else reads_variable(code)


def reads_variable(code: str) -> bool:
    return "var" in code and bool(_READ.search(code))


def _read_in(code: str, names: set[str]) -> list[str]:
    """`names` are as in `Project.variables`. One that is passed on stands in the code, and a built one may be any."""
    found = set()
    for function, _, literal, passed_on in set(_READ.findall(code)) if names else ():
        for kind, _, name in (each.partition(":") for each in names):
            is_read = name == literal if literal else not passed_on or words_in(name) <= words_in(code)
            if kind == function and is_read:
                found.add(f"{kind}('{name}')")
    return sorted(found)
