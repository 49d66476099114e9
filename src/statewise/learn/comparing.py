"""Scores for scikit-learn's searches, which compare models with different lags and so need the same rows from each."""

import inspect

import numpy as np

from statewise.data import Sequences
from statewise.engine import Inference
from statewise.learn.batch import Batch, Parameters


def is_scored_by_sklearn() -> bool:
    """Whether the function that asks was called by a scikit-learn scorer, directly or through a pipeline.

    The default scorer calls `score` just as a user does, and scikit-learn has no hook that tells the two apart.
    """
    frame = inspect.currentframe()
    caller = frame and frame.f_back and frame.f_back.f_back
    while caller and (module := caller.f_globals.get("__name__", "")).startswith("sklearn."):
        if module.startswith("sklearn.metrics."):
            return True
        caller = caller.f_back
    return False


def score_every_row(batch: Batch, parameters: Parameters) -> float:
    """The log-likelihood with no row conditioned on: the lags before each sequence count as missing."""
    lags, data = parameters.emission.history, batch.shown
    starts = np.repeat(data.offsets[:-1], lags)
    shown = Sequences.stacked(
        np.insert(data.values, starts, np.nan, axis=0), data.lengths + lags, data.columns, data.levels
    )
    inputs = None if batch.inputs is None else np.insert(batch.inputs, starts, batch.inputs[starts], axis=0)
    likelihood = parameters.emission.bind(parameters.emission.encode(shown))
    return float(Inference(shown.offsets, None, batch.n_jobs).score(parameters.chain.graph(inputs), likelihood).sum())
