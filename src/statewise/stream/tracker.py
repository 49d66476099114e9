"""The one mechanism behind every stream: rows of any machines in, their filtered probabilities out."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from statewise.chain.times import times_in
from statewise.data import Sequences
from statewise.engine.kernels.lanes import WIDTH
from statewise.errors import InputError
from statewise.learn.batch import Batch, ImpossibleError, by_named_state
from statewise.prepare import Continuation
from statewise.storage import Stored
from statewise.stream.fleet_step import fleet_step
from statewise.stream.memory import Chunk, Memory, require_possible
from statewise.stream.rows import Row, Rows, count_rows, cut, one_by_one, read_row, read_rows

if TYPE_CHECKING:
    from statewise.hmm import HMM


class Filtered(NamedTuple):
    """For each row, in the order given: (rows, states) filtered probabilities, and log p(row given its earlier rows)."""

    probabilities: np.ndarray
    scores: np.ndarray


class Tracker(Stored, tag="Tracker"):
    """The forward algorithm for machines that each have a slot, a small whole number. It works on a copy of `model`."""

    memory_: Memory

    def __init__(self, model: "HMM") -> None:
        self.model = copy.deepcopy(model)
        view = self.model.view()
        self.parameters, self.states = view.parameters, view.states
        self.memory_, self.columns_, self.preparing_ = (
            Memory.blank(view.parameters),
            view.columns,
            Continuation(view.steps),
        )

    def read(self, rows: Row | Rows, single: bool = False) -> Sequences:
        """Rows, or a `single` one, in the model's columns."""
        data, name = (read_row if single else read_rows)(rows, self.columns_), self.parameters.chain.time_column
        if name is not None and data.time is None and name not in (data.columns or ()):
            data, data.time = cut(data, 0), times_in(rows, name)
        return data

    def advance(self, rows: Rows, slots: np.ndarray | None = None) -> Filtered:
        """Filter new rows. `slots` gives each row's machine, by default 0. If a row is refused, no machine advances."""
        if count_rows(rows) == 0 and (slots is None or not len(slots)):
            return Filtered(np.empty((0, len(self.states))), np.empty(0))
        with self.chunk(rows, slots) as chunk:
            return self.filter(chunk)

    def filter(self, chunk: Chunk) -> Filtered:
        """Run a chunk through the engine, and keep its messages."""
        (graph, likelihood), inference = chunk.bind(), chunk.batch.inference
        if len(chunk.machines) == chunk.rows.n_rows >= WIDTH // 2:
            probabilities, scores, exits = fleet_step(
                graph, likelihood, chunk.offsets[1:] - 1, chunk.context, chunk.entries
            )
        else:
            _, scores, probabilities = inference.filter(graph, likelihood)
            probabilities, scores, exits = probabilities[chunk.places], scores[chunk.places], inference.exits
        require_possible(chunk.rows, scores)
        chunk.commit(exits)
        return Filtered(by_named_state(probabilities, self.parameters.chain), scores)

    @contextmanager
    def chunk(self, rows: Rows, slots: np.ndarray | None = None, best: bool = False) -> Iterator[Chunk]:
        """New rows, prepared and joined to the remembered ones. An error inside the block undoes the preparing."""
        given = data = self.read(rows)
        if slots is not None and (len(slots) != data.n_rows or slots.min() < 0):
            raise InputError(f"there are {data.n_rows:,} rows and {len(slots):,} keys or slots; each row needs one")
        with self._prepared(data, slots) as data:
            try:
                yield Chunk(self.memory, self.parameters, data, slots, n_jobs=self.model.n_jobs, best=best)
            except ImpossibleError:
                raise
            except InputError as error:
                raise self._located(data) or error from None
        self.columns_ = self.columns_ or given.columns  # so that later dictionaries may list them in any order

    def _located(self, data: Sequences) -> InputError | None:
        """The error that these rows raise on their own, whose row numbers are then the caller's."""
        try:
            batch = Batch(one_by_one(data) if self.parameters.chain.takes_times else data, self.parameters)
            batch.inference.score(*batch.bind(self.parameters))
            data.require_finite()
        except InputError as error:
            return error
        return None

    @contextmanager
    def _prepared(self, data: Sequences, slots: np.ndarray | None) -> Iterator[Sequences]:
        preparing = self.preparing_
        if not preparing.steps:
            yield data
            return
        data = preparing.steps[0].as_numbers(data)
        touched = np.zeros(1, np.int64) if slots is None else np.unique(slots)
        held = touched[touched < len(preparing.buffers_[0])]
        before = [buffer[held] for buffer in preparing.buffers_]
        values = preparing.advance(data.values, slots)
        try:
            prepared = Sequences.stacked(values, columns=preparing.steps[-1].columns_out_)
            prepared.time = data.time
            yield prepared
        except BaseException:
            preparing.reset(touched)
            for buffer, rows in zip(preparing.buffers_, before, strict=True):
                buffer[held] = rows
            raise

    def reset(self, slots: np.ndarray | None = None) -> None:
        """Begin a new sequence on these machines, by default on all."""
        self.memory.reset(slice(None) if slots is None else slots[slots < len(self.memory.seen)])
        self.preparing_.reset(slots)

    @property
    def memory(self) -> Memory:
        """What each slot carries from one row to the next."""
        return self.memory_

    def _check_restored(self) -> None:
        self.memory.require_fit(self.parameters)
        if not isinstance(self.preparing_, Continuation) or len(self.preparing_.steps) != len(self.model.steps_):
            raise InputError("the stream's preparing steps are not its model's")
