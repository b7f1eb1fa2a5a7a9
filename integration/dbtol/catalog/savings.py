"""What reuses saved. It is worked out as runs and usage come in, so that questions need only add it up."""

from collections.abc import Collection
from datetime import date, timedelta

from sqlalchemy import Connection, delete

from dbtol.catalog.store import tables, tallies

# A reuse saves the average usage of the model's builds on its own day and this many before, if there were any.
_WINDOW = timedelta(days=10)


def tally_savings(connection: Connection, environment_id: int, changed: Collection[date]) -> None:
    """For the days that builds, reuses or usage on the `changed` days bear on."""
    if not changed:
        return
    first, last = min(changed), max(changed) + _WINDOW

    def read(measure: str, since: date) -> list[tallies.Tally]:
        return tallies.read(connection, environment_id, measure, since, until=last)

    reuses = read(tallies.REUSES, first)
    for unit in tallies.units(connection, environment_id) if reuses else ():
        builds = {(row.day, row.job): row for row in read(tallies.BUILDS, first - _WINDOW)}
        # Only builds whose usage is known count, so that days which the usage views lack do not thin the average.
        known = [row for row in read(tallies.usage_measure(unit), first - _WINDOW) if (row.day, row.job) in builds]
        measure, table = tallies.saved_measure(unit), tables.tallies
        outdated = delete(table).filter_by(environment_id=environment_id, measure=measure)
        connection.execute(outdated.where(table.c.day.between(first, last)))
        for day in {row.day for row in reuses}:
            window = [row for row in known if day - _WINDOW <= row.day <= day]
            used, made = tallies.totals(window), tallies.totals(builds[row.day, row.job] for row in window)
            averages = {each: used[each] / made[each] for each in used.keys() & made.keys()}
            for row in (row for row in reuses if row.day == day):
                if saved := {each: count * averages[each] for each, count in row.by_node().items() if each in averages}:
                    tallies.add(connection, environment_id, day, row.job, {measure: saved})
