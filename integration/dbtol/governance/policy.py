"""What a project may choose about its governance, and the defaults."""

from collections.abc import Mapping
from difflib import get_close_matches
from enum import Enum

from attrs import field, frozen

from dbtol.errors import DbtOlError
from dbtol.model import Kind, Project

_PII_KEYS = frozenset({"pii", "sensitive", "gdpr"})
_PERSONAL_WORDS = (
    "email e_mail emailaddress phone phonenumber telephone cellphone mobile_number msisdn "
    "national_id nationalid national_insurance social_security ssn nino passport tax_id"
)
_WARN_BY_DEFAULT = frozenset({"stale-column"})


class Severity(str, Enum):
    ERROR = "error"
    WARN = "warn"
    OFF = "off"


class TeamsFrom(str, Enum):
    AUTO = "auto"
    GROUP = "group"
    OWNER = "owner"
    FOLDER = "folder"


@frozen
class Policy:
    """Each field is a key of the rule file."""

    version: int = 1
    rules: Mapping[str, Severity] = field(factory=dict)
    packages: tuple[str, ...] = ()
    intermediate_prefixes: tuple[str, ...] = ("int_",)
    extra_pii_keys: tuple[str, ...] = ()
    pii_column_words: tuple[str, ...] = tuple(_PERSONAL_WORDS.split())
    teams_from: TeamsFrom = TeamsFrom.AUTO
    layer_folders: tuple[str, ...] = ("base", "staging", "intermediate", "marts")

    def level(self, rule: str) -> Severity:
        return self.rules.get(rule, Severity.WARN if rule in _WARN_BY_DEFAULT else Severity.ERROR)

    @property
    def pii_keys(self) -> frozenset[str]:
        return _PII_KEYS.union(map(str.casefold, self.extra_pii_keys))

    def judged_packages(self, project: Project) -> set[str]:
        """An installed package's models are not this project's to fix, unless the rule file lists it."""
        installed = {project.name} | {node.package for node in project.nodes.values()}
        for name in self.packages:
            if name not in installed:
                close = get_close_matches(name.lower(), installed, n=1)
                hint = f"Did you mean `{close[0]}`?" if close else "Give the `name` from the package's dbt_project.yml."
                raise DbtOlError(f"the rule file's `packages` has `{name}`, which is not installed", hint=hint)
        return {project.name, *self.packages}

    def why_not_judged(self, project: Project) -> str | None:
        """For a project that has models, none of which are its own to judge."""
        packages = {node.package for node in project.nodes.values() if node.kind is Kind.MODEL}
        if not packages or not packages.isdisjoint(self.judged_packages(project)):
            return None
        names = ", ".join(sorted(packages))
        return f"Not judged: every model is in an installed package. Add `packages: [{names}]` to governance.yml."

    def is_intermediate(self, name: str) -> bool:
        return any(name.casefold().startswith(prefix.casefold()) for prefix in self.intermediate_prefixes)
