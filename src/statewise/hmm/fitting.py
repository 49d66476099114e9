"""From a model's arguments and training data to a request for the learning layer, and from its outcome back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from statewise.analysis.residuals import has_residuals
from statewise.analysis.summary_checks import check_against, trending_columns
from statewise.data import Sequences, as_sequences
from statewise.emissions import Categorical, Gaussian
from statewise.engine import Labels
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.hmm.base import ModelBase
from statewise.learn.batch import Batch
from statewise.learn.checkpoints import Checkpoint, CheckpointWriter, fingerprint
from statewise.learn.em import CAPPED, Stopping
from statewise.learn.labels import RowLabels, state_names
from statewise.learn.problem import FitConfig, Problem, Progress, build_problem
from statewise.learn.search import Outcome
from statewise.learn.sums import flattened
from statewise.priors.prior import as_prior
from statewise.storage import dumps
from statewise.validation import generator, is_automatic, whole_number

_FEW_STATES = 20  # so few may outnumber the rows, as at the start of online EM: the search still ends at once
_USUAL_TOL = 1e-6  # nats a row


@dataclass(frozen=True)
class Training:
    """Prepared training data, and what is asked of it. An empty `request.states` is left to be chosen."""

    request: FitConfig
    data: Sequences
    labels: Labels | None
    source: dict[str, Any]  # the fitted attributes that say how data is read and prepared
    posing: Callable[[FitConfig], Problem] | None = None  # poses on all the data, if `data` is only a sample of it
    marks: Callable[[], list[Any]] = list  # bytes and arrays that tell the rest of that data from any other
    keeper: CheckpointWriter | None = None

    def posed(self, request: FitConfig) -> Problem:
        """The problem on all the data."""
        problem = build_problem(request, self.data, self.labels) if self.posing is None else self.posing(request)
        return replace(problem, keeper=self.keeper)


def checkpointed(model: Any, training: Training, path: Any) -> tuple[Training, np.random.Generator]:
    """The training with a checkpoint, which is begun or taken up, and the random numbers that its search must use."""
    data, labels, settings = training.data, training.labels, model.get_params(deep=False) | {"n_jobs": None}
    words = dumps([data.columns, data.levels, labels and training.request.states])
    marked = [] if labels is None else [labels.codes, labels.allowed]
    rng, given = generator(model.random_state), model.random_state
    fresh = Checkpoint(
        fingerprint([data.values, data.offsets, words, *marked, *training.marks()]),
        fingerprint([dumps(settings)]),
        int(given) if isinstance(given, Integral) else int(rng.integers(2**63)),
    )
    keeper = CheckpointWriter(path, fresh)
    return replace(training, keeper=keeper), generator(keeper.checkpoint.seed)


def training_for(model: Any, X: Any, y: Any, lengths: Any, progress: Progress | None = None) -> Training:
    """Check a model's arguments against data, without changing the model."""
    emission = None if model.emission is None else model._checked_emission()
    data = as_sequences(X, lengths, symbols=emission is not None and emission.takes_symbols)
    if isinstance(y, str) and y in (data.columns or ()) and not isinstance(X, Sequences):  # labels are no sensor
        data = Sequences(X, lengths=lengths, ignore=y)
    source: dict[str, Any] = {"columns_": data.columns, "n_features_in_": data.n_columns, "steps_": []}
    if model.prepare is not None:
        from statewise.prepare import fit_steps

        source["steps_"], data = fit_steps(model.prepare, data)
    emission = emission or (Categorical() if holds_words(data) else Gaussian())

    row_labels = None if y is None else RowLabels(data, y)
    states = model._declared_states(emission)
    named = model.states is not None and not isinstance(model.states, Real)
    if row_labels is not None and (found := row_labels.names()):
        are_other_names = isinstance(found[0], bool) or not set(found) <= set(states or ())
        if states is None or (not named and are_other_names and len(found) == len(states)):
            row_labels.require_plain_names()
            states, named = state_names(found), True
    if states and len(states) > max(data.n_rows, _FEW_STATES) and row_labels is None and not emission.given():
        raise InputError(f"{len(states):,} is more states than the data has rows ({data.n_rows:,})")
    labels = None if row_labels is None or states is None else row_labels.evidence(states)
    request = FitConfig(
        states or [],
        named,
        model._chain_arguments(),
        emission,
        as_prior(model.prior),
        model._frozen(),
        _stopping(model),
        model.bounds,
        model.stays,
        model.init,
        model.n_init,
        model.n_jobs,
        progress=progress,
    )
    return Training(request, data, labels, source)


def holds_words(data: Sequences) -> bool:
    """Whether the data is one column of words. A word among numbers is a mistake, which Gaussian states refuse."""
    words = data.levels.get(0, ()) if data.n_columns == 1 else ()
    return len(words) > 0 and not any(str(word).strip().lstrip("+-.")[:1].isdigit() for word in words)


def _stopping(model: Any) -> Stopping:
    steps, patience = whole_number("max_iter", model.max_iter, 0), whole_number("patience", model.patience, 1)
    if is_automatic(model.tol):
        return Stopping(steps, _USUAL_TOL, patience, loosens=True)
    if not isinstance(model.tol, Real) or not float(model.tol) >= 0:
        raise InputError(f"tol must be 'auto' or a number of at least 0, not {model.tol!r}")
    return Stopping(steps, float(model.tol), patience)


def _checks(problem: Problem, outcome: Outcome) -> dict[str, Any]:
    """What a summary needs of the training data, from the rows that the search ran on, if there was one."""
    parameters, shown = outcome.run.parameters, problem.batch.shown
    facts: dict[str, Any] = {"columns": shown.columns and list(shown.columns)}
    if outcome.sample is None or problem.batch.inputs is not None:
        return facts
    if has_residuals(parameters.emission) and parameters.chain.graph().may_forget:
        facts["trending"] = trending_columns(shown)
    with single_threaded_blas():
        return facts | check_against(Batch(outcome.sample.data, parameters, None, problem.request.n_jobs), parameters)


def set_fitted(model: ModelBase, source: dict[str, Any], problem: Problem, outcome: Outcome) -> None:
    """Replace all of a model's fitted attributes at once."""
    run = outcome.run
    fitted = {
        **source,
        "chain_": run.parameters.chain.checked(),
        "emission_": run.parameters.emission.checked(),
        "states_": problem.request.states,
        "history_": run.history,
        "n_iter_": len(run.history),
        "converged_": run.reason != CAPPED,
        "stop_reason_": run.reason,
        "facts_": outcome.facts | _checks(problem, outcome),
    }
    if run.expected is not None:
        rules = problem.rules
        fitted["online_"] = {"anchor": rules.anchor, "survey": rules.survey, "rows": rules.rows}
        fitted["online_"] |= {"weight": float(rules.rows), "settled": flattened(run.expected)}
    model.__dict__ = {name: value for name, value in vars(model).items() if not name.endswith("_")} | fitted
