"""Choosing one answer among those of every scale."""

from dataclasses import dataclass, replace

import numpy as np

from statewise.engine.threads import map_in_threads
from statewise.segment.scales import Scale, Series
from statewise.segment.search import Answer
from statewise.segment.signs import WEIGHTS, signs

MOST_STATES = 13
_SPARE_STATES = 4  # beyond a given count, so that there is something to merge
_WINDOWS_SEEN = 800  # at each scale: about what a person takes in on one screen
_WINDOWS_LEARNT = 4000  # more, from all over the data, at the chosen scale
_STAYS_WITHIN = 3  # a factor, around the stay that the user gave


@dataclass(frozen=True)
class Candidate:
    """An answer, its scale, and its score against one state."""

    scale: Scale
    answer: Answer
    score: float

    @property
    def mean_stay(self) -> float:
        """In rows."""
        return self.scale.windows * self.scale.window / (self.answer.switches + 1)


def candidates(scale: Scale, scales: list[Scale]) -> list[Candidate]:
    """Every answer of a scale that has more than one state."""
    found = signs(scale, scales)
    scores = sum(weight * found[name] for name, weight in WEIGHTS.items())
    return [Candidate(scale, *pair) for pair in zip(scale.answers[1:], np.asarray(scores).tolist(), strict=True)]


def searched(series: Series, windows: list[int], most: int, seed: int, n_jobs: int | None) -> list[Scale]:
    """The scales of these windows, each on a sample of at most a screenful."""

    def at(window: int) -> Scale | None:
        return Scale.searched(series.sample(window, _WINDOWS_SEEN), window, most, np.random.default_rng([seed, window]))

    return [scale for scale in map_in_threads(at, windows, n_jobs) if scale is not None]


def ranked(
    series: Series, windows: list[int], states: int | None, stays: float | None, seed: int, n_jobs: int | None
) -> list[Candidate]:
    """The candidates that agree with what the user said, best first, and then the others."""
    most = MOST_STATES if states is None else max(MOST_STATES, states + _SPARE_STATES)

    def in_order(found: list[Candidate]) -> list[Candidate]:
        def merit(each: Candidate) -> tuple[bool, bool, float]:
            is_near = stays is None or 1 / _STAYS_WITHIN <= each.mean_stay / stays <= _STAYS_WITHIN
            return states in (None, each.answer.states), is_near, each.score

        return sorted(found, key=merit, reverse=True)

    scales = searched(series, windows, most, seed, n_jobs)
    found = in_order([each for scale in scales for each in candidates(scale, scales)])
    if (
        not found
        or (window := found[0].scale.window) * _WINDOWS_SEEN >= series.rows
        or (found[0].score < 0 and states is None and stays is None)
    ):
        return found
    sample = series.sample(window, _WINDOWS_SEEN, _WINDOWS_LEARNT)
    wider = Scale.searched(sample, window, most, np.random.default_rng([seed, window]))
    if (
        wider is None
        or not (again := in_order(candidates(wider, scales)))
        or states not in (None, again[0].answer.states)
    ):
        return found
    # Scores compare like amounts of data, so these keep the standing that their scale has won.
    return [replace(each, score=each.score - again[0].score + found[0].score) for each in again]
