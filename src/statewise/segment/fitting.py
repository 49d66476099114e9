"""Finding the regimes of training data, as scores for its rows."""

from typing import NamedTuple

import numpy as np

from statewise.data import Sequences
from statewise.engine import Labels
from statewise.segment.choice import Candidate, ranked
from statewise.segment.cleaning import Signal, signals_of
from statewise.segment.features import Filters
from statewise.segment.scales import Series, windows_for
from statewise.segment.scoring import RegimeScores
from statewise.segment.search import switch_cost

_SMOOTH = 0.5  # the correlation from row to row above which a plain HMM would only slice the signal by height
_DISTINCT = 100  # Wald's statistic that every two states must reach in another answer that is named
_PLAUSIBLE = -4.0  # the score down to which another number of states is worth naming


class Regimes(NamedTuple):
    """What a search found, with the best supported numbers of states below and above its own."""

    scorer: RegimeScores
    coarser: int | None
    finer: int | None


def find_regimes(
    data: Sequences, labels: Labels | None, states: int | None, stays: float | None, seed: int
) -> Regimes | None:
    """States that have labels are in their places. None if `states` is given and the data has no such regimes that last."""
    every, (known, by_row) = signals_of(data.values, set(data.levels)), _known_states(labels)
    # Flags and totals have no noise, so they would cut up any regimes. They count only if the other columns show none.
    sensors = [each for each in every if not each.is_tally]
    for signals in [sensors, every] if 0 < len(sensors) < len(every) and by_row is None else [every]:
        series = Series.of(data.values, signals, by_row)
        windows = [
            each for each in windows_for(series.rows, data.lengths) if stays is None or each <= max(stays / 2, 1)
        ]
        if series.labels is not None and len(np.unique(series.labels[series.labels >= 0])) < len(known):
            windows = []  # some state is labelled only where there is no reading
        found = [] if states == 1 else ranked(series, windows, states, stays, seed)
        if found and found[0].score > 0 and states in (None, found[0].answer.states):
            break
    if found and states in (None, found[0].answer.states) and _is_accepted(found[0], series, states, stays):
        scorer, count = _scorer(data, signals, series, found[0]), found[0].answer.states
        scorer = scorer.take_states(np.argsort(np.append(known, np.setdiff1d(np.arange(count), known))))
        return Regimes(scorer, _best_count(found, 2, count), _best_count(found, count + 1, np.inf))
    if states not in (None, 1):
        return None
    nothing, no_filters = np.zeros((1, 0)), Filters.drawn(np.zeros((1, 1)), 1, np.random.default_rng(0))
    scorer = RegimeScores(data.levels, [], no_filters, nothing, nothing, 1, 0.0).fit(data)
    return Regimes(scorer, None, _best_count(found, 2, np.inf))


def _is_accepted(best: Candidate, series: Series, states: int | None, stays: float | None) -> bool:
    """Whether to take the best candidate over one state or, if `states` is given, over a plain HMM."""
    if series.labels is not None or best.score > (0 if stays is None else _PLAUSIBLE):
        return True
    levels = np.nan_to_num(series.levels)
    return states is not None and (
        stays is not None or bool(np.vdot(levels[:, 1:], levels[:, :-1]) > _SMOOTH * np.vdot(levels, levels))
    )


def _known_states(labels: Labels | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The states that some label names alone, and each row's place among those or -1, if there are any."""
    if labels is None or not (is_single := labels.allowed.sum(axis=1) == 1).any():
        return np.empty(0, int), None
    named = labels.allowed.argmax(axis=1)
    known = np.unique(named[is_single])
    return known, np.where(is_single, np.searchsorted(known, named), -1)[labels.codes]


def _scorer(data: Sequences, signals: list[Signal], series: Series, best: Candidate) -> RegimeScores:
    scale, (weights, offsets) = best.scale, best.scale.scoring(best.answer)
    present = np.ones(weights.shape[1])  # a window's level rests on the rows that have a reading, however few they are
    present[: len(signals)] = np.maximum((~np.isnan(series.levels)).mean(axis=1), 1 / scale.window)
    cost = switch_cost(min(scale.directions.shape[1], best.answer.states - 1))
    return RegimeScores(
        data.levels, signals, scale.filters, weights / present, offsets / present, scale.window, cost
    ).fit(data)


def _best_count(found: list[Candidate], least: int, limit: float) -> int | None:
    distinct = (each for each in found if each.answer.noise.contrasts.min() > _DISTINCT)
    scored = [(each.score, each.answer.states) for each in distinct if least <= each.answer.states < limit]
    return max(scored)[1] if scored and max(scored)[0] > _PLAUSIBLE else None
