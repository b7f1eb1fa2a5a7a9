import random
from datetime import datetime, timedelta, timezone

import pytest

from dbtol.catalog.anomalies.series import Series
from dbtol.catalog.anomalies.tuning import DEFAULT_VOLUME

SHAPES = {
    "a spike on the first": lambda day: 5 if day.day == 1 else 1,
    "a spike on the last day": lambda day: 5 if (day + timedelta(days=1)).day == 1 else 1,
    "month to date": lambda day: day.day,
}


def flagged(shape, falls_on=None):
    rng, series, found = random.Random(1), Series(), []
    for index in range(243):
        day = datetime(2026, 1, 1, 3, tzinfo=timezone.utc) + timedelta(days=index, minutes=rng.uniform(0, 20))
        rows = 10_000 * SHAPES[shape](day) * rng.uniform(0.97, 1.03) * 1.002**index
        rows *= 0.01 if (day.month, day.day) == falls_on else 1
        if series.add(int(day.timestamp()), rows, DEFAULT_VOLUME.limits(is_increment=False)).expected is not None:
            found.append((day.month, day.day))
    return [each for each in found if each[0] > 3]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_monthly_rhythm_is_learned_and_a_fall_is_still_noticed(shape):
    assert flagged(shape) == []
    assert flagged(shape, falls_on=(6, 20))[:1] == [(6, 20)]
