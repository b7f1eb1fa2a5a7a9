"""Keeps secrets out of a run whose folder is as dbt left it."""

import os
from typing import TypeVar

import msgspec
from attrs import evolve

from dbtol.events.disclosure import Disclosure
from dbtol.model import Node, NodeResult, Run, Status
from dbtol.secrets import Secrets, secret_variables

T = TypeVar("T")

# Stands in for a node's compiled SQL.
WITHHELD = "-- Withheld: this SQL holds a secret whose variable was not set when the run was read."
_MESSAGE_WITHHELD = "The message is withheld, since it may quote a secret."


def masked_run(run: Run) -> Run:
    variables = secret_variables(os.environ)
    secrets = Secrets(variables.values())

    def masked(record: T) -> T:
        if not variables:
            return record
        plain = msgspec.json.encode(record, enc_hook=dict)
        safe = secrets.artifact(plain)
        return record if safe is plain else msgspec.json.decode(safe, type=type(record))

    nodes = run.project.nodes if run.project else {}
    disclosure = Disclosure(secrets, run.invocation.secret_use)
    unsafe = {each for each, node in nodes.items() if disclosure.withholds(node)}

    def safe_node(node: Node) -> Node:
        return masked(evolve(node, compiled_sql=WITHHELD) if node.unique_id in unsafe and node.compiled_sql else node)

    def safe_result(result: NodeResult) -> NodeResult:
        if result.unique_id in unsafe:
            message = _MESSAGE_WITHHELD if result.status is Status.ERROR else result.message
            result = evolve(result, sql=result.sql and WITHHELD, message=message)
        return masked(result)

    project = run.project and evolve(
        run.project,
        nodes={safe.unique_id: safe for safe in map(safe_node, nodes.values())},
        groups={name: masked(group) for name, group in run.project.groups.items()},
        tables={each: masked(facts) for each, facts in run.project.tables.items()},
    )
    results = run.results and tuple(map(safe_result, run.results))
    return Run(masked(run.invocation), project, results, tuple(map(masked, run.freshness)))
