"""A model for each fault, and the search for the states, lags and shrinkage that tell faults apart."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from statewise.classify import Classifier
from statewise.classify.scoring import conditioned_rows, scored_rows
from statewise.classify.training import fitted
from statewise.data import Sequences
from statewise.emissions import Autoregressive
from statewise.emissions.student import StudentT
from statewise.errors import InputError
from statewise.health.diagnosis.recordings import FOLDS, VIBRATION_BLOCK, Excerpts, cut, joined, moments, without_gain
from statewise.hmm import HMM
from statewise.names import quoted
from statewise.priors import Prior
from statewise.storage import Stored

Fault: TypeAlias = str | int | float
HEALTHY = "healthy"
WINDOWS = {
    True: (512, 1024, 2048, 4096),
    False: (20, 40, 80),
}  # by whether it is vibration; the first serves the search
_DEGREES = 10.0  # process faults come with transients, which must not outvote the rest of a window
_LAGS = {True: (32, 8, 64), False: (1, 0, 2)}  # the usual best comes first
_STATES = (1, 2)
_SHRINKAGES = (5.0, 0.2, 1.5, 15.0)  # pseudo-observations for each value in a row and its lags
_MILD_SHARE = 0.25  # of the faults, which stand in for healthy data
_LARGEST_DESIGN = 400  # columns × (lags + 1); a fit's time grows as its square
_ROWS_PER_LAG = 4  # in a recording, so that most of it is scored
_STEPS = {False: 2, True: 8}  # of EM, by whether there are several states; more tell faults apart no better


@dataclass(eq=False)
class Recipe(Stored, tag="Recipe"):
    """How each fault's model is made. `towards` is the emission that models of process data are shrunk towards."""

    vibration: bool
    states: int
    lags: int
    shrinkage: float = 0.0
    towards: Any = None

    def shown(self, windows: Sequences) -> Sequences:
        """Windows as the models see them."""
        return without_gain(windows) if self.vibration else windows

    def fit(self, fault: Fault, data: Sequences) -> HMM:
        """One fault's model."""
        emission = Autoregressive(self.lags) if self.vibration else StudentT(_DEGREES, self.lags)
        prior: Any = "weak"
        if self.towards is not None:
            prior = Prior(towards=self.towards, strength=self.shrinkage * data.values.shape[1] * (self.lags + 1))
        template = HMM(self.states, emission, prior=prior, n_init=1, max_iter=_STEPS[self.states > 1])
        if self.vibration:
            data = without_gain(cut(data, VIBRATION_BLOCK)[0])
            if (flat := np.isnan(data.values).all(axis=0)).any():
                raise InputError(
                    f"column {flat.argmax()} of {quoted(fault)} is flat or empty, so it holds no vibration"
                )
        return fitted(template, fault, data)

    def fit_folds(self, fault: Fault, excerpts: Excerpts) -> list[HMM]:
        """The fault's model without each fold."""
        return [self.fit(fault, excerpts.split(fold)[0]) for fold in range(FOLDS)]


class Scores(NamedTuple):
    """What the faults' models say of windows."""

    likelihoods: np.ndarray  # (windows, faults) logs
    rows: np.ndarray  # (windows,) rows' worth of values behind them


def score(recipe: Recipe, models: dict[Fault, HMM], windows: Sequences) -> Scores:
    """Score raw windows."""
    shown = recipe.shown(windows)
    return Scores(
        Classifier(models).log_likelihoods(shown), scored_rows(shown, conditioned_rows(list(models.values())))
    )


def held_out(
    recipe: Recipe, folds: dict[Fault, list[HMM]], faults: dict[Fault, Excerpts], window: int
) -> tuple[Scores, np.ndarray]:
    """The scores of windows under models that never saw them, and the place of each window's fault."""
    found, truth = [], []
    for fold in range(FOLDS):
        parts = [cut(excerpts.split(fold)[1], window)[0] for excerpts in faults.values()]
        models = {fault: folds[fault][fold] for fault in faults}
        found.append(score(recipe, models, joined(parts)))
        truth.append(np.repeat(np.arange(len(parts)), [len(part) for part in parts]))
    scores = Scores(*map(np.concatenate, zip(*found, strict=True)))
    usable = scores.rows > 0
    return Scores(*(each[usable] for each in scores)), np.concatenate(truth)[usable]


def error_rate(scores: Scores, truth: np.ndarray) -> float:
    """The share of a fault's windows that get another, averaged over faults so that plentiful healthy data does not rule."""
    wrong = scores.likelihoods.argmax(axis=1) != truth
    return float(np.average(wrong, weights=1 / np.bincount(truth)[truth])) if len(truth) else 1.0


def _mildest(parts: list[Sequences]) -> Sequences:
    """The faults that keep closest to the usual readings, which are the nearest thing to healthy data."""
    means, variances = map(np.concatenate, zip(*(moments(Sequences.stacked(p.values)) for p in parts), strict=True))
    squares = variances + (means - np.median(means, axis=0)) ** 2
    reach = np.log1p(squares / np.maximum(np.median(squares, axis=0), np.sqrt(np.finfo(float).tiny))).sum(axis=1)
    return joined([parts[place] for place in np.argsort(reach)[: int(np.ceil(_MILD_SHARE * len(parts)))]])


class _Trial(NamedTuple):
    loss: tuple[float, float]  # the error rate, then nats a row to break a tie
    recipe: Recipe
    folds: dict[Fault, list[HMM]]


def choose(
    faults: dict[Fault, Excerpts],
    vibration: bool,
    states: int | None,
    lags: int | None,
    window: int | None,
) -> tuple[Recipe, dict[Fault, list[HMM]]]:
    """The recipe that names held-out windows best, one setting at a time, and its models without each fold."""
    healthy = faults.get(HEALTHY)
    width, shortest = next(iter(faults.values())).values.shape[1], min(e.lengths.max() for e in faults.values())
    shortest = min(shortest, window or shortest)
    if lags is not None and lags >= shortest:
        raise InputError(f"{lags} lags leave nothing to score in windows or recordings of {shortest} rows")
    most = min(_LARGEST_DESIGN // width - 1, int(shortest) // _ROWS_PER_LAG)
    orders = [lags] if lags is not None else list(dict.fromkeys(min(each, max(most, 0)) for each in _LAGS[vibration]))
    shrinks = not vibration and (healthy is not None or len(faults) > 1)
    references: dict[tuple[int, int | None], Any] = {}

    def aimed(recipe: Recipe, fold: int | None) -> Recipe:
        """Without healthy data, faults are shrunk towards the mildest among them."""
        key = recipe.lags, fold if healthy is None else None
        if shrinks and key not in references:
            parts = [each.data if fold is None else each.split(fold)[0] for each in faults.values()]
            rows = _mildest(parts) if healthy is None else healthy.data
            references[key] = Recipe(False, 1, recipe.lags).fit(HEALTHY, rows).emission_
        return replace(recipe, towards=references.get(key))

    def attempt(recipe: Recipe) -> _Trial:
        folds = {
            fault: [aimed(recipe, fold).fit(fault, excerpts.split(fold)[0]) for fold in range(FOLDS)]
            for fault, excerpts in faults.items()
        }
        scores, truth = held_out(
            recipe, folds, faults, window or max(WINDOWS[vibration][0], _ROWS_PER_LAG * recipe.lags)
        )
        nats = -scores.likelihoods[np.arange(len(truth)), truth].sum() / max(scores.rows.sum(), 1)
        return _Trial((error_rate(scores, truth), nats), recipe, folds)

    best = attempt(Recipe(vibration, states or _STATES[0], orders[0], _SHRINKAGES[0] * shrinks))
    others: dict[str, Any] = {
        "shrinkage": _SHRINKAGES[1:] if shrinks else (),
        "lags": orders[1:],
        "states": () if states else _STATES[1:],
    }
    for name, values in others.items():
        for value in values:
            best = min(best, attempt(replace(best.recipe, **{name: value})), key=lambda trial: trial.loss)
    return aimed(best.recipe, None), best.folds
