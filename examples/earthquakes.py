"""Three Poisson states for the yearly count of large earthquakes, against Zucchini, MacDonald and Langrock's fits."""

import os
from pathlib import Path

import numpy as np
from hmmlearn.hmm import PoissonHMM

import statewise as sw

FREE, STATIONARY = -328.5275, -329.4603  # the published log-likelihoods
SEEDS = range(20)

path = Path(os.environ["STATEWISE_DATA"]) / "textbook" / "earthquakes.csv"
counts = np.loadtxt(path, delimiter=",", skiprows=1, usecols=[1], dtype=int, ndmin=2)


def report(name, published, models):
    scores = np.array([model.fit(counts).score(counts) for model in models])
    reached = np.sum(np.abs(scores - published) < 1e-4)
    print(f"{name}: {scores.min():.4f} to {scores.max():.4f}; {reached} of {len(scores)} seeds reach {published}")


for name, start, published in (("free", None, FREE), ("stationary", "stationary", STATIONARY)):
    models = [sw.HMM(3, sw.Poisson(), start=start, prior=None, tol=1e-9, random_state=seed) for seed in SEEDS]
    report(f"statewise, {name} start", published, models)
    print("  rates:", models[0].emission_.rates[:, 0].round(3))
report("hmmlearn, free start", FREE, [PoissonHMM(3, n_iter=500, tol=1e-7, random_state=seed) for seed in SEEDS])
