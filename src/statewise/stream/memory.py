"""The filter's state for each machine, and a chunk of new rows joined to that state for the engine."""

from dataclasses import dataclass, field

import numpy as np

from statewise.data import Sequences
from statewise.data.stack import running_offsets
from statewise.emissions import lag_imputers
from statewise.engine import EmissionLikelihood, Graph, Labels
from statewise.engine.relisting import stepped
from statewise.errors import InputError
from statewise.learn.batch import Batch, ImpossibleError, Parameters, cannot_produce, paired
from statewise.limits import check_memory
from statewise.priors import Rules
from statewise.storage import Stored
from statewise.stream.rows import one_by_one


@dataclass(eq=False)
class Memory(Stored, tag="StreamMemory"):
    """Arrays whose first axis is the slot: a small whole number for each machine."""

    log_start: np.ndarray  # (engine states,)
    history: int  # rows that the emission looks back at
    messages: np.ndarray  # (slots, engine states) forward messages: log-probabilities predicted for the next row
    seen: np.ndarray  # (slots,) rows so far
    recent: np.ndarray  # (slots, history, columns) the last rows, newest last; no columns before the first row
    # For each autoregression in the emission, (slots, history, 2, columns): the mean and variance of missing lags.
    imputed: dict[int, np.ndarray] = field(default_factory=dict)
    # For a chain that looks ahead, (slots, inputs) of the last row. The message then lacks the transition out of it.
    last_inputs: np.ndarray | None = None

    @classmethod
    def blank(cls, parameters: Parameters) -> "Memory":
        """The memory of no machine."""
        start, history = parameters.graph().log_start, parameters.emission.history
        memory = cls(start, history, np.empty((0, len(start))), np.empty(0, np.int64), np.empty((0, history, 0)))
        if parameters.chain.looks_ahead:
            memory.last_inputs = np.empty((0, parameters.chain.n_inputs))
        return memory

    def make_room(self, slots: int, columns: int) -> None:
        """Hold at least so many machines, whose rows have so many columns."""
        held = len(self.seen)
        if self.recent.shape[2] != columns:
            if self.seen.any():
                raise InputError(f"the row has {columns} columns, but the earlier rows had {self.recent.shape[2]}")
            self.recent = np.full((held, self.history, columns), np.nan)
        if slots > held:
            added = max(slots - held, held)  # doubling keeps the copying linear in the size of the fleet
            cells = len(self.log_start) + 3 * self.history * columns
            check_memory(8 * (held + added) * cells, f"following {slots:,} machines")

            def grown(array: np.ndarray, value: float | np.ndarray) -> np.ndarray:
                return np.concatenate([array, np.full((added, *array.shape[1:]), value, array.dtype)])

            self.messages, self.seen = grown(self.messages, self.log_start), grown(self.seen, 0)
            self.recent = grown(self.recent, np.nan)
            self.imputed = {part: grown(lags, 0.0) for part, lags in self.imputed.items()}
            self.last_inputs = None if self.last_inputs is None else grown(self.last_inputs, 0.0)

    def reset(self, slots: np.ndarray | slice) -> None:
        """Begin a new sequence on these machines."""
        self.messages[slots], self.seen[slots], self.recent[slots] = self.log_start, 0, np.nan

    def require_fit(self, parameters: Parameters) -> None:
        """Refuse arrays from a file that are not those of this model: kernels do not check their bounds."""
        blank, slots = Memory.blank(parameters), len(self.seen)
        expected = [
            (self.log_start, np.float64, blank.log_start.shape),
            (self.messages, np.float64, (slots, len(blank.log_start))),
            (self.seen, np.int64, (slots,)),
            (self.recent, np.float64, (slots, blank.history, self.recent.shape[-1])),
            *((each, np.float64, (slots, blank.history, 2, each.shape[-1])) for each in self.imputed.values()),
        ]
        if blank.last_inputs is not None:
            expected.append((np.asarray(self.last_inputs), np.float64, (slots, blank.last_inputs.shape[1])))
        if self.history != blank.history or any((a.dtype, a.shape) != (kind, shape) for a, kind, shape in expected):
            raise InputError("the stream's memory does not fit its model")
        if (self.seen < 0).any() or not (self.messages < np.inf).all():
            raise InputError("the stream's memory holds impossible values")


class Chunk:
    """Prepared rows as a sequence for each machine, after the rows that it remembers. Only `commit` changes the memory.

    `slots` gives each row's machine, by default 0. `places` finds the rows, in the order given, among those of `batch`.
    With `best`, the messages are Viterbi's.
    """

    def __init__(
        self,
        memory: Memory,
        parameters: Parameters,
        rows: Sequences,
        slots: np.ndarray | None = None,
        labels: Labels | None = None,
        n_jobs: int | None = None,
        best: bool = False,
    ) -> None:
        self.memory, self.parameters, self.rows = memory, parameters, rows
        self.machines, self.counts, order = _grouped(slots, rows.n_rows)
        if rows.values.shape[1] != memory.recent.shape[2]:
            Batch(
                one_by_one(rows) if parameters.chain.takes_times else rows, parameters
            )  # refuses a wrong width before the memory takes it on
        memory.make_room(int(self.machines.max()) + 1, rows.values.shape[1])
        self.entries = memory.messages.take(self.machines, axis=0)
        self.context = np.minimum(memory.seen[self.machines], memory.history)
        self.offsets = running_offsets(self.counts + self.context)
        # The usual case in a fleet: one row for each machine, after a full history.
        self._is_even = rows.n_rows == len(self.machines) == self.offsets[-1] / (memory.history + 1)
        self.places: np.ndarray | slice = slice(None)
        values = rows.values
        if memory.history or order is not None:
            places = np.arange(rows.n_rows) + np.repeat(np.cumsum(self.context), self.counts)
            if order is not None:
                places[order] = places.copy()
            self.places, values = places, np.empty((self.offsets[-1], values.shape[1]))
            put_rows(values, places, rows.values)
            self._recall(memory.recent, values)
            if labels is not None:
                codes = np.zeros(len(values), np.int32)
                codes[places] = labels.codes
                labels = Labels(codes, labels.allowed)
        data = Sequences.stacked(values, columns=rows.columns, levels=rows.levels)
        data.offsets = self.offsets
        if parameters.chain.takes_times and rows.time is not None:
            sources = np.full(len(values), -1)
            sources[self.places] = np.arange(rows.n_rows)
            own = np.flatnonzero(sources >= 0)
            data.time = rows.time.gather(sources[own[own.searchsorted(np.arange(len(values)))]])  # lags take the next
        self._imputed: dict[int, np.ndarray] = {}
        self.batch = Batch(data, parameters, labels, n_jobs, context=self.context, entries=self.entries)
        self.pairs: np.ndarray | None = None  # the inputs that lead from each continuing machine's last row to its next
        if self.batch.inputs is not None:
            self._enter(self.batch.inputs, best)

    def _enter(self, inputs: np.ndarray, best: bool) -> None:
        """Complete the first messages with what depends on the first new rows."""
        memory, firsts = self.memory, self.offsets[:-1] + self.context
        if (is_new := memory.seen[self.machines] == 0).any():
            self.entries[is_new] = self.parameters.graph(inputs).entries(firsts[is_new])
        if memory.last_inputs is not None and not is_new.all():
            self.pairs = paired(memory.last_inputs[self.machines[~is_new]], inputs[firsts[~is_new]])
            self.entries[~is_new] = stepped(self.parameters.chain.graph(self.pairs), self.entries[~is_new], best)

    def bind(self, rules: Rules | None = None) -> tuple[Graph, EmissionLikelihood]:
        """What the engine takes, with missing lags imputed as they would be in the whole sequence."""
        graph, likelihood = self.batch.bind(self.parameters, rules)
        if self.memory.history and np.isnan(self.batch.data.values).any():
            for index, part in enumerate(lag_imputers(likelihood)):
                part.data.require_finite()
                known = np.full((part.data.n_rows, 2, part.targets), np.nan)
                if index in self.memory.imputed:
                    self._recall(self.memory.imputed[index], known)
                self._imputed[index] = self._latest(part.imputed(known))
        return graph, likelihood

    def commit(self, exits: np.ndarray) -> None:
        """Move each machine past its rows, to the message that the engine left for it."""
        memory = self.memory
        put_rows(memory.messages, self.machines, exits)
        memory.seen[self.machines] += self.counts
        if memory.last_inputs is not None and self.batch.inputs is not None:
            memory.last_inputs[self.machines] = self.batch.inputs[self.offsets[1:] - 1]
        if memory.history:
            latest = self._latest(self.batch.data.values)
            latest[:, :, list(self.rows.levels)] = np.nan  # codes for text mean nothing to the next chunk
            put_rows(memory.recent, self.machines, latest)
            for index, lags in self._imputed.items():
                if index not in memory.imputed:
                    memory.imputed[index] = np.zeros((len(memory.seen), *lags.shape[1:]))
                put_rows(memory.imputed[index], self.machines, lags)

    def _recall(self, remembered: np.ndarray, out: np.ndarray) -> None:
        """Copy each machine's remembered rows to where they precede its new ones."""
        history = self.memory.history
        if self._is_even:
            by_machine = out.reshape(len(self.machines), history + 1, *out.shape[1:])
            by_machine[:, :-1] = remembered.take(self.machines, axis=0)
            return
        machine, lag = np.nonzero(np.arange(history) >= history - self.context[:, None])
        rows = remembered.reshape(-1, *remembered.shape[2:]).take(self.machines[machine] * history + lag, axis=0)
        put_rows(out, (self.offsets[:-1] + self.context - history)[machine] + lag, rows)

    def _latest(self, per_row: np.ndarray) -> np.ndarray:
        """Each machine's last rows, with NaN before the start of its sequence."""
        if self._is_even:
            return per_row.reshape(len(self.machines), -1, *per_row.shape[1:])[:, 1:].copy()
        wanted = self.offsets[1:, None] + np.arange(-self.memory.history, 0)
        latest = per_row.take(np.maximum(wanted, 0), axis=0)
        latest[wanted < self.offsets[:-1, None]] = np.nan
        return latest


def require_possible(rows: Sequences, scores: np.ndarray) -> None:
    """Refuse the first row that no path explains."""
    if not (possible := scores > -np.inf).all():
        raise ImpossibleError(cannot_produce(rows.locate(int(possible.argmin()))))


def put_rows(table: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    """`table[places] = rows`, with each row as one item, which NumPy copies several times faster."""
    if rows.size:
        item = np.dtype((np.void, rows[0].nbytes))
        table.reshape(-1).view(item)[places] = np.ascontiguousarray(rows).reshape(-1).view(item)


def _grouped(slots: np.ndarray | None, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The machines, the rows of each, and the order that brings those together, unless they are already."""
    if slots is None:
        return np.zeros(1, np.int64), np.array([rows]), None
    counts = np.bincount(slots)
    if counts.max() == 1:
        return slots, np.ones(rows, np.int64), None
    machines = np.flatnonzero(counts)
    return machines, counts[machines], np.argsort(slots, kind="stable")
