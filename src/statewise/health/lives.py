"""From a log to lives: where repairs cut it, which lives failed, and which columns are no sensors."""

import re
from collections.abc import Sized
from itertools import pairwise
from typing import NamedTuple, TypeGuard

import numpy as np

from statewise.data import Labels, Sequences
from statewise.data.clock import ticks_of
from statewise.errors import InputError
from statewise.names import find_columns, folded, is_named, listed, quoted
from statewise.prepare.clusters import means_and_scales

_REPAIR = re.compile(r"(is )?(replace(d|ment)?|repair(ed)?|renew(ed|al)|overhaul(ed)?|serviced|maintenance)( flag)?")
_YES, _NO = ("1", "yes", "y", "true", "x"), ("0", "no", "n", "false", "")
_COUNTDOWN_ROWS = 8  # at the end of each life, which is enough to tell a count from a measurement


class Lives(NamedTuple):
    """Stretches of the stacked rows."""

    starts: np.ndarray
    ends: np.ndarray  # exclusive
    failed: np.ndarray

    def rows(self, values: np.ndarray) -> list[np.ndarray]:
        """Each life's own."""
        return [values[start:end] for start, end in zip(self.starts, self.ends, strict=True)]

    def take(self, chosen: np.ndarray) -> "Lives":
        """Some of the lives."""
        return Lives(*(field[chosen] for field in self))


def all_columns(data: Sequences) -> list[str]:
    """The names of the modelled columns and of the others."""
    return [*(data.columns or ()), *(() if data.extra is None else data.extra.columns)]


def is_column(name: object, data: Sequences) -> TypeGuard[str]:
    """Whether this names one of the modelled columns."""
    return isinstance(name, str) and name in (data.columns or ())


def repair_column(data: Sequences, given: str | None) -> str | None:
    """The column that is `given`, or else one whose name says that it marks repairs, if there is one."""
    if given is not None:
        return find_columns(given, all_columns(data), "repairs")[0] if given else None
    found = [name for name in dict.fromkeys(all_columns(data)) if is_named(name, _REPAIR)]
    if len(found) > 1:
        raise InputError(f"any of {listed(found)} could mark the repairs: name one with repairs (--repairs)")
    return found[0] if found else None


def repair_marks(data: Sequences, name: str | None) -> np.ndarray:
    """Whether each row is marked in that column."""
    return np.zeros(data.n_rows, bool) if name is None else split_marks(data.select(name))[1]


def split_marks(data: Sequences) -> tuple[Sequences, np.ndarray]:
    """All columns but the last, and that one as truth values."""
    last = data.n_columns - 1
    cells = data.values[:, last].copy()
    if last in data.levels:
        meanings = np.array(
            [1 if word in _YES else 0 if word in _NO else -1 for word in map(folded, data.levels[last])]
        )
        cells[~np.isnan(cells)] = meanings[cells[~np.isnan(cells)].astype(int)]
    if (wrong := ~np.isin(np.nan_to_num(cells), (0, 1))).any():
        place = data.locate(int(wrong.argmax()), last)
        raise InputError(
            f"{place} should mark a repair with 1 or yes, and else be 0, no or empty; fit with repairs='' if it is no mark"
        )
    return data.columns_at(list(range(last))), cells == 1


def marks_last_rows(data: Sequences, marks: np.ndarray) -> bool:
    """Whether a mark is on the old life's last row, or else on the new one's first: the readings jump between them."""
    on_last, on_first = marks[data.offsets[1:] - 1].sum(), marks[data.offsets[:-1]].sum()
    if on_last != on_first:
        return bool(on_last > on_first)
    steps = np.nan_to_num(np.diff(data.values, axis=0) / means_and_scales(data.values)[1])
    jumps = (steps @ np.linalg.pinv(steps.T @ steps, hermitian=True) * steps).sum(axis=1)  # what load moves cancels out
    return bool(jumps[marks[:-1]].sum() >= jumps[marks[1:]].sum())


def life_starts(data: Sequences, marks: np.ndarray, on_last: bool) -> np.ndarray:
    """The row at which each life begins. A unit that reading has cut at an outage is refused."""
    repaired = np.flatnonzero(marks) + on_last
    if data.names is not None and data.time is not None:
        ticks, cuts = ticks_of(data.time), data.offsets[1:-1]
        for unit in np.flatnonzero((ticks[cuts] > ticks[cuts - 1]) & ~np.isin(cuts, repaired)).tolist():
            if data.names[unit] == data.names[unit + 1]:
                raise InputError(
                    f"a long gap in time cuts {quoted(data.names[unit])} in two at {data.time[int(cuts[unit])]}: "
                    "raise max_gap (--max-gap) if it ran meanwhile, or number its rows if it stood still"
                )
    return np.union1d(data.offsets[:-1], repaired[repaired < data.n_rows])


def find_lives(data: Sequences, marks: np.ndarray, on_last: bool, censored: Labels | None, by_default: bool) -> Lives:
    """Lives that end in a repair have failed, and the others if `by_default`, unless `censored` says otherwise."""
    starts = life_starts(data, marks, on_last)
    ends = np.append(starts[1:], data.n_rows)
    names = [*(data.names or range(len(data))), None]
    unit_ends = data.offsets[1:][[name != later for name, later in pairwise(names)]]
    is_repaired = np.isin(ends, np.flatnonzero(marks) + on_last) & (on_last | ~np.isin(ends, unit_ends))
    failed = is_repaired | by_default
    if censored is not None:
        running = data.align(censored)[ends - 1]
        for end, mark in zip(ends, running.tolist(), strict=True):
            if mark not in (0, 1):
                place = data.locate(end - 1)
                raise InputError(
                    f"censored must be true (1) or false (0) for each unit, and is {quoted(mark)} at {place}"
                )
        is_per_unit = not isinstance(censored, str) and isinstance(censored, Sized) and len(censored) == len(data)
        failed = ~running.astype(bool) | (is_repaired & is_per_unit)
    # Rows that are marked one after another are a single repair.
    is_repair = np.add.reduceat(marks | np.isnan(data.values).all(axis=1), starts) == ends - starts
    return Lives(starts, ends, failed).take(~(is_repair & is_repaired))


def sensors_of(data: Sequences, marks: list[object]) -> Sequences:
    """The data without the columns named among `marks`, and without any in which each unit has its own whole number."""
    if data.columns is None:
        return data
    low, high = (extreme.reduceat(data.values, data.offsets[:-1]) for extreme in (np.fmin, np.fmax))
    is_distinct = (np.diff(np.sort(low, axis=0), axis=0) > 0).all(axis=0)
    numbers_units = ((low == high) & (low == np.rint(low))).all(axis=0) & is_distinct & (len(data) > 2)
    marked = [name for name in marks if is_column(name, data)]
    sensors = [
        name for name, is_key in zip(data.columns, numbers_units, strict=True) if not is_key and name not in marked
    ]
    if not sensors:
        raise InputError(f"none of the columns {listed(data.columns)} is a sensor")
    return data.select(sensors)


def refuse_countdown(data: Sequences, lives: Lives, spared: np.ndarray) -> None:
    """Refuse a column that falls by the same amount for each row or unit of time at the end of every life."""
    rows = np.concatenate(
        [np.arange(max(start, end - _COUNTDOWN_ROWS), end - 1) for start, end, _ in zip(*lives, strict=True)]
    )
    clocks = [np.arange(data.n_rows)] + ([] if data.time is None else [ticks_of(data.time)])
    for clock in clocks:
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = (data.values[rows + 1] - data.values[rows]) / (clock[rows + 1] - clock[rows])[:, None]
        steepest, least = (extreme.reduce(slopes, initial=np.nan) for extreme in (np.fmin, np.fmax))
        if (found := (least < 0) & np.isclose(steepest, least, rtol=1e-3, atol=0) & ~spared).any():
            name = quoted(data.columns[found.argmax()]) if data.columns else found.argmax()
            raise InputError(
                f"column {name} counts down to the end of each life, so it is the answer and no sensor: "
                "leave it out with ignore (--ignore)"
            )
