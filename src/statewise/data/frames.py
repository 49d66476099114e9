"""Frames and series of any library, grouped, put in time order and stacked."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from statewise.data.cells import Levels, encode_text, is_missing, object_column
from statewise.data.ordering import stacking_order
from statewise.data.stack import Stack, is_tabular, offsets_from, require_rows, require_same_lengths, running_offsets
from statewise.errors import InputError
from statewise.io.table import TEXT_TYPES, concatenate, first_absent
from statewise.io.times import parse_times
from statewise.limits import check_limit, check_memory, refuse_polars_after_fork
from statewise.names import Names, find_columns, listed, modelled_columns, quoted, require_distinct, require_plain
from statewise.validation import Lengths


def stack_frames(
    data: Any, by: Names, time: Names, columns: Names, lengths: Lengths, ignore: Names, if_named: Names = None
) -> Stack:
    """A frame or series, or a list of them. `if_named` stands for `columns` only where columns have names."""
    several = isinstance(data, list | tuple)
    if several and not all(map(is_tabular, data)):
        index = list(map(is_tabular, data)).index(False)
        raise InputError(f"X mixes frames and other things: sequence {index} is a {type(data[index]).__name__}")
    parts, named = zip(*map(to_polars, data if several else [data]), strict=True)
    if not several:
        table, offsets = parts[0], None
        if table.is_empty():
            raise InputError("X is empty: it has no rows")
        if lengths is not None and by is None:
            offsets = offsets_from(lengths, table.height)
    else:
        counts = [part.height for part in parts]
        require_rows(counts)
        all_series = all(len(getattr(part, "shape", ())) == 1 for part in data)
        if all_series and len({part.columns[0] for part in parts}) > 1:  # named after sequences, not after a column
            parts, named = tuple(part.select(pl.first().alias("0")) for part in parts), (False,)
        table = concatenate(list(parts), [f"sequence {index}" for index in range(len(parts))])
        offsets = running_offsets(counts)
    if if_named is not None and all(named):
        columns = find_columns(if_named, table.columns)
    stack = stack_table(table, by, time, columns, ignore, offsets)
    require_same_lengths(lengths, stack.offsets)
    if several and offsets is not None:
        stack.part_starts = offsets[:-1]
        stack.form = "list"
    if not all(named):
        stack.columns = None
    if stack.time is None and (stamps := _index_times(data if several else [data])) is not None:
        stamps = stamps if stack.positions is None else stamps.gather(stack.positions)
        steps = np.delete(np.diff(stamps.to_physical().to_numpy()), stack.offsets[1:-1] - 1)
        stack.time = stamps if (steps >= 0).all() else None  # an index only labels rows, so it never reorders them
    return stack


def _index_times(frames: Sequence[object]) -> pl.Series | None:
    """The times of pandas objects that each have a complete DatetimeIndex, of one type."""
    indexes: list[Any] = [getattr(frame, "index", None) for frame in frames]
    if not all(getattr(getattr(index, "dtype", None), "kind", "") == "M" for index in indexes):
        return None
    times = [to_polars(index.to_series(name="time"))[0].to_series() for index in indexes]
    return pl.concat(times) if all(each.dtype == times[0].dtype and not each.has_nulls() for each in times) else None


def to_polars(data: Any) -> tuple[pl.DataFrame, bool]:
    """Any frame or series as a Polars frame, and whether its columns have real names."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.collect() if isinstance(data, pl.LazyFrame) else data, True
    import narwhals as nw

    if nw.dependencies.is_pandas_like_dataframe(data):
        require_distinct([str(name) for name in data.columns], "X")
    wrapped = nw.from_native(data, eager_only=True, allow_series=True)
    series = [wrapped] if isinstance(wrapped, nw.Series) else list(wrapped.iter_columns())
    named = any(isinstance(column.name, str) and column.name for column in series)
    names = [str(column.name) if named or len(series) > 1 else "0" for column in series]
    return pl.DataFrame({name: _polars_series(column, name) for name, column in zip(names, series, strict=True)}), named


def _polars_series(column: Any, name: str) -> pl.Series:
    """Goes through NumPy for pandas, whose own conversion needs PyArrow and stops at mixed columns."""
    if not column.implementation.is_pandas_like():
        return column.to_polars()
    native = column.to_native()
    if isinstance(native.dtype, np.dtype) and native.dtype.kind in "biufmM":
        return _from_numpy(native.to_numpy())
    if getattr(native.dtype, "tz", None) is not None and native.notna().any():
        one = pl.Series([native.max().to_pydatetime(warn=False)], strict=False)  # shows what Polars calls the zone
        zone = getattr(one.dtype, "time_zone", None) or "UTC"
        in_utc = _from_numpy(native.dt.tz_convert(None).to_numpy())
        return in_utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    cells = native.to_numpy(dtype=object, na_value=None).tolist()
    first = next((cell for cell in cells if not is_missing(cell)), None)
    if isinstance(first, datetime.date | datetime.time | datetime.timedelta):
        return pl.Series(cells, strict=False)
    if set(map(type, cells)) - {type(None)} in ({int}, {bool}):
        return pl.Series(cells)
    try:
        return pl.Series(object_column(cells, f"column {quoted(name)}"))
    except InputError:
        return pl.Series(cells, dtype=pl.Object)  # no use as values, but sets of states are fine as labels


def _from_numpy(array: np.ndarray) -> pl.Series:
    if array.dtype.kind in "mM":
        in_microseconds = array.astype(f"{array.dtype.kind}8[us]")
        array = in_microseconds if np.array_equal(in_microseconds, array, equal_nan=True) else array
    return pl.Series(array)


def stack_table(
    table: pl.DataFrame, by: Names, time: Names, columns: Names, ignore: Names, offsets: np.ndarray | None = None
) -> Stack:
    """One sequence per group of `by` within each part that `offsets` marks, in the order of `time`."""
    keys = find_columns(by, table.columns, "by")
    clock = find_columns(time, table.columns, "time")
    if len(clock) > 1:
        raise InputError(f"time must name one column, not {listed(clock)}")
    chosen = modelled_columns(table.columns, columns, find_columns(ignore, table.columns, "ignore"), keys + clock)
    require_plain(keys + clock)
    if keys or clock:
        refuse_polars_after_fork()
    for name in keys + clock:
        if (row := first_absent(table[name])) is not None:
            raise InputError(
                f"{'by' if name in keys else 'time'}: column {quoted(name)} is missing a value in row {row}"
            )
    stamps = table[clock[0]] if clock else None
    if stamps is not None and stamps.dtype in TEXT_TYPES:
        stamps = parse_times(stamps.cast(pl.String).str.strip_chars())
    elif stamps is not None and stamps.dtype.is_decimal():
        stamps = stamps.cast(pl.Float64)
    offsets = offsets_from(None, table.height) if offsets is None else offsets
    order, offsets = stacking_order([table[key] for key in keys], stamps, offsets)
    firsts = [table[key].gather(offsets[:-1] if order is None else order[offsets[:-1]]).to_list() for key in keys]
    names = list(zip(*firsts, strict=True)) if len(keys) > 1 else firsts[0] if keys else None
    values, levels = encode_table([table[name] for name in chosen])
    modelled = set(chosen)
    others = [column for column in table if column.name not in modelled]
    extra = pl.DataFrame(others) if others else None
    if order is not None:
        values = values.take(order, axis=0)  # whole rows, which visits memory far less often than column by column
        stamps = None if stamps is None else stamps.gather(order)
        extra = None if extra is None else extra[order]
    return Stack(values, offsets, levels, "stacked", tuple(chosen), names, stamps, extra, positions=order)


def encode_table(columns: list[pl.Series]) -> tuple[np.ndarray, Levels]:
    """Columns side by side as C-contiguous float64, with the symbols of each text column."""
    check_limit("columns", len(columns))
    check_memory(16 * len(columns[0]) * len(columns), "converting the table")
    numbers, levels = {}, {}
    for index, column in enumerate(columns):
        if column.dtype == pl.Object:
            column = pl.Series(object_column(column.to_list(), f"column {quoted(column.name)}"))
        if column.dtype in TEXT_TYPES:
            codes, symbols = encode_text(column.cast(pl.String).alias("text"))  # its own name may be "*"
            column = pl.Series(codes)
            if symbols is not None:
                levels[index] = symbols
        elif column.dtype.is_temporal():
            name = quoted(column.name)
            raise InputError(
                f"column {name} holds dates or times, which are not values to model: "
                f"pass Sequences(frame, time={name}), or leave the column out"
            )
        elif not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
            raise InputError(f"column {quoted(column.name)} holds {column.dtype} values, not numbers or symbols")
        numbers[str(index)] = column.cast(pl.Float64)
    return np.ascontiguousarray(pl.DataFrame(numbers).to_numpy(order="c", writable=True)), levels
