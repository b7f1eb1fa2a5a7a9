import sys
from types import SimpleNamespace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace

from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.store import tables
from dbtol.catalog.store.migrations import upgrade
from dbtol.catalog.sync.run_folders import sync_location
from tests.catalog.made import model, run, take


def test_the_migrations_make_the_tables(catalog):
    with catalog.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": tables.VERSION_TABLE})
        assert context.get_current_revision() == tables.REVISION
        assert compare_metadata(context, tables.metadata) == []


def test_a_newer_catalog_is_refused(catalog, ask):
    with catalog.database.writing() as connection:
        connection.exec_driver_sql(f"update {tables.VERSION_TABLE} set version_num = '9999'")
    assert "from a newer dbt-ol" in ask("ls").stderr


def test_opening_a_catalog_traces_nothing_and_a_command_says_when_it_does(catalog, ask):
    take(catalog, run([model("a")]))
    with catalog.database.writing() as connection:
        connection.execute(tables.environments.update().values(lineage_version=0))
    Catalog(catalog.database.settings).database.close()
    assert ["tracing the stored SQL of prod again" in ask("ls").stderr for _ in range(2)] == [True, False]


def test_a_run_goes_in_whole_or_not_at_all(catalog, ask, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("dbtol.catalog.ingest.run.mark_changed", interrupt)
    with pytest.raises(KeyboardInterrupt):
        take(catalog, run([model("a")]))
    assert "the catalog is empty. Run `dbt-ol build`" in ask("ls").stderr


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("mysql://user:hunter22@127.0.0.1/db", "is not a URL of PostgreSQL or SQLite"),
        ("hunter22", "is not a URL of PostgreSQL or SQLite"),
        ("postgresql://postgres:hunter22@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("sqlite:///{root}/project/notes.txt", "file is not a database"),
    ],
)
def test_a_catalog_that_cannot_be_opened_says_why(workspace, postgres, address, said):
    workspace.write({"notes.txt": "Not a database. " * 20})
    done = workspace.run(
        "catalog", "ls", OPENLINEAGE_DBT_CATALOG=address.format(port=postgres.port, root=workspace.root)
    )
    assert (done.code, said in done.stderr, "hunter22" in done.stderr, done.stderr.count("\n")) == (2, True, False, 1)


def test_without_the_extra_it_gives_the_install_line(workspace):
    code = "import sys; sys.modules['sqlalchemy'] = None; from dbtol.cli import run; run()"
    done = workspace.run("-c", code, "catalog", "ls", program=sys.executable)
    assert (done.code, "pip install '/path/to/clone[catalog]'" in done.stderr) == (2, True)


def test_a_run_that_cannot_be_stored_does_not_stop_the_rest(catalog, ask):
    good = run([model("a")])
    runs = {"odd": replace(good, freshness=(None,)), "good": good}
    place = SimpleNamespace(address="memory", folders=lambda known: dict.fromkeys(runs, "1"), read=runs.get)
    assert [each.outcome for each in sync_location(catalog.database, place)] == ["broken", "new"]
    assert sync_location(catalog.database, place) == []


def test_an_upgrade_reads_again_what_the_older_catalog_passed_over(catalog):
    runs = {name: run([model("a")]) for name in ("broken", "described", "new")}
    place = SimpleNamespace(address="memory", folders=lambda known: dict.fromkeys(runs, "1"), read=runs.get)
    sync_location(catalog.database, place)
    with catalog.database.writing() as connection:
        connection.execute(tables.folders.update().values(outcome=tables.folders.c.name))
        upgrade(connection, tables.REVISION)
    assert [each.folder for each in sync_location(catalog.database, place)] == ["memory/broken", "memory/described"]


def test_a_location_does_not_take_over_a_local_project_unless_it_is_set(catalog, ask, tmp_path):
    take(catalog, run([model("a")]))
    (folder := tmp_path / "runs").mkdir()
    assert "already has runs from the local archive" in ask("project", "add", "p", "--from", folder).stderr
    for flags, place in ((["--from", folder], str(folder)), (["--no-location"], None)):
        assert ask("project", "set", "p", *flags).code == 0
        assert ask("project", "list", "--format", "json").json[0]["place"] == place
