"""Finding the regimes of training data, as scores for its rows."""

from dataclasses import dataclass, replace

import numpy as np

from statewise.data import Sequences
from statewise.engine import Labels
from statewise.segment.choice import Candidate, ranked
from statewise.segment.cleaning import Signal, cleaned, signals_of, without_spikes
from statewise.segment.features import Filters
from statewise.segment.scales import Series, windows_for
from statewise.segment.scoring import RegimeScores
from statewise.segment.search import switch_cost

_SMOOTH = 0.5  # the correlation from row to row above which a plain HMM would only slice the signal by height
_PLAUSIBLE = -4.0  # the score down to which another number of states is worth naming


@dataclass(frozen=True)
class Regimes:
    """What a search found. The states that have labels come first, in their own order."""

    scorer: RegimeScores
    switch_cost: float = 0.0
    coarser: int | None = None  # the best supported numbers of states below and above
    finer: int | None = None

    @property
    def states(self) -> int:
        return len(self.scorer.weights)

    def take_states(self, order: np.ndarray) -> "Regimes":
        """A copy with these states, in this order."""
        scorer = RegimeScores(**self.scorer.get_params(deep=False))
        vars(scorer).update(vars(self.scorer), weights=scorer.weights[order], offsets=scorer.offsets[order])
        return replace(self, scorer=scorer)


def known_states(labels: Labels | None) -> np.ndarray:
    """The states that some label names alone."""
    return (
        np.empty(0, int)
        if labels is None
        else np.flatnonzero(labels.allowed[labels.allowed.sum(axis=1) == 1].any(axis=0))
    )


def find_regimes(
    data: Sequences, labels: Labels | None, states: int | None, stays: float | None, seed: int, n_jobs: int | None
) -> Regimes | None:
    """None if `states` is given and the data has no such regimes that last."""
    signals = signals_of(data.values, set(data.levels))
    x = cleaned(signals, data.values)
    rows = ~np.isnan(x).all(axis=0)
    x = x if rows.all() else x[:, rows]
    series = Series(x, without_spikes(x, signals), _known_by_row(labels, rows), np.arange(x.shape[1]))
    windows = [
        window for window in windows_for(series.rows, data.lengths) if stays is None or window <= max(stays / 2, 1)
    ]
    is_whole = (
        labels is None
        or series.labels is None
        or len(np.unique(series.labels[series.labels >= 0])) == len(known_states(labels))
    )
    found = ranked(series, windows, states, stays, seed, n_jobs) if states != 1 and is_whole else []
    if found and states in (None, found[0].answer.states) and _is_accepted(found[0], series, states, stays):
        return _regimes(data, signals, series, found)
    if states not in (None, 1):
        return None
    nothing = np.zeros((1, 0))
    scorer = RegimeScores(
        data.levels, [], Filters.drawn(np.zeros((1, 1)), 1, np.random.default_rng(0)), nothing, nothing, 1
    )
    return Regimes(scorer.fit(data), finer=_best_count(found, range(2, data.n_rows)))


def _is_accepted(best: Candidate, series: Series, states: int | None, stays: float | None) -> bool:
    """Whether to take the best candidate over one state or, if `states` is given, over a plain HMM."""
    if series.labels is not None or best.score > (0 if stays is None else _PLAUSIBLE):
        return True
    levels = np.nan_to_num(series.levels)
    return states is not None and (
        stays is not None or bool(np.vdot(levels[:, 1:], levels[:, :-1]) > _SMOOTH * np.vdot(levels, levels))
    )


def _known_by_row(labels: Labels | None, rows: np.ndarray) -> np.ndarray | None:
    if labels is None or not len(known := known_states(labels)):
        return None
    is_single = labels.allowed.sum(axis=1) == 1
    found = np.where(is_single, np.searchsorted(known, labels.allowed.argmax(axis=1)), -1)[labels.codes[rows]]
    return found


def _regimes(data: Sequences, signals: list[Signal], series: Series, found: list[Candidate]) -> Regimes:
    scale, answer = found[0].scale, found[0].answer
    weights, offsets = scale.scoring(answer)
    # A window's mean rests on the rows that have a reading, however few they are.
    present = np.ones(weights.shape[1])
    present[: len(signals)] = np.maximum((~np.isnan(series.levels)).mean(axis=1), 1 / scale.window)
    scorer = RegimeScores(data.levels, signals, scale.filters, weights / present, offsets / present, scale.window)
    cost = switch_cost(min(scale.directions.shape[1], answer.states - 1))
    coarser, finer = range(2, answer.states), range(answer.states + 1, data.n_rows)
    return Regimes(scorer.fit(data), cost, _best_count(found, coarser), _best_count(found, finer))


def _best_count(found: list[Candidate], counts: range) -> int | None:
    scored = [(each.score, each.answer.states) for each in found if each.answer.states in counts]
    return max(scored)[1] if scored and max(scored)[0] > _PLAUSIBLE else None
