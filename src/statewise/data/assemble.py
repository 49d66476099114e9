"""A cleaned table, and the roles of its columns, made into stacked sequences."""

from dataclasses import replace

import numpy as np
import polars as pl

from statewise.data.clock import follow_time
from statewise.data.frames import stack_table
from statewise.data.ordering import owners
from statewise.data.stack import Stack
from statewise.io.dates import DAY
from statewise.io.roles import Roles
from statewise.io.table import Table
from statewise.io.times import time_column
from statewise.names import quoted


def assemble(table: Table, roles: Roles, dayfirst: bool | None, max_gap: int | None) -> Stack:
    """One sequence per file, group and unbroken stretch of time."""
    frame = table.frame
    for name in roles.keys:
        table.require(frame[name].is_not_null(), f"has no value in column {quoted(name)}, which names its sequence")
    for name in roles.sensors:
        if frame[name].dtype.is_float():
            table.require(~frame[name].is_infinite(), f"has an infinite value in column {quoted(name)}")
    stack = stack_table(frame, roles.keys, None, roles.sensors, (), np.append(table.starts, frame.height))
    rows = np.arange(frame.height) if stack.positions is None else stack.positions
    names = stack.names
    if len(table.files) > 1:
        files = [table.files[index] for index in table.file_of(rows[stack.offsets[:-1]]).tolist()]
        names = files if names is None else list(zip(files, names, strict=True))
    stack = replace(stack, names=names, notes=table.notes, part_starts=table.file_starts)
    width = frame.width if table.is_headerless else None
    stack = replace(stack, key_columns=tuple(roles.keys), time_columns=tuple(roles.time), unnamed_width=width)
    if not roles.time:
        return stack
    time = time_column(table, roles.time, dayfirst)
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
