"""Compiled statistics of a sliding window. Missing cells are skipped.

Window i is the rows from low[i] up to high[i]; neither bound ever moves back.
"""

from functools import partial

import numpy as np

from statewise.engine import compiler

# Without fused multiply-adds every processor gives the same bits. A checkpoint identifies its data by their hash.
kernel, inline = partial(compiler.kernel, fastmath=False), partial(compiler.inline, fastmath=False)

MEAN, STD, RANGE, SLOPE, LINE = range(5)
# A summary: count, mean time, mean value, the centred sums of time², time × value and value², minimum, maximum.
_Summary = tuple[float, float, float, float, float, float, float, float]
_EMPTY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, np.inf, -np.inf)
SUMMARY_FIELDS = len(_EMPTY)


@inline
def _merged(a: _Summary, b: _Summary) -> _Summary:
    if b[0] == 0:
        return a
    count = a[0] + b[0]
    share = b[0] / count
    time_gap, value_gap, weight = b[1] - a[1], b[2] - a[2], a[0] * share
    return (
        count,
        a[1] + share * time_gap,
        a[2] + share * value_gap,
        a[3] + b[3] + weight * time_gap * time_gap,
        a[4] + b[4] + weight * time_gap * value_gap,
        a[5] + b[5] + weight * value_gap * value_gap,
        min(a[6], b[6]),
        max(a[7], b[7]),
    )


@inline
def _with_cell(summary: _Summary, time: int, value: float) -> _Summary:
    return summary if np.isnan(value) else _merged(summary, (1.0, float(time), value, 0.0, 0.0, 0.0, value, value))


@inline
def _statistic(summary: _Summary, time: int, which: int) -> float:
    count, mean_time, mean, time_squares, products, squares, least, most = summary
    if count == 0:
        return np.nan
    if which == MEAN:
        return mean
    if which == STD:
        return np.sqrt(squares / (count - 1)) if count > 1 else np.nan
    if which == RANGE:
        return most - least if count > 1 else np.nan
    slope = products / time_squares if count > 1 else 0.0
    return slope if which == SLOPE else mean + slope * (time - mean_time)


@kernel
def moments(
    values: np.ndarray,
    rows: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    which: int,
    tails: np.ndarray,
    result: np.ndarray,
) -> None:
    """One statistic of each window, in constant time a row.

    A window is a stored tail of the rows before `pivot`, plus a running head of those after. Nothing is ever
    subtracted out, so a spike leaves no rounding error behind it. `tails` has a summary for each row of a window.
    """
    for column in range(values.shape[1]):
        pivot, reached, head = 0, 0, _EMPTY
        for index in range(len(rows)):
            if low[index] >= pivot:
                pivot = reached = high[index]
                head = tail = _EMPTY
                for back in range(pivot - low[index]):
                    tail = _with_cell(tail, -1 - back, values[pivot - 1 - back, column])
                    for field in range(SUMMARY_FIELDS):
                        tails[back, field] = tail[field]
            while reached < high[index]:
                head = _with_cell(head, reached - pivot, values[reached, column])
                reached += 1
            kept = tails[pivot - 1 - low[index]]
            tail = (kept[0], kept[1], kept[2], kept[3], kept[4], kept[5], kept[6], kept[7])
            result[index, column] = _statistic(_merged(tail, head), rows[index] - pivot, which)


@kernel
def medians(values: np.ndarray, low: np.ndarray, high: np.ndarray, ordered: np.ndarray, result: np.ndarray) -> None:
    """The median of each window, whose values are kept in `ordered` as it slides."""
    for column in range(values.shape[1]):
        left = reached = count = 0
        for index in range(len(low)):
            if low[index] >= reached:
                left, reached, count = low[index], low[index], 0
            while left < low[index]:
                value = values[left, column]
                left += 1
                if not np.isnan(value):
                    count -= 1
                    for place in range(count):
                        ordered[place] = ordered[place + 1] if ordered[place] >= value else ordered[place]
            while reached < high[index]:
                value = values[reached, column]
                reached += 1
                if not np.isnan(value):
                    place = count
                    while place > 0 and ordered[place - 1] > value:
                        ordered[place] = ordered[place - 1]
                        place -= 1
                    ordered[place] = value
                    count += 1
            result[index, column] = ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2 if count else np.nan
