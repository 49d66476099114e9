"""From scores to a state for each row: a sticky HMM over windows says which stays there are, and single rows say where."""

from itertools import pairwise

import numpy as np

from statewise.data import Sequences
from statewise.emissions.scores import Scores
from statewise.engine import Labels
from statewise.engine.graph import SAFE_TRANSITION
from statewise.hmm import HMM
from statewise.model import StateName
from statewise.prepare.context import Context
from statewise.segment.kernels import place_boundaries, sticky_forward_backward
from statewise.segment.scoring import RegimeScores
from statewise.segment.search import stay_edges, viterbi, without_short_stays

_ROWS_AT_ONCE = 100_000  # of whole sequences, which bounds the working memory
_CONTRADICTION = 1e9  # nats, for a row in a state that its label rules out


def sticky_hmm(states: list[StateName], switch_cost: float) -> HMM:
    """A model of `RegimeScores` in which a switch at any one row costs so many nats."""
    weights = np.where(np.eye(len(states)), 1, np.exp(-switch_cost))
    even = np.full(len(states), 1 / len(states))
    return HMM(states, Scores("log", priors=even), start=even, transitions=weights / weights.sum(axis=1))


def decode(
    scorer: RegimeScores, data: Sequences, labels: Labels | None, n_jobs: int | None, smooth: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's state, and with `smooth` its probabilities, else an empty array."""
    data, count = scorer.accepted(data), len(scorer.weights)
    path, probabilities = np.empty(data.n_rows, np.int64), np.empty((data.n_rows * smooth, count))
    firsts = np.unique(data.offsets[:-1] // _ROWS_AT_ONCE, return_index=True)[1]
    for first, end in pairwise([*firsts.tolist(), len(data)]):
        rows, offsets = (
            slice(data.offsets[first], data.offsets[end]),
            data.offsets[first : end + 1] - data.offsets[first],
        )
        scores, own = scorer.by_row(data.values[rows], offsets, n_jobs), None if labels is None else labels.take(rows)
        windows = scorer.by_window(scores, Context.whole(scores, offsets), (scorer.window - 1) // 2)
        if own is not None:
            windows[~own.allowed[own.codes]] = -np.inf
        for start, stop in pairwise(offsets.tolist()):
            path[rows][start:stop] = viterbi(-windows[start:stop], scorer.switch_cost)[1]
        if smooth:  # the best path takes a switch at its best row, but probabilities add up over all where it may be
            np.exp(windows - windows.max(axis=1, keepdims=True), out=probabilities[rows])
            for sequence in np.split(probabilities[rows], offsets[1:-1]):
                sticky_forward_backward(sequence, max(np.exp(-scorer.row_cost), SAFE_TRANSITION))
        _sharpen(path[rows], probabilities[rows], scores, offsets, own, scorer.window)
    return path, probabilities


def _sharpen(
    path: np.ndarray,
    probabilities: np.ndarray,
    scores: np.ndarray,
    offsets: np.ndarray,
    labels: Labels | None,
    window: int,
) -> None:
    """Undo in place what windows do to boundaries, by the scores of single rows."""
    fixed = np.zeros(len(path), bool)
    if labels is not None:
        scores -= _CONTRADICTION * ~labels.allowed[labels.codes]
        fixed = (labels.allowed.sum(axis=1) < scores.shape[1])[labels.codes]
    for start, end in pairwise(offsets.tolist()):
        path[start:end] = without_short_stays(path[start:end], window, fixed[start:end])
    place_boundaries(scores, _zones(path, offsets, 2 * window), np.empty(4 * window + 1), path, probabilities)


def _zones(path: np.ndarray, offsets: np.ndarray, reach: int) -> np.ndarray:
    """For each boundary, the rows within `reach` of it that are nearer to it than to any other."""
    edges = np.union1d(stay_edges(path), offsets)
    before, boundaries, after = (each[~np.isin(edges[1:-1], offsets)] for each in (edges[:-2], edges[1:-1], edges[2:]))
    first = np.maximum(boundaries - reach, (before + boundaries) // 2 + 1)
    return np.column_stack([first, boundaries, np.minimum(boundaries + reach, (boundaries + after) // 2)])
