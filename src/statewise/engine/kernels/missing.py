"""Finds the slots of a block that have missing cells, and packs them side by side, sorted by which cells they lack."""

from typing import NamedTuple

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels.lanes import WIDTH, filled_like, lane_bits, load, lowest_bit, store, where
from statewise.engine.kernels.transpose import Table, gather_step, is_finite

MOST_BUCKETS = 8192  # for sorting; the counts stay in the first-level cache


class Found(NamedTuple):
    """Room for what `sort_missing` finds. Slots are numbered through the block, lane by lane within a step."""

    observed: np.ndarray  # (steps, lanes) how many targets each slot has
    slots: np.ndarray  # those with a target and a missing cell, ascending
    positions: np.ndarray  # where each of them goes when sorted
    rows: np.ndarray  # their rows, sorted
    empty: np.ndarray  # those with no target
    keys: np.ndarray  # (1, lanes) scratch
    buckets: np.ndarray  # scratch, with more items than the design has cells


@inline
def _rank(keys: np.ndarray, buckets: np.ndarray) -> None:
    """Replace each key by its place in a stable sort."""
    for bucket in range(len(buckets)):
        buckets[bucket] = 0
    for key in keys:
        buckets[np.uint32(key)] += 1
    below = 0
    for bucket in range(len(buckets)):
        buckets[bucket], below = below, below + buckets[bucket]
    for item in range(len(keys)):
        key = np.uint32(keys[item])
        keys[item] = buckets[key]
        buckets[key] += 1


@kernel
def sort_missing(
    table: Table, rows: np.ndarray, predictors: int, required: int, design: np.ndarray, found: Found
) -> tuple[int, int, int, bool]:
    """Gather `design` with zeros for NaN. A slot that lacks one of the `required` first cells counts as having no target.

    Returns the numbers of `slots` and of `empty` ones, the most missing cells in a slot, and whether any is infinite.
    Slots are sorted by their number of missing cells, then by as much of their pattern as the buckets have room for.
    """
    size, patterns = design.shape[1], 1
    while patterns * (size + 1) ** 2 <= min(len(found.buckets), rows.size):
        patterns *= size + 1
    shrink = 1 / (size + 1)
    check = zero = filled_like(load(design, (0, 0)), 0.0)
    listed = empty = highest = 0
    for t in range(len(rows)):
        gather_step(table, rows[t], design[t])
        count = pattern = zero
        observed, is_lacking = zero, zero > 0.0
        for p in range(size):
            x = load(design, (t, p))
            known = x == x
            store(design, (t, p), where(known, x, 0.0))
            check = where(known, check + x * 0.0, check)
            count = where(known, count, count + 1.0)
            pattern = where(known, pattern, pattern * shrink + p * shrink * patterns)
            if p >= predictors:
                observed = where(known, observed + 1.0, observed)
            if p == required - 1:
                is_lacking = count > 0.0
        observed = where(is_lacking, 0.0, observed)
        store(found.observed, (t,), observed)
        store(found.keys, (0,), count * patterns + pattern)
        bits = lane_bits((count > 0.0) & (observed > 0.0))
        while bits:
            lane = lowest_bit(bits)
            found.slots[listed], found.positions[listed] = t * WIDTH + lane, int(found.keys[0, lane])
            highest, listed, bits = max(highest, found.positions[listed]), listed + 1, bits & bits - 1
        bits = lane_bits(observed == 0.0)
        while bits:
            found.empty[empty], empty, bits = t * WIDTH + lowest_bit(bits), empty + 1, bits & bits - 1
    _rank(found.positions[:listed], found.buckets[: highest + 1])
    for item in range(listed):
        found.rows[found.positions[item]] = rows[_step_and_lane(found.slots[item])]
    return listed, empty, highest // patterns, not is_finite(check)


@inline
def _step_and_lane(slot: int) -> tuple[int, int]:
    return divmod(int(np.uint32(slot)), WIDTH)  # with no sign, this is a shift and a mask


@kernel
def pack_slots(block: np.ndarray, slots: np.ndarray, positions: np.ndarray, packed: np.ndarray, unpack: bool) -> None:
    """Copy these slots of `block` to those positions of `packed`, or back."""
    for item in range(len(slots)):
        (t, lane), (step, side) = _step_and_lane(slots[item]), _step_and_lane(positions[item])
        for column in range(block.shape[1]):
            if unpack:
                block[t, column, lane] = packed[step, column, side]
            else:
                packed[step, column, side] = block[t, column, lane]


@kernel
def clear_slots(block: np.ndarray, slots: np.ndarray) -> None:
    """Zero these slots of `block`."""
    for slot in slots:
        t, lane = _step_and_lane(slot)
        for column in range(block.shape[1]):
            block[t, column, lane] = 0.0
