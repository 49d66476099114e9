"""Regimes of the S&P 500, walking forward: each decade from 1970 is scored by a model fitted on the years before it.

A day's score uses the filtered states only, so it never sees a later day.
"""

import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from hmmlearn.hmm import GaussianHMM
from sklearn.base import clone

import statewise as sw

prices = pl.read_csv(Path(os.environ["STATEWISE_DATA"]) / "textbook" / "sp500.csv", try_parse_dates=True)
returns = 100 * np.diff(np.log(prices["close"].to_numpy()))[:, None]  # percent
cuts = np.searchsorted(prices["date"].dt.year().to_numpy()[1:], range(1970, 2021, 10))


def held_out(model):
    """The mean log-likelihood of a day, given the days before it."""
    total = 0.0
    for begin, end in pairwise(cuts):
        fitted = clone(model).fit(returns[:begin])
        total += fitted.score(returns[:end]) - fitted.score(returns[:begin])
    return total / (cuts[-1] - cuts[0])


for states in (2, 3):
    models = {
        "Student-t": sw.HMM(states, sw.StudentT()),
        "Gaussian": sw.HMM(states),
        "hmmlearn": GaussianHMM(states, n_iter=200, random_state=0),
    }
    print(f"{states} states, nats a day:", ", ".join(f"{name} {held_out(model):.4f}" for name, model in models.items()))
