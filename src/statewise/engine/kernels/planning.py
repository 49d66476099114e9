"""Bookkeeping for chunks of sequences. On a few thousand rows, doing it in NumPy would cost more than the recursions.

A table of chunks has a row for each of these fields:
FIRST, its first stacked row; OWN, the rows that it gives results for; TOTAL, those and the rows that it looks ahead to;
UNSCORED, leading rows that serve only as lags; NAME, where its score goes; OPENS, the boundary at its start, or −1 for a plain
start; CLOSES, the boundary after its own rows, or −1.
"""

from typing import NamedTuple

import numpy as np

from statewise.engine.compiler import brief, inline
from statewise.engine.kernels.lanes import WIDTH

FIELDS = 7
FIRST, OWN, TOTAL, UNSCORED, NAME, OPENS, CLOSES = range(FIELDS)
MOST_JOBS = 32
_STRETCHES = (1.05, 1.15, 1.3, 1.5, 2.0)  # factors on a chunk's length, tried until the chunks fit the lanes


class Runs(NamedTuple):
    """For each sequence: its first row, the first that takes a step, and the row after its last."""

    origins: np.ndarray
    begins: np.ndarray
    ends: np.ndarray


@inline
def _set(chunks: np.ndarray, place: int, fields: tuple[int, ...]) -> None:
    for field in range(FIELDS):
        chunks[field, place] = fields[field]


@brief
def choose_boundaries(runs: Runs, length: int, most: int, boundaries: np.ndarray, owners: np.ndarray) -> int:
    """Split into at `most` so many chunks, of `length` rows or a little more. Fills `boundaries`, and returns their count."""
    longest = count = 0
    for stretch in _STRETCHES:
        longest, chunks = int(stretch * length), 0
        for sequence in range(len(runs.ends)):
            chunks -= (runs.begins[sequence] - runs.ends[sequence]) // longest
        if chunks <= most:
            break
    for sequence in range(len(runs.ends)):
        rows = runs.ends[sequence] - runs.begins[sequence]
        parts = -(-rows // longest)
        for part in range(1, parts):
            boundaries[count], owners[count], count = runs.begins[sequence] + rows * part // parts, sequence, count + 1
    return count


@brief
def list_chunks(
    runs: Runs, boundaries: np.ndarray, owners: np.ndarray, ahead: np.ndarray, skip: int, carried: bool, out: np.ndarray
) -> None:
    """The chunks in order. The one up to boundaries[i] looks ahead[i] rows further; a negative number drops that boundary.

    Messages are numbered as `boundaries`. If `carried`, one for each sequence follows.
    """
    index = place = 0
    for sequence in range(len(runs.ends)):
        first, last, name = runs.begins[sequence], runs.ends[sequence], sequence
        opens = outer = len(boundaries) + sequence if carried else -1
        while True:
            while index < len(boundaries) and ahead[index] < 0:
                index += 1
            goes_on = index < len(boundaries) and owners[index] == sequence
            end, extra, closes = (boundaries[index], ahead[index], index) if goes_on else (last, 0, outer)
            unscored = max(runs.origins[sequence] + skip - first, 0)
            _set(out, place, (first, end - first, min(end + extra, last) - first, unscored, name, opens, closes))
            place += 1
            if not goes_on:
                break
            first, name, opens, index = end, len(runs.ends) + index, index, index + 1


@brief
def list_burn_ins(
    runs: Runs,
    boundaries: np.ndarray,
    owners: np.ndarray,
    rows: np.ndarray,
    guess: int,
    skip: int,
    carried: bool,
    out: np.ndarray,
) -> None:
    """Chunk r × len(boundaries) + c is a burn-in of rows[r, c] rows that leads up to row boundaries[c].

    Messages 0 and 1 are the guesses, taken in turn from `guess` on. If `carried`, one for each sequence follows.
    """
    for trial in range(len(rows)):
        for index in range(len(boundaries)):
            owner, place = owners[index], trial * len(boundaries) + index
            first = max(boundaries[index] - rows[trial, index], runs.begins[owner])
            opens = (guess + trial) % 2 if first > runs.begins[owner] else 2 + owner if carried else -1
            own, unscored = boundaries[index] - first, max(runs.origins[owner] + skip - first, 0)
            _set(out, place, (first, own, own, unscored, place, opens, place))


@inline
def _share_out(lengths: np.ndarray, tile_steps: int, job_steps: int, tiles: np.ndarray) -> None:
    """Give each group its job, and its tile within all the jobs."""
    steps = before = 0
    for length in lengths:
        steps += length
    worth, count = max(steps // job_steps, 1), 1
    worth = min(worth, max(worth // 4, 2), MOST_JOBS)  # past two jobs, fewer and longer ones spare Python's time
    while 2 * count <= worth:  # a power of two shares out evenly
        count *= 2
    for group in range(len(lengths)):
        tiles[0, group] = (2 * before + lengths[group]) * count // max(2 * steps, 1)
        tiles[1, group], before = before // tile_steps, before + lengths[group]


@brief
def count_scalars(lengths: np.ndarray, fewest: int, job_steps: int) -> tuple[int, int]:
    """How many chunks at each end of these descending `lengths` would keep fewer than `fewest` lanes busy."""
    begin = rows = 0
    for length in lengths[:WIDTH]:
        rows += length
    while begin < len(lengths) and rows < fewest * lengths[begin]:
        rows += (lengths[begin + WIDTH] if begin + WIDTH < len(lengths) else 0) - lengths[begin]
        begin += 1
    spare = (len(lengths) - begin) % WIDTH
    return begin, spare if spare < fewest and lengths[-1] * spare > job_steps else 0


@brief
def arrange(
    chunks: np.ndarray, order: np.ndarray, tile_steps: int, job_steps: int, out: np.ndarray, tiles: np.ndarray
) -> int:
    """Set these chunks, longest first, in `out` (fields, groups, lanes), and return the number of tiles.

    `tiles` is (2, groups + 1), and gets each one's job and first group, then the number of groups.
    """
    groups, lanes = out.shape[1:]
    for field in range(FIELDS):
        for group in range(groups):
            for lane in range(lanes):
                place = group * lanes + lane
                out[field, group, lane] = chunks[field, order[place]] if place < len(order) else -int(field >= NAME)
    _share_out(out[TOTAL, :, 0], tile_steps, job_steps, tiles)
    count, job, tile = 0, -1, -1
    for group in range(groups):
        if tiles[0, group] != job or tiles[1, group] != tile:
            job, tile = tiles[0, group], tiles[1, group]
            tiles[0, count], tiles[1, count], count = job, group, count + 1
    tiles[1, count] = groups
    return count


@brief
def describe(table: np.ndarray, lengths: np.ndarray, places: np.ndarray, steps: np.ndarray) -> tuple[bool, bool]:
    """Copy a tile's first three fields to `places`, and sum up its `steps`. Are there unscored rows, and boundaries?"""
    has_unscored = has_boundaries = False
    steps[0] = 0
    for group in range(len(lengths)):
        steps[group + 1] = steps[group] + lengths[group]
        for lane in range(table.shape[2]):
            for field in range(len(places)):
                places[field, group, lane] = table[field, group, lane]
            has_unscored |= table[UNSCORED, group, lane] > 0
            has_boundaries |= table[OPENS, group, lane] >= 0 or table[CLOSES, group, lane] >= 0
    return has_unscored, has_boundaries


@brief
def fill_unscored(table: np.ndarray, steps: np.ndarray, value: float, block: np.ndarray) -> None:
    """Put `value` in the slots of a tile's unscored rows."""
    groups, lanes = table.shape[1:]
    for group in range(groups):
        for lane in range(lanes):
            rows = min(table[UNSCORED, group, lane], table[TOTAL, group, lane], steps[group + 1] - steps[group])
            for step in range(rows):
                t, side = divmod((steps[group] + step) * lanes + lane, WIDTH)
                for k in range(block.shape[1]):
                    block[t, k, side] = value


@brief
def fetch(rows: np.ndarray, places: np.ndarray, otherwise: np.ndarray, out: np.ndarray) -> None:
    """out[group, :, lane] = rows[places[group, lane]], or `otherwise` where that place is negative. `out` is flat."""
    (groups, lanes), width = places.shape, len(otherwise)
    for group in range(groups):
        for lane in range(lanes):
            row = rows[places[group, lane]] if places[group, lane] >= 0 else otherwise
            for k in range(width):
                out[np.uint64((group * width + k) * lanes + lane)] = row[k]


@brief
def file(block: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    """The reverse: rows[places[group, lane]] = block[group, :, lane], where that place is not negative. `block` is flat."""
    (groups, lanes), width = places.shape, rows.shape[1]
    for group in range(groups):
        for lane in range(lanes):
            for k in range(width if places[group, lane] >= 0 else 0):
                rows[places[group, lane], k] = block[(group * width + k) * lanes + lane]


@brief
def add_up(block: np.ndarray, names: np.ndarray, below: int, out: np.ndarray) -> None:
    """Add block[group, :, lane] to `out` wherever the name is from 0 to `below`. `block` is flat."""
    groups, lanes = names.shape
    for group in range(groups):
        for lane in range(lanes):
            for k in range(len(out) if 0 <= names[group, lane] < below else 0):
                out[k] += block[np.uint64((group * len(out) + k) * lanes + lane)]


@brief
def distances(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """The largest difference, beyond rounding, in each row of two tables of log messages; infinite if there is a NaN."""
    for row in range(len(out)):
        largest = 0.0
        for k in range(first.shape[1]):
            x, y = first[row, k], second[row, k]
            if x != y:
                apart = abs(x - y) - 1e-14 * min(abs(x), abs(y))
                largest = max(largest, apart) if apart == apart else np.inf
        out[row] = largest
