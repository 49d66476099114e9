"""Options that may be repeated, and may hold several values between commas."""

import csv
from typing import Annotated

from cyclopts import Parameter

from statewise.errors import InputError

Names = Annotated[tuple[str, ...], Parameter(metavar="NAME", show_default=False)]


def items(values: tuple[str, ...]) -> list[str]:
    """Every value given. As in a CSV file, double quotes keep a comma inside a value."""
    try:
        rows = [next(csv.reader([value], skipinitialspace=True), []) for value in values]
    except csv.Error as error:
        raise InputError(f"cannot read {values!r} as a list of names: {error}") from error
    return [item.strip() for row in rows for item in row if item.strip()]


def as_flag(values: list[str]) -> tuple[str, ...]:
    """What `items` would read as these values."""
    return tuple('"' + value.replace('"', '""') + '"' for value in values) or ("",)


def single(flag: str, values: tuple[str, ...]) -> str | None:
    """The one value of an option, if it was given."""
    found = items(values)
    if len(found) > 1:
        raise InputError(f"{flag} must name one column, not {len(found)}")
    return found[0] if found else None
