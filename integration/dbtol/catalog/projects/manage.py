"""Adds, changes, tests and deletes projects."""

import re
from collections.abc import Sequence

from attrs import evolve
from sqlalchemy import Connection, delete, select, update

from dbtol.catalog.alerts.closing import before_removing, close_incidents
from dbtol.catalog.alerts.renaming import follow_environment, move_incidents
from dbtol.catalog.fields import FieldOptions, field_options, set_field_options
from dbtol.catalog.fields.options import unused_key_warnings
from dbtol.catalog.projects.credentials import encrypt
from dbtol.catalog.projects.cross_project_links import relink
from dbtol.catalog.projects.environments import (
    ENVIRONMENT_TYPES,
    Environment,
    EnvironmentType,
    ensure_environment,
    ensure_project,
    find_project,
    location_key,
    mark_changed,
    now,
    read_projects,
    type_from_name,
)
from dbtol.catalog.projects.settings import (
    LocationAccess,
    ProjectSettings,
    SettingsChanges,
    access_to,
    environment_ids,
    find_settings,
    lookup_settings,
    parse_schedule,
    read_settings,
    refuse_password,
    require_existing,
)
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, fetch, fetch_values, storable, upsert
from dbtol.catalog.store.documents import encode
from dbtol.catalog.store.locks import project_lock
from dbtol.catalog.sync.run_folders import after_sync
from dbtol.catalog.sync.webhooks import is_signed
from dbtol.errors import DbtOlError
from dbtol.locations import CloudEnvironment, cloud_environments, kind_of

_NAME = re.compile(r"\w[\w .-]{0,99}(?<! )")
_LONGEST_NAMESPACE = 1024
# A sync stops before its next folder, which may be a large one.
_SYNC_STOP_SECONDS = 600


def check_connection(access: LocationAccess) -> list[str]:
    """Stores nothing. Returns warnings, and raises what is wrong."""
    with access.masking_errors():
        return list(map(access.masked, access.open().check()))


def environments_in_cloud(access: LocationAccess) -> list[CloudEnvironment]:
    with access.masking_errors():
        return cloud_environments(access.address, access.all_options, access.settings)


def preselected(offered: Sequence[CloudEnvironment]) -> list[CloudEnvironment]:
    """Production, unless several of dbt Cloud's projects have one."""
    found = [each for each in offered if each.preselected]
    return found if len({each.project_id for each in found}) == 1 else []


def save_project(database: Database, name: str, changes: SettingsChanges, *, may_move: bool = True) -> list[str]:
    """Adds or changes it. New details of its location are tested first. Returns warnings."""
    held = lookup_settings(database, name)
    _check_names(None if held else name, changes)
    if changes.no_location and held:
        if changes.place is not None or changes.options:
            raise DbtOlError("a location cannot be both given and removed")
        _remove_location(database, held)
        held = find_settings(database, name)
    access = (
        access_to(database.settings, database, held, changes) if changes.place is not None or changes.options else None
    )
    every = parse_schedule(changes.every or "")
    if not (access or (held and held.place)) and (every or changes.forward or changes.environment):
        raise DbtOlError(
            f"{name} has no location, so it cannot have a schedule, a fixed environment or forwarding",
            hint="Give it a location first.",
        )
    if access:
        access = evolve(access, address=access.open().address)
        if held and held.place not in (None, access.address) and not may_move:
            raise DbtOlError(f"the project {name} already reads {held.place}", hint="Choose another name.")
        if held and held.place is None and not (may_move or held.deleting) and find_project(database, name).has_runs:
            hint = f"Choose another name, or give it a location too: `dbt-ol catalog project set {name} --from ...`."
            raise DbtOlError(f"the project {name} already has runs from the local archive", hint=hint)
    warnings = check_connection(access) if access else []
    types = _cloud_types(access) if access and not (changes.environment or (held and held.environment)) else {}
    with database.writing() as connection:
        if held and require_existing(connection, held).place != held.place:
            raise DbtOlError(f"the settings of {name} were changed meanwhile", hint="Try again.")
        (stored,) = read_settings(connection, id=ensure_project(connection, name))
        warnings += _save_location(connection, stored, changes, access)
        for environment, kind in types.items():
            if (row := ensure_environment(connection, stored.id, environment)).last_run_at is None:
                mark_changed(connection, row.id, type=kind)
        relink(connection)
    if changes.fields is not None or changes.field_keys is not None:
        old = field_options(database, stored.id)
        enabled = old.enabled if changes.fields is None else changes.fields
        keys = old.keys if changes.field_keys is None else changes.field_keys
        set_field_options(database, stored.id, FieldOptions(enabled, keys))
    warnings += after_sync(database, stored.id)
    return warnings + (unused_key_warnings(database, stored.id) if changes.field_keys else [])


def _remove_location(database: Database, held: ProjectSettings) -> None:
    """With all that only a location has a use for. The runs that were read stay."""
    unset = {
        "options": encode({}),
        "credentials": None,
        "every_seconds": None,
        "forward": False,
        "webhook_secret": None,
    }
    with database.writing() as connection:
        require_existing(connection, held)
        connection.execute(update(tables.projects).filter_by(id=held.id).values(place=None, environment=None))
        connection.execute(update(tables.connections).filter_by(project_id=held.id).values(unset))
        for table in (tables.forwards, tables.syncs):
            connection.execute(delete(table).filter_by(project_id=held.id))
        _forget_folders(connection, held)


def _cloud_types(access: LocationAccess) -> dict[str, str]:
    """dbt Cloud knows which environment is production, whatever its name."""
    chosen = environment_ids(access.options)
    offered = environments_in_cloud(access) if chosen else []
    return {each.name: each.type for each in offered if str(each.id) in chosen and each.type in ENVIRONMENT_TYPES}


def _check_names(name: str | None, changes: SettingsChanges) -> None:
    for given in (name, changes.environment or None):
        if given is not None and not _NAME.fullmatch(given):
            hint = "Use up to 100 letters, digits, spaces and _ . - with no space at either end."
            raise DbtOlError(f"{given!r} cannot be a name", hint=hint)
    if (pin := changes.warehouse) and (len(pin) > _LONGEST_NAMESPACE or not pin.isprintable()):
        raise DbtOlError("the warehouse is not a dataset namespace", hint="One looks like postgres://db.internal:5432.")
    refuse_password("warehouse", changes.warehouse or "")
    if any(text != storable(text) for text in (changes.place or "", *changes.options.values())):
        raise DbtOlError("the address, or one of its options, holds a character that is not text")


def _save_location(
    connection: Connection, held: ProjectSettings, changes: SettingsChanges, access: LocationAccess | None
) -> list[str]:
    place = access.address if access else held.place
    environment = held.environment if changes.environment is None else changes.environment or None
    warehouse = held.warehouse if changes.warehouse is None else changes.warehouse.strip() or None
    values = {"place": place, "environment": environment, "warehouse": warehouse}
    connection.execute(update(tables.projects).filter_by(id=held.id).values(values))
    warnings = []
    if place != held.place:
        _forget_folders(connection, held)
    elif environment != held.environment:
        warnings = _move_runs(connection, held, environment)
    forward = held.forward if changes.forward is None else changes.forward
    if not forward:
        connection.execute(delete(tables.forwards).filter_by(project_id=held.id))
    options, secrets = (access.options, access.secrets) if access else (held.options, held.secrets)
    every = held.every_seconds if changes.every is None else parse_schedule(changes.every)
    row: dict[str, object] = {"project_id": held.id, "every_seconds": every, "forward": forward}
    row["options"] = encode(options | dict.fromkeys(secrets))
    if access:
        row["credentials"] = encrypt(connection, encode(access.secrets), access.settings) if access.secrets else None
        if kind_of(access.address).signs_webhooks != is_signed(held):  # dbt Cloud's is another kind of secret.
            row["webhook_secret"] = None
    upsert(connection, tables.connections, [row])
    return warnings


def _move_runs(connection: Connection, project: ProjectSettings, name: str | None) -> list[str]:
    """Renames the environment that has the location's runs. To read them again would count each twice."""
    folders, place = tables.folders, location_key(project.name, project.place or "")
    connection.execute(delete(folders).filter_by(place=place, outcome="ci"))  # These were left out.
    rows = fetch(connection, select(tables.environments).filter_by(project_id=project.id).order_by("name"))
    filled = [row for row in rows if row.last_run_at and project.environment in (None, row.name)]
    if not filled or [row.name for row in filled] == [name or filled[0].target]:
        return []
    name = name or filled[0].target
    others = select(folders.c.name).filter_by(project_id=project.id).where(folders.c.place != place)
    is_own = project.environment is not None or connection.scalar(others) is None
    stay = (
        f"the runs that were imported stay in {', '.join(row.name for row in filled)}. The setting holds for new ones"
    )
    if name is None:
        return [stay]
    old = min(filled, key=lambda row: ENVIRONMENT_TYPES.index(row.type))
    # `development` is only the guess for a name that tells nothing, and would end production's alerts.
    is_guessed_anew = old.type == type_from_name(old.name) and type_from_name(name) != "development"
    kind = type_from_name(name) if is_guessed_anew else old.type
    before = _environment(connection, old.id)
    if len(filled) == 1 and is_own and name not in (row.name for row in rows):
        mark_changed(connection, old.id, name=name, type=kind)
        return follow_environment(connection, before, _environment(connection, old.id))
    new = ensure_environment(connection, project.id, name, kind=kind)
    return [stay, *follow_environment(connection, before, _environment(connection, new.id))]


def _environment(connection: Connection, environment_id: int) -> Environment:
    return next(each for one in read_projects(connection) for each in one.environments if each.id == environment_id)


def _forget_folders(connection: Connection, project: ProjectSettings) -> None:
    """The archive's are remembered, or its next look would bring a deleted project back."""
    if project.place:
        connection.execute(delete(tables.folders).filter_by(place=location_key(project.name, project.place)))


def set_environment_type(database: Database, environment: Environment, kind: EnvironmentType) -> list[str]:
    """Returns warnings."""
    with database.writing() as connection:
        project_id = ensure_project(connection, environment.project)
        alike = {"project_id": project_id, "parent": environment.name, "type": environment.type}
        for each in (environment.id, *fetch_values(connection, select(tables.environments.c.id).filter_by(**alike))):
            mark_changed(connection, each, type=kind)
            if kind == "ci":
                close_incidents(connection, each, "the environment is now a CI one")
        if kind != "ci":  # Its runs were left out, and the next sync should look at them again.
            connection.execute(delete(tables.folders).filter_by(project_id=project_id, outcome="ci"))
        relink(connection)
        return follow_environment(connection, environment, _environment(connection, environment.id))


def merge_environment(database: Database, environment: Environment) -> None:
    """Its target's own environment takes its tables, and those of its runs that can be read again."""
    if environment.parent is None:
        hint = "Only an environment that was split off, such as prod/new_schema, can be merged."
        raise DbtOlError(f"{environment.name} is its target's own environment", hint=hint)
    with database.writing() as connection:
        project_id = ensure_project(connection, environment.project)
        parent = ensure_environment(connection, project_id, environment.parent)
        sets = update(tables.table_sets).filter_by(environment_id=environment.id)
        connection.execute(sets.values(environment_id=parent.id))
        move_incidents(connection, environment.id, parent.id)
        connection.execute(delete(tables.environments).filter_by(id=environment.id))
        connection.execute(delete(tables.folders).filter_by(project_id=project_id))
        mark_changed(connection, parent.id)
        relink(connection)


def delete_project(database: Database, name: str) -> None:
    """In short transactions, so that other projects' runs come in meanwhile. The first hides and marks it."""
    project = find_settings(database, name)
    own = select(tables.environments.c.id).filter_by(project_id=project.id)
    with database.writing() as connection:
        connection.execute(update(tables.projects).filter_by(id=project.id, name=name).values(deleted_at=now()))
        connection.execute(delete(tables.connections).filter_by(project_id=project.id))
        before_removing(connection, fetch_values(connection, own), "the project was deleted from the catalog")
        relink(connection)
    with project_lock(database, project.id, _SYNC_STOP_SECONDS) as free:
        if not free:
            raise DbtOlError(f"a sync of {name} has not stopped", hint="Delete it again to finish.")
        with database.reading() as connection:
            # Another delete may have ended, and SQLite gives a free id to the next project.
            if not any(each.deleting for each in read_settings(connection, id=project.id)):
                return
            runs = fetch_values(connection, select(tables.runs.c.id).where(tables.runs.c.environment_id.in_(own)))
        for run_id in runs:
            with database.writing() as connection:
                connection.execute(
                    delete(tables.runs).filter_by(id=run_id).where(tables.runs.c.environment_id.in_(own))
                )
        with database.writing() as connection:
            _forget_folders(connection, project)
            connection.execute(delete(tables.projects).filter_by(id=project.id))
