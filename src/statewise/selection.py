"""`select`: model selection over a grid of candidates, with a table of their criteria."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import polars as pl
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from statewise.chain import Chain, Durations
from statewise.data import Data
from statewise.emissions import Autoregressive, Emission, Gaussian
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.learn.candidates import CRITERIA, Candidate, CandidateFits, lags_to_try
from statewise.learn.order import renumbered
from statewise.learn.problem import Progress
from statewise.limits import check_limit
from statewise.model import Stays
from statewise.prepare import Step
from statewise.priors import Bounds, Prior
from statewise.validation import Lengths, Seed, generator, require_choice, whole_number

_ROWS_PER_LAG = 16  # fewer leave too little in each fold to compare models on held-out rows


@dataclass(frozen=True)
class Selection:
    """The result of `select`.

    Attributes
    ----------
    best : HMM
        The best candidate, fitted to all the data.
    table : polars.DataFrame
        A row for each candidate, best first: its settings, ``parameters``, ``log_likelihood``, ``bic``, ``aic``,
        ``icl``, ``held_out`` where it was computed, and ``sound``, which is false if a state is empty or collapsed.
    rows : int
        How many rows the candidates were compared on.
    notes : list of str
        What to keep in mind when reading the table.
    criterion : str
        What ranked the table.

    Examples
    --------
    >>> x = np.repeat([0, 6], 50) + np.random.default_rng(0).standard_normal(100)
    >>> sw.select(x, states=[1, 2], lags=0).notes
    ['The best candidate has the most states that were tried, 2: more may fit better.']
    """

    best: HMM
    table: pl.DataFrame
    rows: int
    notes: list[str]
    criterion: str = "bic"

    def __repr__(self) -> str:
        return "\n".join([str(self.table), *self.notes])


def select(
    X: Data,
    states: int | Iterable[int] = range(1, 9),
    lags: int | Iterable[int] | None = None,
    criterion: str = "bic",
    *,
    covariance: str | Iterable[str] | None = None,
    emission: Emission | None = None,
    lengths: Lengths = None,
    progress: Progress | None = None,
    start: str | None = None,
    topology: str = "ergodic",
    durations: str | Durations | None = None,
    order: int = 1,
    substates: int = 1,
    inputs: str | int | Sequence[str] | Sequence[int] | Mapping[Any, ArrayLike] | None = None,
    input_timing: str = "out",
    start_inputs: str | int | Sequence[str] | Sequence[int] | Mapping[Any, ArrayLike] | None = None,
    chain: Chain | None = None,
    stays: Stays = None,
    prior: Prior | str | None = "weak",
    bounds: Bounds | None = None,
    frozen: str | Collection[str] | None = (),
    shared: str | Collection[str] | None = (),
    prepare: Step | str | Sequence[Step | str] | None = None,
    init: str | Sequence[str] = "auto",
    n_init: int | str = "auto",
    max_iter: int = 500,
    tol: float | str = "auto",
    patience: int = 2,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Selection:
    """Fit every combination of `states`, `lags` and `covariance`, and pick the best by a criterion.

    Parameters
    ----------
    X : array of shape (rows, columns), data frame, or list of them
        The sequences, in any form that `HMM.fit` takes in memory.
    states : int or iterable of int
        The numbers of states to try.
    lags : int or iterable of int, optional
        The autoregressive orders to try, where 0 is a plain Gaussian HMM. By default they run from 0 to the order that
        one autoregression of all the data suggests.
    criterion : {"bic", "aic", "icl", "held-out"}
        What ranks the candidates. "held-out" is the log-likelihood in four-fold cross-validation.
    covariance : str or iterable of str, optional
        The forms of covariance to try, such as "diag" and "full".
    emission : Emission, optional
        Another kind of emission to choose the states for.
    lengths : array of shape (sequences,), optional
        The rows in each sequence, if `X` holds several stacked.
    progress : callable, optional
        Called with a stage's name, its steps done, and the most that it may take.

    Returns
    -------
    Selection
        The best model, fitted to all the data, and the table of candidates.

    Other Parameters
    ----------------
    start, topology, durations, order, substates, inputs, input_timing, start_inputs, chain
        The chain of every candidate, as for `HMM`. None of them may fix the number of states.
    stays, prior, bounds, frozen, shared, prepare
        As for `HMM`.
    init, n_init, max_iter, tol, patience, random_state, n_jobs
        The search and the stopping rule, as for `HMM`.

    Examples
    --------
    >>> x = np.repeat([0, 6, 0, 6], 50) + np.random.default_rng(0).standard_normal(200)
    >>> found = sw.select(x, states=[1, 2, 3], lags=0)
    >>> found.table["states"].to_list(), found.best.states_
    ([2, 3, 1], [0, 1])
    """
    arguments = {name: value for name, value in locals().items() if name in HMM().get_params()}
    require_choice("criterion", criterion, CRITERIA)
    model = HMM(**arguments).set_params(states=None)
    training, rng = model.spec().training(X, None, lengths, progress), generator(random_state)
    if training.config.states:
        raise InputError("select chooses the number of states, so it takes no parameters that fix it")
    if is_autoregressive := emission is None and not training.config.emission.takes_symbols:
        training = replace(training, config=replace(training.config, emission=Autoregressive()))
    with single_threaded_blas():
        fits = CandidateFits(training, rng)
        candidates = _candidates(fits, states, {"lags": lags, "covariance": covariance})
        is_filled = fits.compare_after(max(fits.emission_of(each).history for each in candidates))
        for done, candidate in enumerate(candidates):
            fits.cost(candidate, criterion)
            if progress is not None:
                progress("comparing models", done + 1, len(candidates))
        ranked = sorted(candidates, key=lambda each: fits.cost(each, criterion))
        fits.require_fitted(ranked[0])
        ranked = [each for each in ranked if each not in fits.failed]
        notes, best, chosen = _compare_with_plain(fits, ranked), ranked[0], fits.emission_of(ranked[0])
        if is_autoregressive and not chosen.history:
            chosen = Gaussian(chosen.get_params()["covariance"])
        model.set_params(states=best.states, emission=chosen)
        model.set_fitted(training.source, *renumbered(*fits.refit_best(best, chosen)))
    if candidates[0].states < best.states == candidates[-1].states:
        notes.append(f"The best candidate has the most states that were tried, {best.states}: more may fit better.")
    if is_filled:
        notes.append("So many cells are missing that the candidates were compared with random draws in their place.")
    for each, error in fits.failed.items():
        settings = ", ".join(f"{name}={value}" for name, value in [("states", each.states), *each.settings])
        notes.append(f"The candidate with {settings} could not be fitted, and is left out: {error}.")
    rows = [{"states": each.states, **dict(each.settings), **fits.fitted[each].with_icl()} for each in ranked]
    sound = pl.Series("sound", [fits.fitted[each].is_sound for each in ranked])
    table = pl.DataFrame(rows, infer_schema_length=None).with_columns(sound)
    return Selection(model, table, int(fits.data.part_lengths.sum()), notes, criterion)


def _listed(name: str, values: object) -> list[Any]:
    found = list(dict.fromkeys(values)) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not found:
        raise InputError(f"{name} is empty: give at least one value to try")
    return found


def _candidates(fits: CandidateFits, states: int | Iterable[int], asked: dict[str, object]) -> list[Candidate]:
    emission = fits.training.config.emission
    counts = sorted(whole_number("each of states", count, 1) for count in _listed("states", states))
    check_limit("states", counts[-1])
    settings = {name: _listed(name, values) for name, values in asked.items() if values is not None}
    for name in settings.keys() - vars(emission).keys():
        raise InputError(f"{type(emission).__name__} has no {name} to choose")
    if "lags" in settings:
        settings["lags"] = sorted(whole_number("each of lags", lags, 0) for lags in settings["lags"])
    for name in set(emission.open_choices) - settings.keys():
        settings[name] = list(lags_to_try(fits.data) if name == "lags" else range(1, 4))
    grid = list(product(*([(name, value) for value in settings[name]] for name in sorted(settings, reverse=True))))
    return [Candidate(count, choices) for count in counts for choices in grid]


def _compare_with_plain(fits: CandidateFits, ranked: list[Candidate]) -> list[str]:
    """How the best model with lags and the best without do on held-out rows."""
    best = {bool(fits.emission_of(each).history): each for each in reversed(ranked)}
    if len(best) < 2 or fits.data.n_rows < _ROWS_PER_LAG * (fits.skip + 1):
        return []
    try:
        plain, lagged = fits.cross_validate(best[False]), fits.cross_validate(best[True])
    except (
        InputError,
        LinAlgError,
    ):  # a part of the data cannot be fitted alone, which must not cost the choice itself
        return []
    return [f"On held-out rows, the best plain HMM scores {plain:.3f} nats a row and the best AR-HMM {lagged:.3f}."]
