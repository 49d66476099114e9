"""A page's tables, and stretches of rows as its reader knows them."""

import copy
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from statewise.analysis.segments import sequence_names
from statewise.data import Sequences
from statewise.plot.style import visible
from statewise.report.packing import Packed, as_numbers, decimals_of, pack_exactly, time_format

_MOMENTS = ("from", "to", "last reading")  # columns that hold a time, and not a length of time
_TIME_DECIMALS = 9  # beyond these, a difference of times is rounding error


@dataclass
class Table:
    """Rows to sort, filter and download."""

    heading: str
    frame: pl.DataFrame
    spans: tuple[np.ndarray, np.ndarray] | None = None  # the stacked rows that choosing each line shows
    terms: dict[str, str] = field(default_factory=dict)  # what columns mean; those that it lacks are passed over
    shares: tuple[str, ...] = ()  # the columns to show as percentages
    bar: tuple[str, ...] = ()  # a column to draw in its cells, then any low and high ends
    leads: np.ndarray | None = None  # the signal that choosing each line brings into view

    @property
    def glossary(self) -> list[tuple[str, str]]:
        """The terms, in the order of the columns."""
        return [(name, self.terms[name]) for name in self.frame.columns if name in self.terms]

    def packed(self) -> Packed:
        """Every row, for `assets/tables.js`."""
        spans = self.spans and {"starts": self.spans[0], "lengths": self.spans[1] - self.spans[0]}
        return {
            "heading": self.heading,
            "columns": [{"name": visible(column.name)} | self._cells(column) for column in self.frame],
            "spans": spans and {name: pack_exactly(rows) for name, rows in spans.items()},
            "bar": [self.frame.get_column_index(name) for name in self.bar],
            "leads": None if self.leads is None else pack_exactly(self.leads),
        }

    def _cells(self, column: pl.Series) -> Packed:
        if not column.dtype.is_numeric() and not column.dtype.is_temporal():
            text = column.replace_strict({True: "yes", False: "no"}) if column.dtype == pl.Boolean else column
            text = text.cast(pl.String).fill_null("")
            words = [visible(word) for word in text.unique().sort()]
            return {"kind": "text", "words": words, "values": pack_exactly(text.rank("dense").to_numpy() - 1)}
        values = as_numbers(column)
        cells = (
            self._beyond_others(column, values) if column.name in ("to", "length") else {"values": pack_exactly(values)}
        )
        if column.name in _MOMENTS or (column.dtype.is_temporal() and column.dtype != pl.Duration):
            return cells | time_format(column)
        kind = "length" if column.dtype == pl.Duration else "share" if column.name in self.shares else "number"
        return cells | {"kind": kind, "decimals": decimals_of(values[~np.isnan(values)])}

    def _beyond_others(self, column: pl.Series, values: np.ndarray) -> Packed:
        """A stretch mostly ends where the next begins, and lasts from start to end. Only departures from that are kept."""
        starts, ends = (as_numbers(self.frame[name]) for name in ("from", "to"))
        expected = np.roll(starts, -1) if column.name == "to" else ends - starts
        decimals = _TIME_DECIMALS if column.dtype.is_numeric() else 3  # microseconds
        return {"values": pack_exactly((values - expected).round(decimals)), "restoredTo": decimals}


def file_rows(data: Sequences) -> np.ndarray:
    """Each stacked row's number in its file, from 1. A row that only fills a gap repeats the number before it."""
    rows = data.source_rows
    return rows[np.maximum.accumulate(np.where(rows < 0, 0, np.arange(len(rows))))] + 1


def unnamed(data: Sequences) -> Sequences:
    """The same data, for which results give each sequence's number. Names will not do: a long gap repeats one."""
    numbered = copy.copy(data)
    numbered.names = None
    return numbered


def stacked_spans(data: Sequences, result: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The stacked rows for the `start` and `end` of a result on `unnamed` data, which skip rows that fill a gap."""
    before = data.rows_before
    starts, ends = (before[data.offsets[result["sequence"]]] + result[name].to_numpy() for name in ("start", "end"))
    return np.searchsorted(before, starts, "right") - 1, np.searchsorted(before, ends)


def span_columns(data: Sequences, starts: np.ndarray, ends: np.ndarray) -> pl.DataFrame:
    """Where stretches of stacked rows lie: in the data's own time if it has one, and else by the file's rows."""
    if data.time is None:
        numbers = file_rows(data)
        table = pl.DataFrame({"first row": numbers[starts], "last row": numbers[ends - 1]})
    else:
        table = data.time_spans(starts, ends).rename({"start_time": "from", "end_time": "to", "duration": "length"})
        table = table.with_columns(pl.selectors.float().round(_TIME_DECIMALS))
    if len(data) > 1:
        owners = np.searchsorted(data.offsets, starts, "right") - 1
        table.insert_column(0, sequence_names(data).gather(owners))
    before = data.rows_before
    return table.with_columns(rows=before[ends] - before[starts])
