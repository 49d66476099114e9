"""`scan`: Parquet files that a model reads a piece at a time."""

from collections.abc import Callable, Iterator
from itertools import tee
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from statewise.data import Labels
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.io.options import Dialect, Paths, require_usable_gap
from statewise.io.parquet import Clock, Files
from statewise.io.sampling import LONGEST_FILLED_GAP
from statewise.io.sources import partitions
from statewise.io.times import TimeStep
from statewise.learn.problem import Progress, Training
from statewise.model import LocalDecoder, ModelView, Scanned
from statewise.names import Names, find_columns, modelled_columns, name_list, quoted
from statewise.out_of_core import tables
from statewise.out_of_core.fitting import training_on
from statewise.out_of_core.layout import Layout
from statewise.out_of_core.passes import ScanSource, Task
from statewise.out_of_core.pieces import Piece, Recipe, RowRange, divide, load
from statewise.out_of_core.workers import Cluster, ThisProcess, Workers
from statewise.prepare.continuation import memory_of
from statewise.validation import whole_number

if TYPE_CHECKING:
    from distributed import Client

_Answers = tuple[Iterator[np.ndarray], Iterator[np.ndarray]]  # the pieces' paths, and their probabilities


def scan(
    path: Paths,
    by: Names = None,
    columns: Names = None,
    *,
    time: str | None = None,
    time_format: str | None = None,
    ignore: Names = (),
    labels: str | None = None,
    gaps: bool = True,
    max_gap: int = LONGEST_FILLED_GAP,
    joined: bool = False,
    client: "Client | None" = None,
    piece_rows: int | None = None,
) -> "Scan":
    """Open Parquet files without loading them, as the `X` of an HMM's `fit`, `score`, `decode` and others.

    Parameters
    ----------
    path : str, path or list of them
        Files, folders or patterns. Each file starts a new sequence.
    by : str or list of str, optional
        The columns that tell sequences apart, in the files or in folders named like `unit=7`. The rows of each
        sequence must lie together, in time order.
    columns : str or list of str, optional
        The columns to model; by default all those without another role.
    time : str, optional
        A column that is checked to be in order, and is copied to decoded rows.
    time_format : str, optional
        A `strftime` pattern for `time`, where its text is ambiguous or unusual.
    ignore : str or list of str, optional
        Columns to leave out.
    labels : str, optional
        A column of known states, whose cells may be empty. Only `fit` uses it, unless it is given as `y`.
    gaps : bool
        Whether outages in `time` become missing rows or breaks between sequences.
    max_gap : int
        The longest outage, in rows, that is filled with missing rows. A longer one starts a new sequence.
    joined : bool
        Whether the files are parts of one table, so that a sequence may go on into the next file.
    client : dask.distributed.Client, optional
        A cluster whose workers then read and keep the rows. They must see the files at the same paths.
    piece_rows : int, optional
        The most rows to work on at once; by default a million, and fewer for wide data or many states.

    Returns
    -------
    Scan
        It has `columns`, `n_rows`, and each sequence's `names` and `lengths`, of shape (n_sequences,).

    Examples
    --------
    >>> pl.DataFrame({"unit": [1, 1, 2], "flow": [0.5, 0.7, 3.1]}).write_parquet("log.parquet")
    >>> data = sw.scan("log.parquet", by="unit")
    >>> data.columns, data.lengths.tolist()
    (('flow',), [2, 1])
    """
    files = Files.at(path, name_list(by))
    workers: Workers = ThisProcess() if client is None else Cluster(client)
    most, available = None if piece_rows is None else whole_number("piece_rows", piece_rows, 1), list(files.schema)
    time, labels = _one_column(files, time, "time"), _one_column(files, labels, "labels")
    keys, ignored = find_columns(by, available, "by"), find_columns(ignore, available, "ignore")
    chosen = modelled_columns(available, columns, ignored, [*keys, time, labels])
    require_usable_gap(longest := max_gap if gaps else None)
    files = files.cleaning([name for name in chosen if name not in (*keys, time)])
    rows = RowRange(files, 0, files.rows, Clock.of(files, time, Dialect(time_format=time_format)) if time else None)
    joined = joined or bool(partitions(files.paths[0], keys))
    return Scan(Layout(rows, keys, joined, longest, workers, most, len(chosen)), chosen, keys, labels)


class Scan(Scanned):
    """What `scan` returns.

    Attributes
    ----------
    columns : tuple of str
        The names of the columns to model.
    names : polars.Series of shape (n_sequences,)
        Each sequence's key, file or number.
    lengths : ndarray of shape (n_sequences,)
        Each sequence's rows in the files.
    n_rows : int
        The rows in all of them.
    """

    def __init__(self, layout: Layout, columns: list[str], keys: list[str], labels: str | None) -> None:
        self.layout, self.columns, self.key_columns, self.labels = layout, tuple(columns), tuple(keys), labels
        self.files, self.n_rows = layout.rows.files, layout.rows.files.rows
        self.names, self.lengths = layout.names, np.diff(layout.stored_offsets)
        self.time_columns = tuple(layout.rows.clock.examples.columns) if layout.rows.clock else ()

    @property
    def time_step(self) -> TimeStep | None:
        """The typical time from a row to the next, as a number or a timedelta; None if there is no time."""
        return self.layout.time_step

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Scan: {len(self):,} sequences with {self.n_rows:,} rows, columns {self.columns}>"

    def training(self, model: HMM, y: Labels | None, progress: Progress | None) -> Training:
        _refuse_continuous_time(model.spec().chain.takes_times)
        labels = _one_column(self.files, y, "y") or self.labels
        columns = [name for name in self.columns if name != labels]
        if dates := [name for name in columns if self.files.schema[name].is_temporal()]:
            raise InputError(
                f"column {quoted(dates[0])} holds dates or times: pass time={quoted(dates[0])}, or ignore it"
            )
        return training_on(self.layout, Recipe(columns, labels), model.spec(), progress)

    def score_sequences(self, model: HMM) -> np.ndarray:
        source, view = self._source(model, None)
        return source.score(view.parameters)

    def decode(self, model: HMM, y: Labels | None) -> tuple[float, tables.Tables]:
        source, view = self._source(model, y)
        found = source.run_pass(task := Task("viterbi", view.parameters, source.n_jobs))
        return float(sum(each.scores.sum() for each in found.values())), tables.Tables(
            lambda: tables.rows(source.pieces, self.names, view.states, source.per_row(task, found), None),
            self.files.paths,
        )

    def per_row(
        self, model: HMM | LocalDecoder, y: Labels | None, *, states: bool, probabilities: bool
    ) -> tables.Tables:
        pieces, names, answers = self._answers(model, y)

        def make() -> Iterator[pl.DataFrame]:
            paths, smoothed = answers()
            return tables.rows(
                pieces, self.names, names, paths if states else None, smoothed if probabilities else None
            )

        return tables.Tables(make, self.files.paths)

    def segments(self, model: HMM | LocalDecoder, y: Labels | None) -> tables.Tables:
        pieces, names, answers = self._answers(model, y)
        return tables.Tables(
            lambda: tables.segments(pieces, self.names, self.time_step, names, *answers()), self.files.paths
        )

    def _answers(
        self, model: HMM | LocalDecoder, y: Labels | None
    ) -> tuple[list[Piece], list[Any], Callable[[], _Answers]]:
        """The pieces, the states' names, and what starts a pass that gives each piece's path and probabilities."""
        if isinstance(model, HMM):
            source, view = self._source(model, y)
            return source.pieces, view.states, lambda: source.paths_and_probabilities(view.parameters)
        recipe, layout = self._recipe(model, y), self.layout
        margin = memory_of(model.steps) + model.margin
        pieces = divide(layout.rows, layout.offsets, layout.piece_rows(len(model.states)), margin)

        def answers() -> _Answers:
            first, second = tee(layout.workers.map(_decode_piece, (recipe, model), zip(pieces), large=True))
            return (path for path, _ in first), (smoothed for _, smoothed in second)

        return pieces, model.states, answers

    def _source(self, model: HMM, y: Labels | None) -> tuple[ScanSource, ModelView]:
        view = model.view()
        _refuse_continuous_time(view.chain.takes_times)
        return ScanSource(self.layout, self._recipe(view, y), view.emission.history, view.n_jobs), view

    def _recipe(self, model: ModelView | LocalDecoder, y: Labels | None) -> Recipe:
        labels = _one_column(self.files, y, "y")
        if model.columns is None:
            columns = [name for name in self.columns if name != labels]
        else:
            columns = find_columns(model.columns, list(self.files.schema))
        return Recipe(columns, labels, model.steps, model.states, model.columns)


def _decode_piece(shared: tuple[Recipe, LocalDecoder], piece: Piece) -> tuple[np.ndarray, np.ndarray]:
    loaded = load(shared[0], piece)
    with piece.located():
        path, probabilities = shared[1].decode(loaded.data, loaded.labels)
    return path[piece.own], probabilities[piece.own]


def _refuse_continuous_time(takes_times: bool) -> None:
    if takes_times:
        raise InputError("a chain in continuous time cannot run on a scan: load the files with statewise.read")


def _one_column(files: Files, name: object, argument: str) -> str | None:
    if name is not None and not isinstance(name, str):
        raise InputError(f"with a scan, {argument} must be the name of a column, not a {type(name).__name__}")
    return None if name is None else find_columns(name, list(files.schema), argument)[0]
