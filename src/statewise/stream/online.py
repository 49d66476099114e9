"""Online EM: each call adds its rows' expected statistics to those kept, and takes one M-step."""

import copy
import math
from typing import Any

import numpy as np

from statewise.data import Sequences, as_sequences
from statewise.engine import Labels, Statistics
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.labels import RowLabels
from statewise.learn.problem import build_problem
from statewise.learn.sums import as_expectation, flattened
from statewise.prepare import Continuation
from statewise.priors import Rules
from statewise.priors.prior import as_prior
from statewise.stream import early
from statewise.stream.drift import positive
from statewise.stream.memory import Chunk, Memory, require_possible
from statewise.stream.rows import cut, joined, packed, unpacked
from statewise.stream.sums import Sums, rules_on

_OPEN_ROWS = 32  # a sequence's last rows are judged again when it goes on; by then a row's state is all but settled
_STEP_UNIT = 1_000  # rows; the step size falls as (rows / this)^-step_power, so a step never rests on fewer
_ROUNDING = 1e-12  # of a sum, below which a difference is nothing
_STARTS = "chain.start"


def online_em(
    model: Any, X: Any, y: Any, lengths: Any, continues: bool, half_life: float | None, step_power: float
) -> Any:
    fading = 0.0 if half_life is None else math.log(2) / positive("half_life", half_life)
    if not 0.5 <= positive("step_power", step_power) <= 1:
        raise InputError(f"step_power must be from 0.5 to 1, not {step_power!r}")
    try:
        return _advanced(model, X, y, lengths, continues, fading, step_power)
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # The shapes of sums from a file show only against new rows. If those rows work alone, the sums are at fault.
        bare = copy.copy(model)
        vars(bare).pop("online_", None)
        _advanced(bare, X, y, lengths, False, fading, step_power)
        raise InputError("what the model keeps of its earlier rows does not fit it; fit it afresh") from error


def _advanced(model: Any, X: Any, y: Any, lengths: Any, continues: bool, fading: float, step_power: float) -> Any:
    """The attributes that `model` has after these rows."""
    draft = copy.copy(model)
    with single_threaded_blas():
        sums = _sums_so_far(draft, X, y, lengths)
        raw = as_sequences(X, lengths, symbols=draft.emission_.takes_symbols, columns=draft.columns_)
        if continues and len(raw) > 1:
            raise InputError(f"continues=True takes one sequence, but X has {len(raw):,}")
        if isinstance(y, str) and not isinstance(X, Sequences) and y in getattr(X, "columns", ()):
            y = X[y]
        kept = math.exp(-fading * raw.n_rows) * _kept_by_step_size(sums.rows, sums.rows + raw.n_rows, step_power)
        first, ending = sums.rows == 0, sums.ending if continues else None
        labels = _step(draft, sums, raw, y, ending, kept)

        if (first and raw.n_rows >= early.ENOUGH_ROWS) or fading or not all(step.keeps_rows for step in draft.steps_):
            sums.early = None
        if sums.early is not None:
            sums.early = early.extended(sums.early, raw, labels, draft.states_, continues)
        if sums.early is not None and early.is_due(sums.early):
            sums = _start_afresh(draft, sums.early)
    draft.online_ = dict(vars(sums))
    return draft


def _step(model: Any, sums: Sums, raw: Sequences, y: Any, ending: dict[str, Any] | None, kept: float) -> Labels | None:
    """Update `sums` and the model's parameters from new rows, and return the labels of those."""
    parameters, states = model._parameters()
    data, inputs = _prepared(raw, model.steps_, ending)
    labels = None if y is None else RowLabels(data, y).evidence(states)
    batch = _batch(data, parameters, labels, model.n_jobs)

    prior, rows = as_prior(model.prior), sums.rows + data.n_rows
    rules = Rules(states, prior, model._frozen(), model.bounds, model.stays, rows, batch.shown.columns, sums.anchor)
    rules.survey = sums.survey = _plus(sums.survey, parameters.emission.survey(batch.encoded, rules, model.n_jobs))
    if ending is None:
        sums.settled = _plus(sums.settled, sums.provisional)
    _forget(sums, kept)
    sums.ending = _take_in(sums, batch, parameters, rules, ending) | {"inputs": inputs}
    sums.rows, sums.weight = rows, sums.weight + data.n_rows

    # A trace of what was forgotten stays, so that a state that is long away keeps its place.
    trace = min(1.0, len(states) / max(sums.rows - sums.weight, 1.0))
    total = _plus(_plus(sums.settled, sums.provisional), sums.faded, trace)
    chain, emission = parameters.updated(as_expectation(total), rules)
    model.chain_, model.emission_, model.states_ = chain.checked(), emission.checked(), states
    return labels


def _sums_so_far(model: Any, X: Any, y: Any, lengths: Any) -> Sums:
    """The sums that `model` has. One that has never learned gets its parameters and reading from `X`."""
    if "online_" in vars(model):
        return Sums(**model.online_)
    is_new = "emission_" not in vars(model) and "chain_" not in vars(model)
    if not model.__sklearn_is_fitted__():
        model.fit(X, y, lengths=lengths)
    elif is_new:
        training = model.spec().training(X, y, lengths)
        chain, emission = build_problem(training.request, training.data, training.labels).neutral
        vars(model).update(training.source, chain_=chain, emission_=emission, states_=training.request.states)
    anchor = rules_on(model, model.view().sequences(X, lengths)).anchor
    return Sums(anchor, early={} if is_new else None)


def _start_afresh(model: Any, kept: dict[str, Any]) -> Sums:
    """Fit the model to all of its rows so far, and return their sums."""
    raw, y = early.as_training(kept)
    model.fit(raw, y)
    sums = Sums(rules_on(model, model.view().sequences(raw)).anchor)
    _step(model, sums, raw, y, None, 1.0)
    sums.early = kept | {"fitted": raw.n_rows} if raw.n_rows < early.ENOUGH_ROWS else None
    return sums


def _prepared(raw: Sequences, steps: list[Any], ending: dict[str, Any] | None) -> tuple[Sequences, np.ndarray]:
    """The rows after the model's steps, and the last input rows, which the steps need in order to go on."""
    data, inputs = raw, raw[-1]
    if ending is None:
        for step in steps:
            data = step.transform(data)
    elif steps:
        raw.require_numbers()
        preparing = Continuation(steps)
        preparing.advance(ending["inputs"])
        data = raw.with_values(preparing.advance(raw.values), steps[-1].columns_out_)
        inputs = np.concatenate([ending["inputs"], inputs])
    return data, inputs[max(len(inputs) - sum(step.memory for step in steps), 0) :].copy()


def _batch(data: Sequences, parameters: Parameters, labels: Labels | None, n_jobs: int | None) -> Batch:
    try:
        return Batch(data, parameters, labels, n_jobs)
    except InputError as error:
        if "symbol" in str(error) and "not among" in str(error):
            advice = "the first rows fix the alphabet, so list all of it beforehand with Categorical(symbols=...)"
            raise InputError(f"{error}: {advice}") from None
        raise


def _take_in(
    sums: Sums, batch: Batch, parameters: Parameters, rules: Rules, ending: dict[str, Any] | None
) -> dict[str, Any]:
    """Add the batch's statistics and return its ending, whose own are kept apart so that the next call can replace them."""
    rows, labels = cut(batch.data, int(batch.data.offsets[-2])), batch.labels
    if labels is None:
        labels = Labels(np.zeros(batch.rows, np.int32), np.ones((1, len(rules.states)), bool))
    labels = labels.take(slice(-rows.n_rows, None))

    def chunk(begin: int, end: int | None = None) -> Chunk:
        assert labels is not None
        known = None if labels.allowed.all() else labels.take(slice(begin, end))
        return Chunk(memory, parameters, cut(rows, begin, end), None, known, batch.n_jobs)

    def statistics(part: Chunk) -> Statistics:
        graph, evidence = part.bind(rules)
        expected = part.batch.inference.e_step(graph, evidence)
        if not expected.scores[0] > -np.inf:
            scores = part.batch.inference.filter(graph, evidence, probabilities=False)[1][part.places]
            require_possible(batch.data, scores[-batch.rows :])
            raise InputError("the model's present parameters cannot produce the rows that X continues")
        found = flattened(expected)
        return found | {_STARTS: found[_STARTS] * (memory.seen[0] == 0)}

    if ending is None:
        memory, whole = Memory.blank(parameters), flattened(batch.e_step(parameters, rules))
    else:
        memory, rows, earlier = (
            Memory(**copy.deepcopy(ending["memory"])),
            joined(unpacked(ending), rows),
            ending["allowed"],
        )
        memory.require_fit(parameters)
        codes = np.concatenate([np.arange(len(earlier)), labels.codes + len(earlier)]).astype(np.int32)
        labels = Labels(codes, np.concatenate([earlier, labels.allowed]))
        whole = statistics(chunk(0))
    if closed := max(rows.n_rows - _OPEN_ROWS, 0):
        head = chunk(0, closed)
        head.batch.inference.score(*head.bind())
        head.commit(head.batch.inference.exits)
    sums.provisional = statistics(chunk(closed))
    settled = _plus(whole, sums.provisional, -1.0)
    for name, value in whole.items():
        settled[name] = np.where(np.abs(settled[name]) > _ROUNDING * np.abs(value), settled[name], 0.0)
    sums.settled = _plus(sums.settled, settled)
    allowed = labels.allowed[labels.codes[closed:]]
    return packed(cut(rows, closed)) | {"allowed": allowed, "memory": dict(vars(memory))}


def _kept_by_step_size(before: int, after: int, power: float) -> float:
    """The share of their weight that earlier rows keep. It does not depend on how the rows are divided into calls."""
    if power == 1:
        return 1.0
    begin, end = max(before / _STEP_UNIT, 1.0), max(after / _STEP_UNIT, 1.0)
    return float(end / begin * math.exp((begin ** (1 - power) - end ** (1 - power)) / (1 - power)))


def _forget(sums: Sums, kept: float) -> None:
    if kept < 1:
        sums.faded = _plus(sums.faded, sums.settled, 1 - kept)
        sums.settled, sums.weight = _plus({}, sums.settled, kept), kept * sums.weight


def _plus(total: Statistics, more: Statistics, factor: float = 1.0) -> Statistics:
    """`total` and `factor` times `more`, in new arrays."""
    return total | {name: np.asarray(total.get(name, 0.0) + factor * value) for name, value in more.items()}
