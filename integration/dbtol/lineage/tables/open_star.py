"""The gap that a `*` leaves, which the catalog can close with the columns of another project's table."""

_ENDING = "so some that `*` stands for may be missing."


def open_star_gap(tables: str) -> str:
    return f"Not all columns of {tables} are known, {_ENDING}"


def is_open_star_gap(gap: str) -> bool:
    return gap.endswith(_ENDING)
