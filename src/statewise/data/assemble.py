"""A cleaned table, and the roles of its columns, made into stacked sequences."""

import os
from dataclasses import replace

import numpy as np
import polars as pl

from statewise.data.clock import follow_time
from statewise.data.frames import stack_table
from statewise.data.ordering import owners
from statewise.data.resampling import Step, resample
from statewise.data.sequences import Sequences
from statewise.data.stack import Stack
from statewise.errors import InputError
from statewise.io.dates import DAY
from statewise.io.long_tables import pivot
from statewise.io.options import Dialect, Paths, option, require_usable_gap
from statewise.io.roles import Roles, find_roles
from statewise.io.table import Table
from statewise.io.times import time_column
from statewise.names import Names, name_list, quoted

_FEW_COLUMNS = 50  # with more columns than this and than rows, a table may be transposed


def arrange(
    table: Table,
    path: Paths,
    dialect: Dialect,
    by: Names,
    time: str | int | None,
    columns: Names,
    ignore: Names,
    labels: str | int | None,
    max_gap: int | None,
    tags: Names = None,
    step: Step | None = None,
    hold: bool = False,
) -> Sequences:
    """Turn the table that was loaded from `path` into sequences."""
    require_usable_gap(max_gap)
    rows, width = table.frame.shape
    try:
        is_wide = width > max(rows, _FEW_COLUMNS, 2 * len(name_list(columns)))
        if is_wide and dialect.transposed is None and table.is_bare_matrix:
            raise InputError(
                f"it has {rows:,} row(s) of {width:,} numbers, so it may lie on its side: set {option('transposed')} "
                "if each line is a sensor, or transposed=False (--no-transposed) if each is a time step"
            )
        if wide := pivot(table, dialect, tags, by, time, columns, ignore, labels):
            table, time, ignore, dialect = wide.table, wide.time, wide.ignore, replace(dialect, time_format=None)
            step = wide.step if step is None and not hold else step
        roles = find_roles(table, by, time, columns, ignore, labels, dialect.time_format)
        if not roles.time and (step is not None or hold):
            raise InputError(
                f"{option('step')} and {option('hold')} need a column of times: name it with {option('time')}"
            )
        if step is None and not hold:
            stack = _assemble(table, roles, dialect, max_gap)
        else:
            stack = resample(_assemble(table, roles, dialect, None), step, hold, max_gap)
        return Sequences.of(replace(stack, date_order=table.date_order, tag_column=wide.tags if wide else None))
    except InputError as error:
        source = "standard input" if path == "-" else repr(os.fspath(path) if isinstance(path, os.PathLike) else path)
        raise InputError(f"{source}: {error}") from error


def _assemble(table: Table, roles: Roles, dialect: Dialect, max_gap: int | None) -> Stack:
    """One sequence per file, group and run of rows without a long gap."""
    frame = table.frame
    for name in roles.keys:
        table.require(frame[name].is_not_null(), f"has no value in column {quoted(name)}, which names its sequence")
    for name in roles.sensors:
        if frame[name].dtype.is_float():
            table.require(
                ~frame[name].is_infinite(),
                f"has an infinite value in column {quoted(name)}: if it means no reading, set {option('missing')} to inf",
            )
    stack = stack_table(frame, roles.keys, None, roles.sensors, (), np.append(table.starts, frame.height))
    rows = np.arange(frame.height) if stack.positions is None else stack.positions
    names = stack.names
    if len(table.files) > 1 and not table.is_partitioned:
        files = [table.files[index] for index in table.file_of(rows[stack.offsets[:-1]]).tolist()]
        names = files if names is None else list(zip(files, names, strict=True))
    stack = replace(stack, names=names, notes=table.notes, part_starts=table.file_starts, key_columns=tuple(roles.keys))
    stack.time_columns, stack.unnamed_width = tuple(roles.time), frame.width if table.is_headerless else None
    if not roles.time:
        return stack
    time = time_column(table, roles.time, dialect)
    time = time if stack.positions is None else time.gather(rows)
    if time.dtype == pl.Time:
        time = _across_midnights(time, stack.offsets)
    if time.has_nulls():
        time = _between_neighbours(time, stack)
    present = time.is_finite().fill_null(False) if time.dtype.is_float() else time.is_not_null()
    table.require(present, f"has no time in column {quoted(time.name)}", rows)
    return follow_time(stack, time, max_gap)


def _across_midnights(clock: pl.Series, offsets: np.ndarray) -> pl.Series:
    """Clock readings as the time since the first midnight: a jump of over half a day crosses into another day."""
    reading = pl.col("reading")
    days = (-reading.forward_fill().diff().fill_null(0) / DAY).round().cast(pl.Int64).cum_sum()
    table = pl.DataFrame({"reading": clock.cast(pl.Int64) // 1000, "sequence": owners(offsets)})
    since = table.select((reading + (days - days.min()) * DAY).over("sequence")).to_series()
    return since.cast(pl.Duration("us")).alias(clock.name)


def _between_neighbours(time: pl.Series, stack: Stack) -> pl.Series:
    stack.notes.append(f"{time.null_count():,} row(s) without a time were placed between their neighbours.")
    ticks = time.cast(pl.Int64) if time.dtype.is_temporal() else time
    table = pl.DataFrame({"tick": ticks, "sequence": owners(stack.offsets)})
    guessed = table.select(pl.col("tick").interpolate().over("sequence")).to_series().cast(ticks.dtype, strict=False)
    return time.zip_with(time.is_not_null(), guessed.cast(time.dtype))
