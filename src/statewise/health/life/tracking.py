"""Following units row by row, in a state of fixed size. One call or many give the same result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, Self, TypeVar

import numpy as np

from statewise.engine.threads import map_in_threads, stop_if_abandoned
from statewise.health.life.chains import WearChains, innovation
from statewise.health.life.conditions import TINY
from statewise.health.life.kernels import decayed_sums, filter_stages
from statewise.health.life.quantiles import LEVELS, interpolated
from statewise.limits import check_memory
from statewise.storage import Stored

Result = TypeVar("Result")

SPANS = np.array([0.04, 0.12, 0.35])  # of the typical life, for the moving averages
OPENING = 0.05  # of the typical life: the rows that show whether a unit began worn, and that it may miss unflagged
_AGE_ERROR = 0.25  # in log rows, about the step between the ages at which late chains begin
_BLIND_SHARE = 0.02  # the weight, beside late chains that fit its age, of a known late start on the chains from new
_DECIDING_AGE = 0.3  # of the typical life; a late start shows by then, and later misfit is just unusual wear
_NOTABLE_CHANCE = 0.2  # of a late start, from which it is flagged
_BLOCK_ROWS = 4096  # taken at once, which bounds the memory
_GROUP_UNITS = 16  # followed by one thread at once


class Rows(NamedTuple):
    """Standardised rows of several units, stacked."""

    values: np.ndarray
    offsets: np.ndarray
    wanted: np.ndarray  # (rows,) where an answer is asked for


class Signs(NamedTuple):
    """What is known at each wanted row."""

    age: np.ndarray  # (n,) rows run, this one included
    quantiles: np.ndarray  # (n, levels) of rows left, by the chains alone
    trends: np.ndarray  # (n, spans, columns) moving averages less the baseline
    baseline: np.ndarray  # (n, columns) the mean of all rows so far
    strangeness: np.ndarray  # (n, 4): surprise to the chains, distance from the training rows, age, and stillness
    lost: np.ndarray  # (n,) the recent share of information that went with missing readings
    gappy: np.ndarray  # (n,) whether this row lacks a reading
    late: np.ndarray  # (n,) whether the history began after the unit did
    used: np.ndarray  # (n,) the chance of that, by the chains alone


@dataclass(eq=False)
class LifeTracks(Stored, tag="LifeTracks"):
    """The running state of each unit, which has a slot on the first axis."""

    missed: np.ndarray  # (slots,) rows run before the first that was given
    given: np.ndarray  # (slots,) rows given
    previous: np.ndarray  # (slots, directions + columns) the last row, as wear and as it came
    totals: np.ndarray  # (slots, 1, columns + 1) of the rows seen, and their number
    opening: np.ndarray  # (slots, 1, columns + 2) the same for the first rows seen, then the rows before those
    recent: np.ndarray  # (slots, spans, columns + 4) decayed sums of readings, repeats, surprise, loss and rows seen
    predicted: np.ndarray  # (slots, states)

    @classmethod
    def new(cls, chains: WearChains, missed: np.ndarray) -> Self:
        """Units that have run for `missed` rows, of which nothing is known."""
        count, (columns, directions), start = len(missed), chains.directions.weights.shape, chains.stages.start
        check_memory(16 * count * len(start), f"following {count:,} units")
        totals, recent = np.zeros((count, 1, columns + 1)), np.zeros((count, len(SPANS), columns + 4))
        previous, predicted = np.full((count, directions + columns), np.nan), np.tile(start, (count, 1))
        blind = np.minimum(missed, chains.grid[-1]).astype(np.int64)  # by then only the slowest last stage is left
        if blind.any():
            nothing = np.full((blind.sum(), directions), np.nan)
            rows = Rows(nothing, np.append(0, np.cumsum(blind)), np.zeros(len(nothing), bool))
            _filter(chains, predicted, np.arange(count), rows)
            is_late = missed > np.ceil(OPENING * chains.typical_life)
            misfit = np.log(np.maximum(chains.stages.skipped, 1) / missed[is_late, None]) / _AGE_ERROR
            weights = _BLIND_SHARE * predicted[is_late] + chains.stages.late_start * np.exp(-(misfit**2) / 2)
            predicted[is_late] = weights / weights.sum(axis=1, keepdims=True)
        return cls(
            missed.astype(float),
            np.zeros(count),
            previous,
            totals,
            np.zeros((count, 1, columns + 2)),
            recent,
            predicted,
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """The fields by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def advance(chains: WearChains, tracks: LifeTracks, slots: np.ndarray, rows: Rows) -> Iterator[Signs]:
    """Take in the next rows of the units in `slots`, block by block."""
    for begin in range(0, len(rows.values), _BLOCK_ROWS):
        stop_if_abandoned()
        end = min(begin + _BLOCK_ROWS, len(rows.values))
        first, last = np.searchsorted(rows.offsets, [begin, end - 1], side="right") - 1
        offsets = np.clip(rows.offsets[first : last + 2], begin, end) - begin
        block = Rows(rows.values[begin:end], offsets, rows.wanted[begin:end])
        yield _advance_block(chains, tracks, slots[first : last + 1], block)


def follow(chains: WearChains, rows: Rows, missed: np.ndarray, read: Callable[[Signs], Result]) -> list[Result]:
    """What `read` makes of each block of whole histories, in order."""

    def follow_group(first: int) -> list[Result]:
        offsets = rows.offsets[first : first + _GROUP_UNITS + 1]
        own, tracks = slice(offsets[0], offsets[-1]), LifeTracks.new(chains, missed[first : first + _GROUP_UNITS])
        group = Rows(rows.values[own], offsets - offsets[0], rows.wanted[own])
        return list(map(read, advance(chains, tracks, np.arange(len(offsets) - 1), group)))

    groups = map_in_threads(follow_group, range(0, len(missed), _GROUP_UNITS), None)
    return [result for group in groups for result in group]


def _advance_block(chains: WearChains, tracks: LifeTracks, slots: np.ndarray, rows: Rows) -> Signs:
    directions, (_, offsets, wanted) = chains.directions, rows
    readings, lost = directions.filled(rows.values)
    readings, has_readings = readings - directions.origin, lost < 1 - TINY
    level = np.where(has_readings[:, None], readings @ directions.weights, np.nan)
    current = np.hstack([level, rows.values])
    earlier = np.roll(current, 1, axis=0)
    earlier[offsets[:-1]], tracks.previous[slots] = tracks.previous[slots], current[offsets[1:] - 1]
    before, repeats = earlier[:, : level.shape[1]], (earlier == current)[:, level.shape[1] :] @ directions.importance
    # A spike is skipped, with the row after it: a left-right chain could never take back the steps it caused.
    seen = has_readings & ~(((level - before) ** 2).sum(axis=1) > directions.largest_jump)
    readings[~seen], level[~seen], lost[~seen] = 0, 0, 1

    lengths = np.diff(offsets)
    given = np.arange(1, len(level) + 1) + np.repeat(tracks.given[slots] - offsets[:-1], lengths)
    age = (given + np.repeat(tracks.missed[slots], lengths))[wanted]
    tracks.given[slots] += lengths
    counted, opening_rows = np.column_stack([readings, seen]), np.ceil(OPENING * chains.typical_life)
    totals = _sums(tracks.totals, slots, Rows(counted, offsets, np.ones_like(wanted)), np.ones(1))[:, 0]
    early = Rows(np.c_[counted * (totals[:, -1:] <= opening_rows), totals[:, -1] == 0], offsets, wanted)
    opening = _sums(tracks.opening, slots, early, np.ones(1))[:, 0]
    news = innovation(
        level, totals[:, :-1] @ directions.weights - level, totals[:, -1] - seen, directions.baseline_rows
    )
    news[~seen] = np.nan
    is_taken_as_new = np.repeat(tracks.missed[slots] <= opening_rows, lengths)
    deciding = is_taken_as_new & (given == np.ceil(_DECIDING_AGE * chains.typical_life))
    curves, surprise, used = _filter(chains, tracks.predicted, slots, Rows(news, offsets, wanted), deciding)

    rates = 2 / (np.maximum(SPANS * chains.typical_life, 1) + 1)
    watched = Rows(np.column_stack([readings, repeats, surprise, lost, seen]), offsets, wanted)
    recent = _sums(tracks.recent, slots, watched, 1 - rates) * rates[:, None]
    baseline = totals[wanted, :-1] / np.maximum(totals[wanted, -1:], 1)
    trends = recent[..., :-4] / np.maximum(recent[..., -1:], TINY) - baseline[:, None]
    lately = recent[:, 1, :-4] + recent[:, 1, -1:] * directions.origin
    distance = (lately @ directions.precision * lately).sum(axis=1)
    blind_start = age - given[wanted] + opening[:, -1] * (opening[:, -2] > 0) > opening_rows
    starts_worn = directions.starts_worn(opening[:, :-2] @ directions.weights, opening[:, -2])
    return Signs(
        age,
        interpolated(LEVELS, 1 - curves, chains.grid),
        trends,
        baseline,
        np.column_stack([recent[:, 1, -3], distance, age, 1 + recent[:, 1, -4]]),
        np.minimum(recent[:, 0, -2] / (1 - (1 - rates[0]) ** given[wanted]), 1),
        np.isnan(rows.values[wanted]).any(axis=1),
        blind_start | starts_worn | (used > _NOTABLE_CHANCE),
        used,
    )


def _sums(state: np.ndarray, slots: np.ndarray, rows: Rows, decays: np.ndarray) -> np.ndarray:
    out = np.empty((rows.wanted.sum(), *state.shape[1:]))
    decayed_sums(state, slots, rows.offsets, np.ascontiguousarray(rows.values), rows.wanted, decays, out)
    return out


def _filter(
    chains: WearChains, predicted: np.ndarray, slots: np.ndarray, rows: Rows, deciding: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    curves, surprise = np.zeros((rows.wanted.sum(), len(chains.grid))), np.empty(len(rows.values))
    scratch = np.empty(predicted.shape[1], np.uint32), np.empty(predicted.shape[1])
    values, used = np.ascontiguousarray(rows.values), np.zeros(len(curves))
    deciding = np.zeros(len(values), bool) if deciding is None else deciding
    filter_stages(
        chains.stages, predicted, slots, rows.offsets, values, rows.wanted, deciding, scratch, curves, surprise, used
    )
    return curves, surprise, used
