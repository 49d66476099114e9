"""The rows' times as numbers, for chains in continuous time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.names import find_columns, name_list

if TYPE_CHECKING:
    import polars as pl

_DAY = 86_400e6  # microseconds
# Times are very uneven if this share of the gaps is further than this factor from the median. Weekends make 22%.
_UNEVEN_SHARE, _UNEVEN_FACTOR = 0.3, 1.5


def as_times(values: Any, name: str = "time") -> "pl.Series":
    """Numbers as they are; dates and lengths of time in days, since 1970 for dates."""
    import polars as pl

    if not isinstance(values, pl.Series | list):
        values = np.ravel(values)
        values = values.tolist() if values.dtype == object else values
    try:
        times = pl.Series(name, values, strict=False)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{name!r} must hold numbers or dates: {error}") from None
    if times.dtype.is_temporal():
        unit = pl.Datetime("us") if times.dtype in (pl.Date, pl.Datetime) else pl.Duration("us")
        return times.cast(unit).cast(pl.Int64) / _DAY
    if not times.dtype.is_numeric() and times.dtype != pl.Null:
        raise InputError(f"{name!r} must hold numbers or dates, not {times.dtype}")
    return times.cast(pl.Float64)


def times_in(rows: Any, name: str) -> "pl.Series | None":
    """The column `name` of a frame, a dictionary or a list of dictionaries; None for rows that have no names."""
    if isinstance(rows, Sequences):
        return None if rows.time is None else as_times(rows.time, name)
    if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
        return as_times([row[find_columns(name, name_list(row))[0]] for row in rows], name)
    names = rows.keys() if hasattr(rows, "keys") else getattr(rows, "column_names", getattr(rows, "columns", None))
    return None if names is None else as_times(rows[find_columns(name, name_list(list(names)))[0]], name)


def uneven_times(data: Sequences) -> str | None:
    """What to tell a user whose rows are far from evenly spaced, if they are."""
    if data.time is None:
        return None
    gaps = np.delete(np.diff(as_times(data.time).to_numpy()), data.offsets[1:-1] - 1)
    if not len(gaps := gaps[gaps > 0]):
        return None
    if np.mean(np.abs(np.log(gaps / np.median(gaps))) > np.log(_UNEVEN_FACTOR)) < _UNEVEN_SHARE:
        return None
    return (
        f"The time steps are uneven (typically {data.time_step}), but each row counts as one step. "
        "chain=sw.Continuous() uses the time between rows."
    )
