"""`scan`: Parquet files that a model reads a piece at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.hmm.fitting import Training
from statewise.hmm.scanned import Scanned
from statewise.io.options import require_usable_gap
from statewise.io.parquet import Files
from statewise.io.sampling import LONGEST_FILLED_GAP
from statewise.learn.batch import Parameters
from statewise.names import Names, find_columns, listed, quoted
from statewise.out_of_core import tables
from statewise.out_of_core.fitting import training_on
from statewise.out_of_core.layout import lay_out, time_step
from statewise.out_of_core.passes import Task
from statewise.out_of_core.pieces import Recipe
from statewise.out_of_core.source import ScanSource
from statewise.out_of_core.workers import Cluster, ThisProcess, Workers
from statewise.validation import whole_number

_CELLS_IN_PIECE = 8_000_000  # 64 MB of numbers: reading is efficient, and a piece takes well under a second
_MOST_ROWS_IN_PIECE = 1_000_000


def scan(
    path: Any,
    by: Names = None,
    columns: Names = None,
    *,
    time: str | None = None,
    ignore: Names = (),
    labels: str | None = None,
    gaps: bool = True,
    max_gap: int = LONGEST_FILLED_GAP,
    joined: bool = False,
    client: Any = None,
    piece_rows: int | None = None,
) -> "Scan":
    """Parquet files as the `X` of a model's `fit`, `score`, `decode` and others, without loading them.

    Args:
        path: a file, a folder, a pattern, or a list of them. Each file starts a new sequence.
        by: the columns that tell sequences apart. The rows of each must lie together, in time order.
        columns: the columns to model; by default all the others, less `ignore`.
        time: a column that is checked to be in order, and is copied to decoded rows.
        labels: a column of known states, whose cells may be empty. Only `fit` uses it unless it is given as `y`.
        gaps: whether outages in `time` become missing rows or breaks between sequences.
        max_gap: the longest outage, in rows, that is filled rather than made a break.
        joined: whether the files are parts of one table, so that a sequence may go on into the next file.
        client: a Dask `Client`, whose workers then read and keep the rows. They must see the files at the same paths.
        piece_rows: the most rows to work on at once; by default a million, and fewer for wide data or many states.
    """
    return Scan(
        Files.at(path), by, columns, time, ignore, labels, max_gap if gaps else None, joined, client, piece_rows
    )


class Scan(Scanned):
    """What `scan` returns.

    Attributes:
        columns: the names of the columns to model.
        names, lengths: each sequence's key, file or number, and its rows in the files.
        n_rows: the rows in all of them.
    """

    def __init__(
        self,
        files: Files,
        by: Names,
        columns: Names,
        time: str | None,
        ignore: Names,
        labels: str | None,
        max_gap: int | None,
        joined: bool,
        client: Any,
        piece_rows: int | None,
    ) -> None:
        self.n_rows, self.files, available = files.rows, files, list(files.schema)
        self.workers: Workers = ThisProcess() if client is None else Cluster(client)
        self._piece_rows = None if piece_rows is None else whole_number("piece_rows", piece_rows, 1)
        self.time, self.labels = self._one_column(time, "time"), self._one_column(labels, "labels")
        keys, ignored = find_columns(by, available, "by"), find_columns(ignore, available, "ignore")
        if columns is None:
            self.columns = tuple(name for name in available if name not in {*keys, *ignored, self.time, self.labels})
        else:
            self.columns = tuple(name for name in find_columns(columns, available, "columns") if name not in ignored)
        if not self.columns:
            raise InputError(f"no column is left to model among {listed(available)}")
        require_usable_gap(max_gap)
        self.key_columns, self.time_columns = tuple(keys), (self.time,) if self.time else ()
        self.files = files.cleaning([name for name in self.columns if name not in (*keys, self.time)])
        layout = lay_out(self.files, keys, self.time, joined, max_gap, self.workers, self.rows_in_piece())
        self.rows, self.offsets, self.names = layout.rows, layout.offsets, layout.names
        self.lengths = np.diff(layout.stored_offsets)

    @cached_property
    def time_step(self) -> Any:
        """The typical time from a row to the next, as a number or a timedelta; None if there is no time."""
        return time_step(self.rows, self.offsets, self.workers, self.rows_in_piece())

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Scan: {len(self):,} sequences with {self.n_rows:,} rows, columns {self.columns}>"

    def rows_in_piece(self, states: int = 0) -> int:
        """The most rows to hold at once, with a probability for each of so many states."""
        return self._piece_rows or min(_CELLS_IN_PIECE // max(len(self.columns), states), _MOST_ROWS_IN_PIECE)

    def training(self, model: Any, y: Any, progress: Any) -> Training:
        labels = self._one_column(y, "y") or self.labels
        columns = [name for name in self.columns if name != labels]
        if dates := [name for name in columns if self.files.schema[name].is_temporal()]:
            raise InputError(
                f"column {quoted(dates[0])} holds dates or times: pass time={quoted(dates[0])}, or ignore it"
            )
        return training_on(self, Recipe(columns, labels), model, progress)

    def score_sequences(self, model: Any) -> np.ndarray:
        source, parameters, _ = self._ready(model, None)
        return source.score(parameters)

    def decode(self, model: Any, y: Any) -> tuple[float, tables.Tables]:
        source, parameters, states = self._ready(model, y)
        found = source.settle(task := Task("trace", parameters, source.n_jobs))
        score = float(sum(each.scores.sum() for each in found.values()))
        return score, tables.Tables(
            lambda: self._rows(source, states, source.per_row(task, found), None), self.files.paths
        )

    def per_row(self, model: Any, y: Any, *, states: bool, probabilities: bool) -> tables.Tables:
        source, parameters, names = self._ready(model, y)

        def make() -> Iterator[pl.DataFrame]:
            paths, chances = _answers(source, parameters)
            return self._rows(source, names, paths if states else None, chances if probabilities else None)

        return tables.Tables(make, self.files.paths)

    def segments(self, model: Any, y: Any) -> tables.Tables:
        source, parameters, states = self._ready(model, y)
        return tables.Tables(
            lambda: tables.stays(source.pieces, self.names, self.time_step, states, *_answers(source, parameters)),
            self.files.paths,
        )

    def _rows(self, source: ScanSource, states: list[Any], paths: Any, chances: Any) -> Iterator[pl.DataFrame]:
        return tables.rows(source.pieces, self.names, states, paths, chances)

    def _one_column(self, name: Any, argument: str) -> str | None:
        if name is not None and not isinstance(name, str):
            raise InputError(f"with a scan, {argument} must be the name of a column, not a {type(name).__name__}")
        return None if name is None else find_columns(name, list(self.files.schema), argument)[0]

    def _ready(self, model: Any, y: Any) -> tuple[ScanSource, Parameters, list[Any]]:
        (parameters, states), labels = model._parameters(), self._one_column(y, "y")
        if model.columns_ is None:
            columns = [name for name in self.columns if name != labels]
        else:
            columns = find_columns(model.columns_, list(self.files.schema))
        recipe = Recipe(columns, labels, model.steps_, states, model.columns_)
        return ScanSource(self, recipe, parameters.emission.history, model.n_jobs), parameters, states


def _answers(source: ScanSource, parameters: Parameters) -> tuple[Iterator[np.ndarray], Iterator[np.ndarray]]:
    """Each piece's path, and its smoothed probabilities. Neither is worked out until it is read."""
    trace, smooth = Task("trace", parameters, source.n_jobs), Task("smooth", parameters, source.n_jobs)
    return source.per_row(trace), source.per_row(smooth)
