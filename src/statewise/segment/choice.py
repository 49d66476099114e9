"""Choosing one answer among those of every scale."""

from dataclasses import dataclass, replace

import numpy as np

from statewise.segment.features import hop_of
from statewise.segment.scales import Scale, Series
from statewise.segment.search import Answer
from statewise.segment.signs import WEIGHTS, signs

MOST_STATES = 13
_SPARE_STATES = 4  # beyond a given count, so that there is something to merge
_FEWEST_SWITCHES = 8  # in a sample; slower regimes are left to a longer window, which sees more of the data
_SPREAD = 500  # windows
_HOPS_LEARNT = 20_000  # from all over the data, when the chosen scale is searched again
_STAYS_WITHIN = 3  # a factor, around the stay that the user gave


@dataclass(frozen=True)
class Candidate:
    """An answer, its scale, and its score against one state."""

    scale: Scale
    answer: Answer
    signs: dict[str, float]
    score: float


def candidates(scale: Scale, scales: list[Scale]) -> list[Candidate]:
    """The answers of a scale that have more than one state, and that are its to give."""
    found = signs(scale, scales)
    scores = sum(weight * found[name] for name, weight in WEIGHTS.items())
    is_left = scale.is_sample and scale.search.labels is None and scale.window < scales[-1].window
    return [
        Candidate(scale, answer, {name: float(values[place]) for name, values in found.items()}, score)
        for place, (answer, score) in enumerate(zip(scale.answers[1:], np.asarray(scores).tolist(), strict=True))
        if not is_left or answer.switches >= _FEWEST_SWITCHES
    ]


def searched(series: Series, windows: list[int], most: int, seed: int) -> list[Scale]:
    """The scales of these windows. The longest has no other to look beyond its sample, so that is spread over the data."""
    found = (Scale.searched(series, window, _SPREAD * (window == windows[-1]), most, seed) for window in windows)
    return [scale for scale in found if scale is not None]


def ranked(series: Series, windows: list[int], states: int | None, stays: float | None, seed: int) -> list[Candidate]:
    """The candidates that agree with what the user said, best first, and then the others."""
    most = MOST_STATES if states is None else max(MOST_STATES, states + _SPARE_STATES)

    def merit(each: Candidate) -> tuple[bool, bool, float]:
        is_near = stays is None or 1 / _STAYS_WITHIN <= each.scale.mean_stay(each.answer) / stays <= _STAYS_WITHIN
        return states in (None, each.answer.states), is_near, each.score

    scales = searched(series, windows, most, seed)
    found = sorted((each for scale in scales for each in candidates(scale, scales)), key=merit, reverse=True)
    if not found or not found[0].scale.is_sample or (found[0].score < 0 and states is None and stays is None):
        return found
    window = found[0].scale.window
    wider = Scale.searched(series, window, _HOPS_LEARNT * hop_of(window) // window, most, seed)
    again = sorted([] if wider is None else candidates(wider, scales), key=merit, reverse=True)
    if not again or states not in (None, again[0].answer.states):
        return found
    # Scores compare like amounts of data, so these keep the standing that their scale has won.
    return [replace(each, score=each.score - again[0].score + found[0].score) for each in again]
