"""Long tables, with a time, a sensor's name (its tag) and a value in each row, pivoted to a column for each sensor."""

import re
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.io.cleaning import clean, mostly_numbers, refuse_stray_words
from statewise.io.header import VALUE_NAME
from statewise.io.options import Dialect, option
from statewise.io.roles import IDENTIFIER, find_time
from statewise.io.sampling import StepCounts
from statewise.io.steps import round_step
from statewise.io.table import TEXT_TYPES, Table
from statewise.io.times import as_time_step, ticks_of, time_column
from statewise.limits import check_limit, check_memory
from statewise.names import Names, find_columns, folded, is_named, listed, name_list, quoted

_TAG = re.compile(r"(tag|var|variable|parameter|metric|signal|field)( ?(name|id|index|no|path))?")
_SOURCE = re.compile(  # tags too, but only beside a column that does not name a quantity
    rf"{_TAG.pattern}|(sensor|channel|entity|item|point|node|measurement|series)( ?(name|id|type))?|name|key|topic"
)
_JITTER, _EVENER = 0.25, 0.3  # how far a usual step may be off; how much larger a share of a tag's steps must be usual
_APART = 1.5  # with this many stamps for each reading of the commonest tag, the tags are not read together


class Pivoted(NamedTuple):
    """A long table made wide."""

    table: Table
    tags: str
    time: str
    ignore: list[str]  # those of the ignored names that are still columns
    step: float | None  # at which tags with stamps of their own share rows; None if they do so already


def pivot(
    table: Table, dialect: Dialect, tags: Names, by: Names, time: Names, columns: Names, ignore: Names, labels: Names
) -> Pivoted | None:
    """The table with a column for each tag and a row for each time, or None if it is not a long one."""
    frame = table.frame
    if tags is not None and not name_list(tags):
        return None
    given = {"tags": tags, "by": by, "time": time, "labels": labels}
    named, keys, clock, labelled = (find_columns(given[name], frame.columns, option(name)) for name in given)
    ignored, wanted = set(map(folded, name_list(ignore))), set(map(folded, name_list(columns)))
    free = [c for c in frame if c.name not in (*named, *keys, *clock, *labelled) and folded(c.name) not in ignored]
    if not named and (wanted & set(map(folded, frame.columns)) or not any(map(_may_hold_tags, free))):
        return None
    clock = find_time(frame, clock, free, keys, dialect.time_format)
    free = [column for column in free if column.name not in clock]
    numbers = [column for column in free if column.dtype.is_numeric() or mostly_numbers(column)]
    generic = [column for column in free if is_named(column.name, VALUE_NAME)]
    values = [column for column in numbers if is_named(column.name, VALUE_NAME)] or generic or numbers
    if named and (len(named), len(values), bool(clock)) != (1, 1, True):
        raise InputError(
            f"{option('tags')} must name one column of a table that has a time and one column of values: "
            f"name the time with {option('time')}, and leave other numbers out with {option('ignore')}"
        )
    has_other_sensors = sum(column.dtype.is_float() for column in numbers) > 1
    if (
        len(values) != 1
        or not clock
        or (has_other_sensors and not (named or any(is_named(c.name, _TAG) for c in free)))
    ):
        return None
    times, value = time_column(table, clock, dialect), values[0]
    free = [column for column in free if column is not value]
    candidates = sorted(filter(_may_hold_tags, free), key=lambda column: not is_named(column.name, _SOURCE))
    tag = frame[named[0]] if named else next((c for c in candidates if _holds_tags(c, value, times)), None)
    if tag is None:
        return None
    if by is None:  # a machine's name, but not a number for each tag or each row
        others = [c for c in free if c is not tag and is_named(c.name, IDENTIFIER)]
        keys = [c.name for c in others if tag.n_unique() < pl.DataFrame([c, tag]).n_unique() > c.n_unique()]
    table.require(tag.is_not_null(), f"has no value in column {quoted(tag.name)}, which names its sensor")
    table.require(times.is_not_null(), f"has no time in column {quoted(times.name)}")
    tag = _in_one_spelling(tag.cast(pl.String), times)
    wide, rows = _rows(table, times, tag, keys, labelled)
    check_limit("columns", tag.n_unique())
    check_memory(32 * wide.frame.height * tag.n_unique(), "making a column for each tag")
    groups = pl.DataFrame({"tag": tag}).with_row_index().group_by("tag", maintain_order=True).all()
    sensors, busiest = [], np.arange(0)
    for name, own in zip(groups["tag"], (each.to_numpy() for each in groups["index"]), strict=True):
        if name in wide.frame.columns:
            raise InputError(f"{quoted(name)} is both a tag and a column: rename the column")
        part = Table(value.gather(own).alias(name).to_frame(), locate=lambda row, own=own: table.place(int(own[row])))  # type: ignore[misc]
        cells = clean(part, dialect).frame.to_series()
        if mostly_numbers(cells) and folded(name) not in ignored and folded(name) in (wanted or {folded(name)}):
            refuse_stray_words(cells, part)
        places = np.full(wide.frame.height, -1)
        places[rows[own]] = np.arange(len(own))
        sensors.append(cells.gather(pl.Series(places).replace(-1, None)))
        busiest = max(busiest, own, key=len)
    wide.frame = wide.frame.hstack(sensors)
    wide.notes.append(
        f"Made a column of {quoted(value.name)} for each tag in {quoted(tag.name)}: {listed(groups['tag'].to_list())}. "
        f"If they are machines and not sensors, name that column with {option('by')}."
    )
    if dropped := [column.name for column in free if column.name not in (tag.name, *keys)]:
        wide.notes.append(f"Left out {listed(dropped)}: neither the tag nor the value.")
    tick = StepCounts.of(np.abs(np.diff(ticks_of(times)[busiest]))).quantile(0.5)
    step = as_time_step(tick, times.dtype) if wide.frame.height > _APART * len(busiest) else None
    gone = set(map(folded, frame.columns)) - set(map(folded, wide.frame.columns))
    step = None if step is None else round_step(step.total_seconds() if isinstance(step, timedelta) else step)
    return Pivoted(wide, tag.name, times.name, [name for name in name_list(ignore) if folded(name) not in gone], step)


def _may_hold_tags(column: pl.Series) -> bool:
    if is_named(column.name, _SOURCE):
        return column.dtype.is_integer() or column.dtype in TEXT_TYPES
    return column.dtype in TEXT_TYPES and 1 < column.n_unique() <= len(column) / 2 and not column.has_nulls()


def _holds_tags(column: pl.Series, value: pl.Series, times: pl.Series) -> bool:
    """Tags run side by side in time, where labels follow each other. The names tell sensors from machines.

    Under any other name, tags must share their stamps, or each keep a more even clock than all do together.
    """
    is_any_quantity = is_named(value.name, VALUE_NAME) or value.name.isdigit()
    changes = column.gather(times.arg_sort()).rle().len() - 1
    if is_named(column.name, _SOURCE if is_any_quantity else _TAG):
        return changes >= column.n_unique() and (is_any_quantity or 2 * times.is_duplicated().sum() > len(times))
    if not is_any_quantity or is_named(column.name, IDENTIFIER):
        return False
    rows = pl.DataFrame({"tag": column, "tick": times.to_physical()}).drop_nulls().sort("tick")
    steps = pl.col("tick").diff()
    is_usual = (steps - steps.median()).abs() < _JITTER * steps.median()
    own, together = rows.select(own=is_usual.over("tag").mean(), together=is_usual.mean()).fill_null(0).row(0)
    return bool(times.n_unique() * _APART <= rows.n_unique() or own - together > _EVENER)


def _in_one_spelling(tag: pl.Series, times: pl.Series) -> pl.Series:
    """Tags that differ only in letter case are one, unless they are read at the same times."""
    spellings = tag.value_counts(sort=True, name=f"{tag.name} count").to_series().to_list()
    commonest = {folded(name): name for name in reversed(spellings)}
    if len(commonest) == len(spellings):
        return tag
    merged = tag.replace({name: commonest[folded(name)] for name in spellings})
    return merged if pl.DataFrame([merged, times]).n_unique() == pl.DataFrame([tag, times]).n_unique() else tag


def _rows(table: Table, times: pl.Series, tag: pl.Series, keys: list[str], kept: list[str]) -> tuple[Table, np.ndarray]:
    """The wide table without its sensors, and the row of it that each long row goes to."""
    file = pl.Series(table.file_of(np.arange(len(tag))))
    are_joined = table.is_partitioned or pl.DataFrame({"file": file, "tag": tag}).n_unique() == tag.n_unique()
    parts = [file * (not are_joined), *(table.frame[key] for key in keys), times]
    long = pl.DataFrame({str(place): part for place, part in enumerate(parts)})
    # A tag that comes twice at one time gets a second row.
    long = long.with_columns(tag=tag).with_columns(again=pl.int_range(pl.len()).over(*long.columns, "tag")).drop("tag")
    stamps = long.with_row_index().select(pl.col("index").min().over(long.columns)).to_series().to_numpy()
    firsts = np.unique(stamps)
    if times.dtype != pl.Time:  # a time of day starts again at midnight
        firsts = firsts[long[firsts].select(pl.arg_sort_by(long.columns)).to_series().to_numpy()]
    rows = np.empty(len(tag), np.int64)
    rows[firsts] = np.arange(len(firsts))
    starts = np.flatnonzero(np.diff(long["0"].to_numpy()[firsts], prepend=-1))
    frame = pl.DataFrame([times, *(table.frame[name] for name in [*keys, *kept])])[firsts]
    wide = replace(table, frame=frame, lines=None, starts=starts, file_starts=starts, notes=list(table.notes))
    wide.files, wide.locate = [] if are_joined else table.files, lambda row: table.place(int(firsts[row]))
    return wide, rows[stamps]
