"""From scores to a state for each row: a sticky HMM over windows says which stays there are, and single rows say where."""

from itertools import pairwise

import numpy as np

from statewise.data import Sequences
from statewise.emissions.scores import Scores
from statewise.engine import Labels
from statewise.hmm import HMM
from statewise.learn.batch import Batch
from statewise.model import StateName
from statewise.prepare.context import Context
from statewise.segment.kernels import place_boundaries
from statewise.segment.scoring import RegimeScores
from statewise.segment.search import SHORTEST_STAY, without_short_stays

_CONTRADICTION = 1e9  # nats, for a row in a state that its label rules out


def sticky_hmm(states: list[StateName], switch_cost: float) -> HMM:
    """A model of `RegimeScores` in which any switch costs so many nats."""
    weights = np.where(np.eye(len(states)), 1, np.exp(-switch_cost))
    even = np.full(len(states), 1 / len(states))
    return HMM(states, Scores("log", priors=even), start=even, transitions=weights / weights.sum(axis=1))


def decode(
    model: HMM, scorer: RegimeScores | None, data: Sequences, labels: Labels | None, n_jobs: int | None, smooth: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's state, and with `smooth` its probabilities, else an empty array. Without a scorer, the model reads rows."""
    window, parameters = 1, model.view().parameters
    if scorer is not None:
        scores, window = scorer.by_row(data, n_jobs), scorer.window
        data = data.with_values(scorer.by_window(scores, Context.whole(scores, data.offsets), (window - 1) // 2))
    batch = Batch(data, parameters, labels, n_jobs)
    path, fixed = batch.path(parameters)[1], None
    probabilities = batch.smoothed(parameters) if smooth else np.empty((0, 0))
    if scorer is None:
        return path, probabilities
    if labels is not None:
        scores -= _CONTRADICTION * ~labels.allowed[labels.codes]
        fixed = (labels.allowed.sum(axis=1) < scores.shape[1])[labels.codes]
    for start, end in pairwise(data.offsets.tolist()):
        path[start:end] = without_short_stays(
            path[start:end], max(window, SHORTEST_STAY), None if fixed is None else fixed[start:end]
        )
    place_boundaries(scores, _zones(path, data.offsets, window), np.empty(2 * window + 1), path, probabilities)
    return path, probabilities


def _zones(path: np.ndarray, offsets: np.ndarray, window: int) -> np.ndarray:
    """For each boundary, the rows within a window of it that are nearer to it than to any other."""
    edges = np.union1d(np.flatnonzero(path[1:] != path[:-1]) + 1, offsets)
    before, boundaries, after = (each[~np.isin(edges[1:-1], offsets)] for each in (edges[:-2], edges[1:-1], edges[2:]))
    first = np.maximum(boundaries - window, (before + boundaries) // 2 + 1)
    return np.column_stack([first, boundaries, np.minimum(boundaries + window, (boundaries + after) // 2)])
