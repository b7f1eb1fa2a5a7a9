"""Keeps secrets out of a run whose folder is as dbt left it. What we have no value to mask is withheld."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

import msgspec
from attrs import frozen
from msgspec.structs import replace

from dbtol.errors import ArtifactError
from dbtol.model import Node, NodeResult, Project, Run, Status
from dbtol.model.run import SecretPlaces
from dbtol.secrets.masking import MASK, is_masked_as
from dbtol.secrets.origins import GIVEN_VARS, ProjectSecrets
from dbtol.secrets.values import is_random

T = TypeVar("T")

# Stands in for a node's compiled SQL.
WITHHELD = "-- Withheld: this SQL holds a secret whose variable was not set when the run was read."
_MESSAGE_WITHHELD = "The message is withheld, since it may quote a secret."
# The settings that name or shape a table. Any other may be free text.
_PLAIN_CONFIG = frozenset(
    "access alias contract database enabled group incremental_strategy materialized on_schema_change schema severity "
    "strategy tags unique_key".split()
)
_LITERAL_OR_WORD = re.compile(
    r"""'((?:[^']|'')*)'|\$\w*\$([^$]*)\$\w*\$|--(.*)|/\*([\s\S]*?)(?:\*/|\Z)|"([^"]*)"|(\w+)"""
)
_LONG_TERM = re.compile(r"(?<![\w\\])[\w+!#$%-]{16,}")
_SNAKE_CASE = re.compile(r"[a-z\d]+(?:_+[a-z\d]+)+|[A-Z\d]+(?:_+[A-Z\d]+)+")
_LINK_WITHOUT_QUERY = re.compile(r"https?://[^\s\"?]*|\\[nrt]")


@frozen
class Replayable:
    """A run without the properties and messages that cannot be masked. Its SQL is whole, to be traced."""

    run: Run
    secrets: ProjectSecrets
    # The nodes whose SQL must not be shown.
    unmaskable: frozenset[str]


def places_of(node: Node) -> SecretPlaces:
    return SecretPlaces(node.secret_variables, node.secret_variables_in_properties, node.secret_variables_in_messages)


def with_places(node: Node, places: SecretPlaces) -> Node:
    """For when `places` are all that the node holds."""
    if places == places_of(node) and not node.variables_read:
        return node
    return replace(
        node,
        secret_variables=places.sql,
        secret_variables_in_properties=places.properties,
        secret_variables_in_messages=places.messages,
        variables_read=(),
    )


def secrets_from_env(run: Run, env: Mapping[str, str]) -> ProjectSecrets:
    """For when there is no profile."""
    adapter = run.project.adapter if run.project else ""
    secrets = ProjectSecrets(env, given_vars=run.arguments.variables, adapter=adapter)
    secrets.add_names_of_tables(run.invocation.secret_use.variables_in_names)
    return secrets


def read_nodes(secrets: ProjectSecrets, nodes: Iterable[Node], results: Iterable[NodeResult] = ()) -> None:
    """Adds what a manifest tells: its code, the credentials in sight, and the variables that its nodes read."""
    nodes = list(nodes)
    settings = {_encoded([n.config, n.unrendered_config, n.test, n.description, n.meta, n.source]) for n in nodes}
    secrets.add_public({node.relation.dotted for node in nodes if node.relation})
    secrets.read_code_of_replay({node.raw_sql for node in nodes})
    secrets.read_code(map(bytes.decode, settings), is_rendered=True)
    secrets.read_variables({name for node in nodes for name in (*places_of(node).names, *node.variables_read)})
    secrets.read_forms({column.description for node in nodes for column in node.columns})
    ran = {result.unique_id: result.sql for result in results}
    secrets.read_forms(filter(None, {*ran.values(), *(node.compiled_sql for node in nodes)}))
    # Where we lack a value that a node read, whatever is neither harmless nor in the code may be that value.
    terms: set[str] = set()
    properties: set[bytes] = set()
    for node in (each for each in nodes if each.variables_read):
        sql = "\n".join({ran.get(node.unique_id) or "", node.compiled_sql or ""})
        if not secrets.has_values_in(node.variables_read, sql + _encoded(node).decode()):
            terms.update(_possible_values(sql, secrets.has_double_quoted_strings(sql)))
            properties.update(map(_encoded, [node.meta, node.config, node.incremental, node.test]))
            if node.variables_read != (GIVEN_VARS,):  # Nearly every node of a package reads a var, and only for SQL.
                properties.update(map(_encoded, [node.description, node.source, node.exposure, *node.columns]))
    secrets.add_outside("", [list(terms), list(map(msgspec.json.decode, properties))])


def _possible_values(sql: str, has_double_quoted_strings: bool) -> Iterator[str]:
    """A macro may write any name, as when it lists a table's columns. So only a random name counts."""
    for *texts, quoted, word in set(_LITERAL_OR_WORD.findall(sql)):
        term = "".join([*texts, quoted, word])
        is_name = not word[0].isdigit() if word else bool(quoted) and not has_double_quoted_strings
        if not is_name or is_random(term):
            yield term


def _random_terms(nodes: Iterable[Node]) -> list[str]:
    """Of what YAML gave them. A link's path is left out, since dashboards and documents have random ids."""
    texts: set[bytes] = set()
    for node in nodes:
        config = [value for key, value in node.config.items() if key not in _PLAIN_CONFIG]
        texts.update(map(_encoded, [config, node.description, node.meta, node.test, node.source, node.exposure]))
        texts.update(_encoded([each.description, each.meta]) for each in node.columns)
    terms = _LONG_TERM.findall(_LINK_WITHOUT_QUERY.sub(" ", b"\n".join(texts).decode()))
    return [term for term in set(terms) if is_random(term) and not _SNAKE_CASE.fullmatch(term)]


def replayable(run: Run, secrets: ProjectSecrets) -> Replayable:
    """It adds to `secrets` what the run itself tells of."""
    nodes, use = run.project.nodes if run.project else {}, run.invocation.secret_use
    if run.project and (missing := [name for name in use.variables_in_names if name not in secrets.variables]):
        raise ArtifactError(
            f"the run's table names contain the secret {missing[0]}, which is not set and so cannot be masked",
            hint="Set it to the value that it had during the run.",
        )
    read_nodes(secrets, [*nodes.values(), *(run.project.disabled.values() if run.project else ())], run.results or ())
    if run.project and run.invocation.job is None:
        unread = [nodes[each] for each in run.project.unread_yaml & nodes.keys()]
        secrets.add_outside("", _random_terms(unread))
    holders = {each: places for each, node in nodes.items() if (places := places_of(node)).names}
    # A variable may have changed since the run, so its value counts only if the run's own text has it.
    found: set[str] = set()
    messages = [result.message for result in run.results or () if result.unique_id in holders]
    secrets.artifact(_encoded({"nodes": [nodes[each] for each in holders], "message": messages}), found)
    unknown = {name for places in holders.values() for name in places.names} - found
    unmaskable = {each for each, places in holders.items() if unknown.intersection(places.sql)}
    if not secrets.variables.keys() >= set(use.variables):
        unmaskable.update(use.nodes)
    unsafe = unmaskable | {each for each, places in holders.items() if unknown & places.names}
    if not unsafe or run.project is None:
        return Replayable(run, secrets, frozenset())

    def safe_node(node: Node) -> Node:
        if unknown.intersection(node.secret_variables_in_properties):
            return _without_config(_without_properties(node))
        return _without_config(node) if node.unique_id in unmaskable else node

    def safe_result(result: NodeResult) -> NodeResult:
        quotes_code = result.status is Status.ERROR or result.unique_id in unmaskable
        if result.unique_id in unsafe and quotes_code and result.message:
            return replace(result, message=None if result.status is Status.SUCCESS else _MESSAGE_WITHHELD)
        return result

    project = replace(run.project, nodes={each: safe_node(node) for each, node in nodes.items()})
    results = run.results and tuple(map(safe_result, run.results))
    freshness = tuple(
        replace(each, message=_MESSAGE_WITHHELD) if each.message and each.unique_id in unsafe else each
        for each in run.freshness
    )
    return Replayable(Run(run.invocation, project, results, freshness), secrets, frozenset(unmaskable))


def masked_run(run: Run, secrets: ProjectSecrets) -> Run:
    """The run as it may be stored."""
    replay = replayable(run, secrets)
    run, unmaskable = replay.run, replay.unmaskable

    def safe_node(node: Node) -> Node:
        if node.unique_id in unmaskable:
            return replace(node, compiled_sql=node.compiled_sql and WITHHELD, variables_read=())
        return with_places(node, SecretPlaces())

    def safe_result(result: NodeResult) -> NodeResult:
        sql = result.sql and WITHHELD if result.unique_id in unmaskable else result.sql
        return replace(result, sql=sql, message=result.message and secrets.text(result.message))

    project = run.project and replace(
        run.project,
        nodes={safe.unique_id: safe for safe in (_masked(safe_node(n), secrets) for n in run.project.nodes.values())},
        groups={name: _masked(group, secrets) for name, group in run.project.groups.items()},
        disabled={each: _masked(node, secrets) for each, node in run.project.disabled.items()},
        tables={each: _masked(facts, secrets) for each, facts in run.project.tables.items()},
    )
    rest = _masked(
        Run(run.invocation, None, run.results and tuple(map(safe_result, run.results)), run.freshness), secrets
    )
    return replace(rest, project=project)


def masked_like(project: Project, other: Project, secrets: ProjectSecrets) -> Project:
    """With those nodes masked that `other` has masked, as the archive does. A mask then does not pass for an edit."""

    def comparable(node: Node) -> Node:
        twin = other.nodes.get(node.unique_id, node)
        if twin == node or _encoded(twin).count(MASK.encode()) <= _encoded(node).count(MASK.encode()):
            return node
        masked = _masked(node, secrets)
        # The values may be unknown here: dbt Core v2 does not record --vars.
        is_same = masked.raw_sql == twin.raw_sql and is_masked_as(node.compiled_sql or "", twin.compiled_sql or "")
        return replace(masked, compiled_sql=twin.compiled_sql) if is_same else masked

    return replace(project, nodes={each: comparable(node) for each, node in project.nodes.items()})


def _masked(record: T, secrets: ProjectSecrets) -> T:
    if secrets.is_empty or not secrets.may_be_in(plain := _encoded(record)):
        return record
    return msgspec.json.decode(secrets.artifact(plain), type=type(record))


def _encoded(record: object) -> bytes:
    return msgspec.json.encode(record, enc_hook=dict)


def _without_config(node: Node) -> Node:
    return replace(
        node,
        config={key: value for key, value in node.config.items() if key in _PLAIN_CONFIG},
        unrendered_config={key: value for key, value in node.unrendered_config.items() if key in _PLAIN_CONFIG},
        incremental=node.incremental
        and {key: value for key, value in node.incremental.items() if "predicates" not in key},
    )


def _without_properties(node: Node) -> Node:
    def keys_alone(meta: Mapping[str, object]) -> dict[str, object]:
        return {key: value if isinstance(value, bool) else MASK for key, value in meta.items()}

    return replace(
        node,
        description="",
        meta=keys_alone(node.meta),
        columns=tuple(replace(column, description="", meta=keys_alone(column.meta)) for column in node.columns),
        test=node.test and replace(node.test, arguments=keys_alone(node.test.arguments)),
        source=node.source
        and replace(node.source, description="", freshness_filter=None, meta=keys_alone(node.source.meta)),
        exposure=node.exposure and replace(node.exposure, url=None),
        semantic=None,
    )
