"""What the readers of a running dbt's log yield, for v1 and v2 alike."""

from collections.abc import Iterator
from typing import Protocol

from attrs import frozen

from dbtol.model import Kind, Node, NodeResult, NodeStart, Project, Relation, Statement


@frozen
class InvocationStarted:
    invocation_id: str | None
    dbt_version: str | None


@frozen
class TargetChosen:
    """The target that dbt says it uses."""

    name: str


@frozen
class DbtFailure:
    """An error of dbt's that belongs to no node. An empty one is an interruption."""

    message: str


DbtEvent = InvocationStarted | TargetChosen | Project | NodeStart | NodeResult | Statement | DbtFailure


class LogReader(Protocol):
    def read(self) -> Iterator[DbtEvent]:
        """What has happened since the last call."""


def bare_node(unique_id: str, name: str, materialized: str | None, relation: Relation, path: str) -> Node:
    """A node as a log describes it."""
    has_table = relation.identifier and materialized != "ephemeral" and Kind.of(unique_id) is not Kind.FUNCTION
    return Node(
        unique_id,
        Kind.of(unique_id),
        name,
        package=[*unique_id.split("."), ""][1],
        relation=relation if has_table else None,
        materialized=materialized,
        language="python" if path.endswith(".py") else "sql",
        path=path,
    )
