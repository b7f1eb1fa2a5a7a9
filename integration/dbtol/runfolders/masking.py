"""Keeps secrets out of a run whose folder is as dbt left it. What we have no value to mask is withheld."""

import os
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from attrs import frozen
from msgspec.structs import replace

from dbtol.dbt.artifacts.secrets_in_manifest import places_of, with_places
from dbtol.dbt.project.credential_detection import credentials_by_form, secrets_of
from dbtol.dbt.project.typed_credentials import Typed, typed_in_nodes, with_typed
from dbtol.errors import ArtifactError
from dbtol.model import Node, NodeResult, Run, Status
from dbtol.model.run import SecretPlaces
from dbtol.secrets import MASK, Secrets

T = TypeVar("T")

# Stands in for a node's compiled SQL.
WITHHELD = "-- Withheld: this SQL holds a secret whose variable was not set when the run was read."
_MESSAGE_WITHHELD = "The message is withheld, since it may quote a secret."
# The settings that name or shape a table. Any other may be free text.
_PLAIN_CONFIG = frozenset(
    "access alias contract database enabled group incremental_strategy materialized on_schema_change schema severity "
    "strategy tags unique_key".split()
)


@frozen
class Replayable:
    """A run without the properties and messages that cannot be masked. Its SQL is whole, to be traced."""

    run: Run
    secrets: Secrets
    # The nodes whose SQL must not be shown.
    unmaskable: frozenset[str]


def secrets_from_env(run: Run, env: Mapping[str, str]) -> Secrets:
    """For when there is no profile."""
    used = {name for node in _nodes(run).values() for name in places_of(node).names}
    return secrets_of(env, used=used, in_names=_secrets_in_names(run, env))


def replayable(run: Run, secrets: Secrets) -> Replayable:
    _secrets_in_names(run, secrets.variables)  # A profile's secrets may lack one too.
    nodes, use = _nodes(run), run.invocation.secret_use
    if not use.is_complete:
        secrets = with_typed(secrets, set(map(Typed, _credentials_in_sight(run))))
    holders = {each: places for each, node in nodes.items() if (places := places_of(node)).names}
    unknown = _unknown_variables(run, holders, secrets)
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


def masked_run(run: Run, secrets: Secrets) -> Run:
    """The run as it may be stored."""
    nodes = [*run.project.nodes.values(), *run.project.disabled.values()] if run.project else []
    replay = replayable(run, with_typed(secrets, typed_in_nodes(nodes, os.environ)))
    run, secrets = replay.run, replay.secrets

    def masked(record: T) -> T:
        if secrets.is_empty:
            return record
        plain = _encoded(record)
        safe = secrets.artifact(plain)
        return record if safe is plain else msgspec.json.decode(safe, type=type(record))

    def safe_node(node: Node) -> Node:
        if node.unique_id in replay.unmaskable:
            return masked(replace(node, compiled_sql=node.compiled_sql and WITHHELD))
        return masked(with_places(node, SecretPlaces()))

    def safe_result(result: NodeResult) -> NodeResult:
        sql = result.sql and WITHHELD if result.unique_id in replay.unmaskable else result.sql
        return masked(replace(result, sql=sql, message=result.message and secrets.text(result.message)))

    project = run.project and replace(
        run.project,
        nodes={safe.unique_id: safe for safe in map(safe_node, run.project.nodes.values())},
        groups={name: masked(group) for name, group in run.project.groups.items()},
        disabled={each: masked(node) for each, node in run.project.disabled.items()},
        tables={each: masked(facts) for each, facts in run.project.tables.items()},
    )
    results = run.results and tuple(map(safe_result, run.results))
    freshness = tuple(replace(each, message=each.message and secrets.text(each.message)) for each in run.freshness)
    return Run(masked(run.invocation), project, results, tuple(map(masked, freshness)))


def _nodes(run: Run) -> Mapping[str, Node]:
    return run.project.nodes if run.project else {}


def _encoded(record: object) -> bytes:
    return msgspec.json.encode(record, enc_hook=dict)


def _secrets_in_names(run: Run, env: Mapping[str, str]) -> list[str]:
    """Refuses a run whose names hold a secret that we do not have."""
    variables = run.invocation.secret_use.variables_in_names if run.project else ()
    if missing := [name for name in variables if not env.get(name)]:
        raise ArtifactError(
            f"the run's table names contain the secret {missing[0]}, which is not set and so cannot be masked",
            hint="Set it to the value that it had during the run.",
        )
    return [env[name] for name in variables]


def _credentials_in_sight(run: Run) -> set[str]:
    """The name DATABASE_URL does not say that it had a password, but the URL in the SQL does."""
    texts = [each.message for each in run.results or () if each.status is not Status.SUCCESS]
    texts += [each.message for each in run.freshness]
    for node in _nodes(run).values():
        texts += [node.compiled_sql, node.description, _encoded([node.meta, node.source]).decode()]
    texts.append("\n".join({column.description for node in _nodes(run).values() for column in node.columns}))
    return {value for text in set(texts) if text for value in credentials_by_form(text)}


def _unknown_variables(run: Run, holders: Mapping[str, SecretPlaces], secrets: Secrets) -> set[str]:
    """A variable may have changed since the run, so its value counts only if the run's own text has it."""
    unknown = {name for places in holders.values() for name in places.names}
    for result in run.results or ():
        if unknown and result.unique_id in holders and result.message:
            unknown -= secrets.names_wholly_in(result.message)
    for unique_id, places in holders.items():
        if unknown & places.names:
            unknown -= secrets.names_in_artifact(_encoded(_nodes(run)[unique_id]))
    return unknown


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
        source=node.source and replace(node.source, description="", meta=keys_alone(node.source.meta)),
        exposure=node.exposure and replace(node.exposure, url=None),
        semantic=None,
    )
