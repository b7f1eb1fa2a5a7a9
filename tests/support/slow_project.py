"""A project whose middle model keeps the warehouse busy, so that a test can act while it runs."""

from tests.support.events import node_of
from tests.support.programs import wait_until


def with_slow_model(workspace, seconds=120):
    # Many short sleeps, because DuckDB looks for a cancellation only between them.
    slow = f"select count(sleep_ms(50)) as n from range({seconds * 20}), {{{{ ref('first') }}}}"
    models = {"first": "select 1 as id", "slow": slow, "last": "select * from {{ ref('slow') }}"}
    files = {f"models/{name}.sql": sql for name, sql in models.items()}
    return workspace.with_project(files, models={"+materialized": "table"})


def wait_for_slow_model(events):
    """`events` is a function that gives those seen so far."""
    wait_until(lambda: any(node_of(event) == "model.tiny.slow" for event in events()))
