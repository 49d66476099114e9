"""Online EM: each call adds its rows' expected statistics to those kept, and takes one M-step."""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from statewise.chain.times import times_in
from statewise.data import Data, Sequences, as_sequences
from statewise.data import Labels as GivenLabels
from statewise.emissions import UnknownSymbolError
from statewise.engine import Expectation, Labels, Statistics
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters, as_expectation, flattened
from statewise.learn.labels import RowLabels
from statewise.learn.problem import build_problem
from statewise.prepare import Continuation, Step, apply_steps
from statewise.priors import Rules
from statewise.priors.prior import as_prior
from statewise.storage import Stored
from statewise.stream.drift import positive
from statewise.stream.memory import Chunk, Memory, require_possible
from statewise.stream.rows import SavedRows, cut, joined
from statewise.validation import Lengths

if TYPE_CHECKING:
    from statewise.hmm import HMM

_TAIL_ROWS = 32  # a sequence's last rows are smoothed again when it goes on; earlier rows would hardly change
_WARM_START_ROWS = 2_000  # enough for a search to tell a handful of states apart, and a small part of a model's file
_STEP_UNIT = 1_000  # rows; the step size falls as (rows / this)^-step_power, so a step never rests on fewer
_ROUNDING = 1e-12  # relative to a sum, below which a difference is zero
_STARTS = "chain.start"


@dataclass(frozen=True, eq=False)
class Tail(Stored, tag="OnlineTail"):
    """The end of the last sequence, kept so that the next call can continue it."""

    rows: SavedRows  # prepared
    allowed: np.ndarray  # (rows, states): what their labels allow
    memory: Memory  # the filter's state before those rows
    raw: np.ndarray  # the last rows before preparing, which the steps look back at


@dataclass(frozen=True, eq=False)
class WarmStart(Stored, tag="WarmStart"):
    """All rows so far, while they are few. They are fitted afresh, since online EM never recovers from a bad start."""

    rows: SavedRows | None = None
    lengths: list[int] = field(default_factory=list)
    labels: list[frozenset[Any] | None] = field(default_factory=list)  # the states that each row allows
    fitted: int = 0  # how many rows the last fit had

    def extended(self, rows: Sequences, labels: Labels | None, states: list[Any], continues: bool) -> Self | None:
        """With these rows too. None once labels refer to states that were found without any: a refit could swap them."""
        if labels is not None and self.labels and not any(self.labels):
            return None
        named: list[frozenset[Any] | None] = [None] * rows.n_rows
        if labels is not None:
            sets = [
                None if kind.all() else frozenset(states[k] for k in np.flatnonzero(kind)) for kind in labels.allowed
            ]
            named = [sets[code] for code in labels.codes.tolist()]
        lengths = [*self.lengths, *rows.lengths.tolist()]
        if continues and self.labels:
            lengths[-2:] = [sum(lengths[-2:])]
        kept = SavedRows.of(rows if self.rows is None else joined(self.rows.sequences(), rows))
        return type(self)(kept, lengths, self.labels + named, self.fitted or rows.n_rows)

    @property
    def is_due(self) -> bool:
        """Whether to fit again. Waiting for twice the rows keeps all the fits together about as cheap as two."""
        return len(self.labels) >= min(2 * self.fitted, _WARM_START_ROWS)


@dataclass(eq=False)
class OnlineState(Stored, tag="OnlineState"):
    """What a model keeps of the rows that it has seen, as `online_`. Statistics are in the form that `flattened` makes."""

    anchor: Statistics  # this and the next are as in `Rules`
    survey: Statistics = field(default_factory=dict)
    rows: int = 0
    weight: float = 0.0  # the rows that are not forgotten
    settled: Statistics = field(default_factory=dict)
    faded: Statistics = field(default_factory=dict)  # what forgetting has taken from `settled`
    provisional: Statistics = field(default_factory=dict)  # of the `tail`, which later rows may revise
    tail: Tail | None = None
    warm_start: WarmStart | None = None

    @classmethod
    def after_fit(cls, rules: Rules, expected: Expectation) -> Self:
        """The state that carries on from a batch fit's last E-step."""
        return cls(rules.anchor, rules.survey, rules.rows, float(rules.rows), flattened(expected))


def online_em(
    model: "HMM",
    X: Data,
    y: GivenLabels | None,
    lengths: Lengths,
    continues: bool,
    half_life: float | None,
    step_power: float,
) -> "HMM":
    """A copy of `model` that has learned from more rows. `HMM.partial_fit` describes the arguments."""
    decay = 0.0 if half_life is None else math.log(2) / positive("half_life", half_life)
    if not 0.5 <= positive("step_power", step_power) <= 1:
        raise InputError(f"step_power must be from 0.5 to 1, not {step_power!r}")

    def learned(state: OnlineState | None, continues: bool) -> "HMM":
        draft = copy.copy(model)
        state = _first_state(draft, X, y, lengths) if state is None else copy.copy(state)
        view = draft.view()
        raw = as_sequences(X, lengths, symbols=view.emission.takes_symbols, columns=view.columns)
        raw = raw.as_recorded() if view.chain.takes_times else raw
        if (clock := view.chain.time_column) and raw.time is None and clock not in (raw.columns or ()):
            raw, raw.time = copy.copy(raw), times_in(raw.extra, clock)
        if continues and len(raw) > 1:
            raise InputError(f"continues=True takes one sequence, but X has {len(raw):,}")
        is_column = isinstance(y, str) and not isinstance(X, Sequences) and y in getattr(X, "columns", ())
        given = cast(Any, X)[y] if is_column else y
        kept = math.exp(-decay * raw.n_rows) * _kept_by_step_size(state.rows, state.rows + raw.n_rows, step_power)
        is_large_start = state.rows == 0 and raw.n_rows >= _WARM_START_ROWS
        labels = _step(draft, state, raw, given, state.tail if continues else None, kept)

        if is_large_start or decay or not all(step.keeps_rows for step in view.steps):
            state.warm_start = None
        if state.warm_start is not None:
            state.warm_start = state.warm_start.extended(raw, labels, view.states, continues)
        if state.warm_start is not None and state.warm_start.is_due:
            state = _refit(draft, state.warm_start)
        draft.online_ = state
        return draft

    with single_threaded_blas():
        try:
            return learned(getattr(model, "online_", None), continues)
        except InputError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # Misshapen statistics from a file show only against new rows. If the rows work alone, the file is at fault.
            learned(None, False)
            raise InputError("what the model keeps of its earlier rows does not fit it; fit it afresh") from error


def _step(
    model: "HMM", state: OnlineState, raw: Sequences, y: GivenLabels | None, tail: Tail | None, kept: float
) -> Labels | None:
    """Update `state` and the model's parameters from new rows, and return the labels of those rows."""
    view = model.view()
    data, last_raw = _prepared(raw, view.steps, tail)
    labels = None if y is None else RowLabels(data, y).for_states(view.states)
    try:
        batch = Batch(data, view.parameters, labels, view.n_jobs)
    except UnknownSymbolError as error:
        advice = "the first rows fix the alphabet, so list all of it beforehand with Categorical(symbols=...)"
        raise InputError(f"{error}: {advice}") from None

    prior, rows = as_prior(view.prior), state.rows + data.n_rows
    settings = prior, view.frozen, view.bounds, view.stays
    rules = Rules(view.states, *settings, rows, batch.shown.columns, state.anchor, shared=view.shared)
    rules.survey = state.survey = plus(state.survey, view.emission.survey(batch.encoded, rules, view.n_jobs))
    if tail is None:
        state.settled = plus(state.settled, state.provisional)
    if kept < 1:
        state.faded = plus(state.faded, state.settled, 1 - kept)
        state.settled, state.weight = plus({}, state.settled, kept), kept * state.weight
    state.tail = Tail(*_add_statistics(state, batch, view.parameters, rules, tail), last_raw)
    state.rows, state.weight = rows, state.weight + data.n_rows

    # About one row a state of what was forgotten stays, so that a state that is long absent keeps its parameters.
    remnant = min(1.0, len(view.states) / max(state.rows - state.weight, 1.0))
    total = plus(plus(state.settled, state.provisional), state.faded, remnant)
    chain, emission = view.parameters.updated(as_expectation(total), rules)
    model.chain_, model.emission_, model.states_ = chain.checked(), emission.checked(), view.states
    return labels


def _first_state(model: "HMM", X: Data, y: GivenLabels | None, lengths: Lengths) -> OnlineState:
    """Empty statistics. A model that has never learned also gets its parameters, and how to read data, from `X`."""
    is_new = True
    if not model.__sklearn_is_fitted__():
        model.fit(X, y, lengths=lengths)
    elif is_new := not model.holds_parameters:
        training = model.spec().training(X, y, lengths)
        chain, emission = build_problem(training.config, training.data, training.labels).neutral
        model.reset(training.source)
        model.chain_, model.emission_, model.states_ = chain, emission, training.config.states
    return OnlineState(_anchor(model, X, lengths), warm_start=WarmStart() if is_new else None)


def _refit(model: "HMM", kept: WarmStart) -> OnlineState:
    """Fit the model to all of its rows so far, and return their statistics."""
    assert kept.rows is not None
    raw, y = kept.rows.sequences(kept.lengths), np.fromiter(kept.labels, object) if any(kept.labels) else None
    state = OnlineState(_anchor(model.fit(raw, y), raw, None))
    _step(model, state, raw, y, None, 1.0)
    state.warm_start = replace(kept, fitted=raw.n_rows) if raw.n_rows < _WARM_START_ROWS else None
    return state


def _anchor(model: "HMM", X: Data, lengths: Lengths) -> Statistics:
    """The `Rules.anchor` that a fit to these rows would have, for a model that has its parameters."""
    view = model.view()
    data, spec = (
        view.sequences(X, lengths),
        replace(model.spec(), prepare=None, emission=view.emission, states=view.states),
    )
    return build_problem(spec.training(data).config, data, None).rules.anchor


def _prepared(raw: Sequences, steps: list[Step], tail: Tail | None) -> tuple[Sequences, np.ndarray]:
    """The rows after the model's steps, and the last raw rows, which the steps need in order to go on."""
    data, last = raw, raw[-1]
    if tail is None:
        data = apply_steps(steps, raw)
    elif steps:
        raw.require_numbers()
        preparing = Continuation(steps)
        preparing.advance(tail.raw)
        data = raw.with_values(preparing.advance(raw.values), steps[-1].columns_out_)
        last = np.concatenate([tail.raw, last])
    return data, last[max(len(last) - sum(step.memory for step in steps), 0) :].copy()


def _add_statistics(
    state: OnlineState, batch: Batch, parameters: Parameters, rules: Rules, tail: Tail | None
) -> tuple[SavedRows, np.ndarray, Memory]:
    """Add the batch's statistics to `state`, and return the new tail. Its own statistics stay apart, as provisional."""
    rows, labels = cut(batch.data, int(batch.data.offsets[-2])), batch.labels
    if labels is None:
        labels = Labels(np.zeros(batch.rows, np.int32), np.ones((1, len(rules.states)), bool))
    labels = labels.take(slice(-rows.n_rows, None))

    def chunk(begin: int, end: int | None = None) -> Chunk:
        assert labels is not None
        known = None if labels.allowed.all() else labels.take(slice(begin, end))
        return Chunk(memory, parameters, cut(rows, begin, end), None, known, batch.n_jobs)

    def statistics(part: Chunk) -> Statistics:
        graph, likelihood = part.bind(rules)
        expected = part.batch.inference.e_step(graph, likelihood)
        if not expected.scores[0] > -np.inf:
            scores = part.batch.inference.filter(graph, likelihood, probabilities=False)[1][part.places]
            require_possible(batch.data, scores[-batch.rows :])
            raise InputError("the model's present parameters cannot produce the rows that X continues")
        found = flattened(expected)
        return found | {name: found[name] * (memory.seen[0] == 0) for name in found if name.startswith(_STARTS)}

    if tail is None:
        memory, whole = Memory.blank(parameters), flattened(batch.e_step(parameters, rules))
    else:
        memory, rows, earlier = copy.deepcopy(tail.memory), joined(tail.rows.sequences(), rows), tail.allowed
        memory.require_fit(parameters)
        codes = np.concatenate([np.arange(len(earlier)), labels.codes + len(earlier)]).astype(np.int32)
        labels = Labels(codes, np.concatenate([earlier, labels.allowed]))
        whole = statistics(chunk(0))
    if closed := max(rows.n_rows - _TAIL_ROWS, 0):
        head = chunk(0, closed)
        head.batch.inference.score(*head.bind())
        head.commit(head.batch.inference.exits)
    state.provisional = statistics(chunk(closed))
    settled = plus(whole, state.provisional, -1.0)
    for name, value in whole.items():
        settled[name] = np.where(np.abs(settled[name]) > _ROUNDING * np.abs(value), settled[name], 0.0)
    state.settled = plus(state.settled, settled)
    return SavedRows.of(cut(rows, closed)), labels.allowed[labels.codes[closed:]], memory


def _kept_by_step_size(before: int, after: int, power: float) -> float:
    """The share of their weight that earlier rows keep. It does not depend on how the rows are divided into calls."""
    if power == 1:
        return 1.0
    begin, end = max(before / _STEP_UNIT, 1.0), max(after / _STEP_UNIT, 1.0)
    return float(end / begin * math.exp((begin ** (1 - power) - end ** (1 - power)) / (1 - power)))


def plus(total: Statistics, more: Statistics, factor: float = 1.0) -> Statistics:
    """`total` and `factor` times `more`, in new arrays."""
    return total | {name: np.asarray(total.get(name, 0.0) + factor * value) for name, value in more.items()}
