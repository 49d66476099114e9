"""Any table as numbers of a like scale, in which no wild reading counts for more than a clear one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from statewise.storage import Stored

_NO_READING = (999.0, 999.9, 999.25, 9999.0, 9999.9, 99999.0, 999999.0, 32767.0, 32768.0, 65535.0)  # in either sign
_OVERFLOW = 1e30  # as are 3.4e38 and netCDF's 9.97e36
_QUANTILES = 256
_WIDEST_GAP = 20  # noise levels between neighbouring quantiles; two levels so far apart are already unmistakable
_ONE_WAY = 0.9  # the share of rises less that of falls in a counter that is now and then reset
_SPIKE = 2  # noise levels
_MOST_SYMBOLS = 24  # of a column; the rarer ones count as "none of these"
SPIKE_REACH = 2  # rows on each side that tell a spike from a step


@dataclass(frozen=True, eq=False)
class Signal(Stored, tag="Signal"):
    """One number made of a column: whether it holds a symbol, or its reading through a rising, piecewise linear map.

    The map standardises the column and narrows any wide gap between its values, so that one far level cannot hide the rest.
    """

    column: int
    symbol: int | None  # its code
    readings: np.ndarray  # the knots of the map
    values: np.ndarray
    noise: float  # the typical change from row to row, after the map
    floor: float  # the range of the levels that last three rows, after the map
    ceiling: float
    is_tally: bool = False  # whether it is a flag, a counter or a running total, and so hardly a sensor

    @classmethod
    def of_symbol(cls, column: int, cells: np.ndarray, symbol: int) -> Self:
        share = np.mean(cells == symbol)
        deviation = float(np.sqrt(share * (1 - share)))
        values = np.array([-share, 1 - share]) / deviation
        return cls(column, symbol, np.array([0.0, 1]), values, 1 / deviation, *values.tolist())

    @classmethod
    def of_readings(cls, column: int, cells: np.ndarray) -> Self | None:
        """None if the readings never vary."""
        if not len(plain := cells[~_may_be_sentinel(cells)]):
            return None
        cells = cells[~_is_sentinel(cells, plain.min(), plain.max())]
        ordered, last = np.sort(cells), len(cells) - 1
        if ordered[0] == ordered[-1]:
            return None
        tail = 2 ** np.arange(last.bit_length())
        knots = ordered[np.unique(np.r_[np.linspace(0, last, _QUANTILES).astype(int), tail, last - tail])]
        changes, gaps = np.diff(cells)[cells[1:] != cells[:-1]], np.diff(knots)
        noise = float(np.median(np.abs(changes)))
        widest = _WIDEST_GAP * max(noise, np.quantile(gaps, 0.75))  # a smooth trend is left as it is
        values = np.append(0, np.cumsum(np.minimum(gaps, widest))) / widest
        bends = np.r_[True, (gaps[1:] > widest) | (gaps[:-1] > widest), True]
        knots, places = np.unique(knots[bends], return_index=True)
        values = values[bends][places]
        mapped = np.interp(ordered, knots, values)
        deviation = float(mapped.std())
        values, padded = (values - mapped.mean()) / deviation, np.pad(cells, 2, mode="wrap")[None]
        lasting = _over_three(np.maximum, padded).min(), _over_three(np.minimum, padded).max()
        floor, ceiling = np.interp(lasting, knots, values).tolist()
        is_tally = np.count_nonzero(np.diff(ordered)) == 1 or abs(np.sign(changes).mean()) > _ONE_WAY
        return cls(column, None, knots, values, float(noise / widest / deviation), floor, ceiling, bool(is_tally))

    def of(self, table: np.ndarray) -> np.ndarray:
        """Its value in each row of a table; NaN where the cell is missing or a sentinel."""
        cells = table[:, self.column]
        if self.symbol is None:
            cells = np.where(_is_sentinel(cells, self.readings[0], self.readings[-1]), np.nan, cells)
        else:
            cells = np.where(np.isnan(cells), np.nan, cells == self.symbol)
        return np.interp(cells, self.readings, self.values)


def signals_of(table: np.ndarray, symbolic: set[int]) -> list[Signal]:
    """A signal for each column that varies, or for each common symbol of the `symbolic` ones."""
    signals: list[Signal | None] = []
    for column, cells in enumerate(table.T):
        cells = cells[~np.isnan(cells)]
        if column not in symbolic:
            signals.append(Signal.of_readings(column, cells))
            continue
        symbols, counts = np.unique(cells, return_counts=True)
        common = symbols[np.argsort(-counts, kind="stable")[: _MOST_SYMBOLS * (len(symbols) > 1)]]
        signals += [Signal.of_symbol(column, cells, int(symbol)) for symbol in common]
    return [signal for signal in signals if signal is not None]


def cleaned(signals: list[Signal], table: np.ndarray) -> np.ndarray:
    """The signals, as float32 of shape (signals, rows)."""
    out = np.empty((len(signals), len(table)), np.float32)
    for row, signal in zip(out, signals, strict=True):
        row[:] = signal.of(table)
    return out


def without_spikes(x: np.ndarray, signals: list[Signal]) -> np.ndarray:
    """Cleaned signals without the peaks and pits of one or two rows that go far beyond every level that lasts."""
    limits = np.array([[each.floor - _SPIKE * each.noise, each.ceiling + _SPIKE * each.noise] for each in signals])
    low, high = limits.reshape(-1, 2, 1).transpose(1, 0, 2)
    if not ((x < low) | (x > high)).any():
        return x
    padded = np.pad(x, ((0, 0), (SPIKE_REACH, SPIKE_REACH)), constant_values=np.nan)
    opened = _over_three(np.fmax, _over_three(np.minimum, padded))
    closed = _over_three(np.fmin, _over_three(np.maximum, padded))
    return np.where(x > high, np.fmin(opened, x), np.where(x < low, np.fmax(closed, x), x))


def _over_three(extreme: np.ufunc, x: np.ndarray) -> np.ndarray:
    return np.asarray(extreme(extreme(x[:, :-2], x[:, 1:-1]), x[:, 2:]))


def _may_be_sentinel(cells: np.ndarray) -> np.ndarray:
    sizes = np.abs(cells)
    return (sizes >= _OVERFLOW) | np.isin(sizes, _NO_READING)


def _is_sentinel(cells: np.ndarray, low: float, high: float) -> np.ndarray:
    """Which cells are a logger's code for no reading: a usual one, further from the readings than they are wide."""
    found = (cells < low - (high - low)) | (cells > high + (high - low))
    found[found] = _may_be_sentinel(cells[found])
    return found
