"""`select`: a table of candidates, and the best of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

from statewise.emissions import Autoregressive, Gaussian
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.learn.candidates import CRITERIA, Candidate, CandidateFits, lags_to_try
from statewise.learn.problem import Progress
from statewise.limits import check_limit
from statewise.validation import generator, require_choice, whole_number

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Selection:
    """The `best` model, fitted to all the data, and a `table` of the candidates, best first.

    `rows` is how many rows the candidates were compared on, and `notes` says in words what to make of the table.
    """

    best: HMM
    table: pl.DataFrame
    rows: int
    notes: list[str]

    def __repr__(self) -> str:
        return "\n".join([str(self.table), *self.notes])


def select(
    X: Any,
    states: Any = range(1, 9),
    lags: Any = None,
    criterion: str = "bic",
    *,
    covariance: Any = None,
    emission: Any = None,
    lengths: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Selection:
    """Fit every combination of `states`, `lags` and `covariance` (one value or several of each), and pick the best.

    Args:
        lags: by default from 0, a plain Gaussian HMM, up to what one autoregression of all the data suggests.
        criterion: "bic", "aic", "icl", or "held-out" for the log-likelihood of rows that the fit has not seen.
        emission: another kind of emission to choose the states for; by default Gaussian or autoregressive.
        options: further arguments of `HMM`.
    """
    import polars as pl

    require_choice("criterion", criterion, CRITERIA)
    model = HMM(None, emission, **options)
    training, rng = model.spec().training(X, None, lengths, progress), generator(model.random_state)
    if training.request.states:
        raise InputError("select chooses the number of states, so it takes no parameters that fix it")
    is_autoregressive = emission is None and not training.request.emission.takes_symbols
    if is_autoregressive:
        training = replace(training, request=replace(training.request, emission=Autoregressive()))
    with single_threaded_blas():
        fits = CandidateFits(training, rng)
        candidates = _candidates(fits, states, {"lags": lags, "covariance": covariance})
        fits.skip = max(fits.emission_of(each).history for each in candidates)
        for done, candidate in enumerate(candidates):
            fits.cost(candidate, criterion)
            if progress is not None:
                progress("comparing models", done + 1, len(candidates))
        ranked = sorted(candidates, key=lambda each: fits.cost(each, criterion))
        notes, winner = _compare_with_plain(fits, ranked), ranked[0]
        chosen = fits.emission_of(winner)
        if is_autoregressive and not chosen.history:
            chosen = Gaussian(chosen.get_params()["covariance"])
        model.set_params(states=winner.states, emission=chosen).set_fitted(
            training.source,
            *fits.refit_best(winner, chosen),
        )
    if candidates[0].states < winner.states == candidates[-1].states:
        notes.append(f"The best candidate has the most states that were tried, {winner.states}: more may fit better.")
    fitted = [(each, fits.fitted[each]) for each in ranked]
    rows = [
        {"states": each.states, **dict(each.settings), **fit.figures, "sound": fit.is_sound} for each, fit in fitted
    ]
    table = pl.DataFrame(rows, infer_schema_length=None)
    return Selection(model, table, fits.data.n_rows, notes)


def _listed(name: str, values: Any) -> list[Any]:
    found = list(dict.fromkeys(values)) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not found:
        raise InputError(f"{name} is empty: give at least one value to try")
    return found


def _candidates(fits: CandidateFits, states: Any, asked: dict[str, Any]) -> list[Candidate]:
    emission = fits.training.request.emission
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
    if len(best) < 2 or fits.data.n_rows < 16 * (fits.skip + 1):
        return []
    try:
        plain, lagged = fits.cross_validate(best[False]), fits.cross_validate(best[True])
    except InputError:  # a part of the data cannot be fitted alone, which must not cost the choice itself
        return []
    return [f"On held-out rows, the best plain HMM scores {plain:.3f} nats a row and the best AR-HMM {lagged:.3f}."]
