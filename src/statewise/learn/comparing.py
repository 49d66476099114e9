"""Scores for scikit-learn's searches, which compare models with different lags and so need the same rows from each."""

import inspect
from types import FrameType

import numpy as np

from statewise.data import Sequences
from statewise.engine import Inference
from statewise.learn.batch import Batch, Parameters


def _is_for_a_scorer(frame: FrameType | None) -> bool:
    """Whether the calls that led to this frame are a scikit-learn scorer's, and then only methods named `score`.

    The default scorer calls `score` just as a user does, and scikit-learn has no hook that tells the two apart.
    """
    caller = frame and frame.f_back
    while caller and (caller.f_code.co_name, *caller.f_code.co_varnames[:1]) == ("score", "self"):
        caller = caller.f_back  # a pipeline, a clusterer or a subclass
    return bool(caller and caller.f_globals.get("__name__", "").startswith("sklearn.metrics."))


def score_with_lags(batch: Batch, parameters: Parameters) -> float:
    """The log-likelihood, for a method `score`. A scorer gets every row's, with the lags before the first as missing."""
    lags, data = parameters.emission.history, batch.shown
    if not lags or parameters.emission.takes_symbols or not _is_for_a_scorer(inspect.currentframe()):
        return batch.score(parameters)
    starts = np.repeat(data.offsets[:-1], lags)
    shown = Sequences.stacked(
        np.insert(data.values, starts, np.nan, axis=0), data.lengths + lags, data.columns, data.levels
    )
    inputs = None if batch.inputs is None else np.insert(batch.inputs, starts, batch.inputs[starts], axis=0)
    likelihood = parameters.emission.bind(parameters.emission.encode(shown))
    return float(Inference(shown.offsets, None, batch.n_jobs).score(parameters.chain.graph(inputs), likelihood).sum())
