"""Estimates: a fit with errors against statsmodels' MarkovAutoregression, and how often intervals cover the truth.

    python benchmarks/estimates.py [speed | coverage [DATA SETS]]

Hamilton's 135 rows need STATEWISE_DATA; all other data is simulated. statsmodels takes minutes on the 10,000 rows.
"""

import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from clock import seconds
from scipy.signal import lfilter

import statewise as sw

COVERAGE = 0.93, 0.97
ROWS = 1_000  # in each data set of the coverage study
CHAIN = {"start": "stationary", "transitions": [[0.9, 0.1], [0.2, 0.8]]}
CASES = {  # the true emission, and the arguments of the model that is fitted
    "Gaussian": (sw.Gaussian(means=[[0.0], [3.0]], covariances=[[[1.0]], [[2.0]]]), {}),
    "Poisson": (sw.Poisson([[2.0], [7.0]]), {"emission": sw.Poisson()}),
    "shared AR": (
        sw.Autoregressive(intercepts=[[0.0], [2.0]], coefficients=[[[[0.5]]]] * 2, covariances=[[[0.5]], [[1.0]]]),
        {"emission": sw.Autoregressive(1), "shared": "coefficients"},
    ),
}


def like_hamilton(rows):
    """Data from Hamilton's fitted model."""
    rng, chain = np.random.default_rng(0), [[0.7547, 0.2453], [0.0959, 0.9041]]
    path = sw.HMM(emission=sw.Poisson([[1], [2]]), start="stationary", transitions=chain).sample(rows, rng)[1]
    noise = lfilter([0.769], [1, -0.0135, 0.0575, 0.2470, 0.2129], rng.normal(size=rows))
    return np.array([-0.3588, 1.1635])[path] + noise


def ours(x):
    emission = sw.Autoregressive(4, mean_adjusted=True)
    model = sw.HMM(2, emission, start="stationary", shared=["coefficients", "covariances"], prior=None).fit(x)
    return model.score(x), model.estimates(x)["error"]


def theirs(x):
    from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

    with warnings.catch_warnings(action="ignore"):
        fitted = MarkovAutoregression(x, k_regimes=2, order=4, switching_ar=False).fit()
    return fitted.llf, fitted.bse


def speed():
    cases = [("10,000 simulated rows", like_hamilton(10_000), 100)]
    if folder := os.environ.get("STATEWISE_DATA"):
        cases.insert(0, ("Hamilton", pl.read_csv(Path(folder) / "textbook/hamilton-gnp.csv")["growth"].to_numpy(), 1))
    theirs(cases[0][1][:60])  # its imports are not timed
    met = True
    for name, x, target in cases:
        own, began = seconds(lambda x=x: ours(x)), time.perf_counter()
        peer_score = theirs(x)[0]
        peer, score = time.perf_counter() - began, ours(x)[0]
        print(f"{name}: {own:.3f} s against {peer:.2f} s, {peer / own:.1f} times faster (target {target})")
        print(f"  log-likelihood {score:.4f} against {peer_score:.4f}")
        met &= peer / own >= target and score > peer_score - 1e-3
    return met


def coverage(data_sets="1000"):
    """Default fits, weak prior included. An interval that is withheld counts as a miss."""
    met = True
    for name, (emission, arguments) in CASES.items():
        truth, covered = sw.HMM(emission=emission, shared=arguments.get("shared"), **CHAIN), []
        values = truth.estimates(truth.sample(ROWS, 0)[0]).select("parameter", "state", "term", true="estimate")
        for seed in range(int(data_sets)):
            x = truth.sample(ROWS, seed)[0]
            table = sw.HMM(2, start="stationary", n_init=2, **arguments).fit(x).estimates(x)
            covered.append(((table["low"] <= values["true"]) & (values["true"] <= table["high"])).fill_null(False))
        shares = np.mean([each.to_numpy() for each in covered], axis=0)
        print(f"{name}: {shares.mean():.1%} in all, and {shares.min():.1%} to {shares.max():.1%} for each quantity")
        met &= COVERAGE[0] <= shares.min() and shares.max() <= COVERAGE[1]
    return met


if __name__ == "__main__":
    part, *options = sys.argv[1:] or ["speed"]
    sys.exit(0 if {"speed": speed, "coverage": coverage}[part](*options) else "a target is missed")
