"""Models with tags and meta, and reading their fields back."""

from dbtol.model import Column
from tests.catalog.made import model

ORDERS = model(
    "orders",
    tags=("daily", "core"),
    meta={"owner": "Finance", "tier": "gold", "domains": ["sales", "billing"], "sla": {"hours": 6}},
    columns=(Column("ID", tags=("key",), meta={"pii": True}),),
)
USERS = model("users", meta={"tier": "silver", "formula": "=1+1", "a=b": "c=d"})


def values(ask, *words):
    done = ask("field", "values", *words, "--format", "json")
    assert done.code == 0, done.stderr
    return {
        (".".join(filter(None, (each["name"], each["column"]))), each["field"]): each["value"] for each in done.json
    }


def history(ask, name):
    changes = ask("show", name, "--format", "json").json["field_history"]
    return [(each["column"], each["field"], each["old"], each["new"]) for each in changes]
