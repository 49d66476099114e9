"""How good default fits are, beside hmmlearn's defaults. Reads the real data from the folder in STATEWISE_DATA.

python benchmarks/fits.py [optimum] [large] [segment] [labels] [recovery]
"""

import logging
import os
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from hmmlearn.hmm import GaussianHMM

import statewise as sw

SEEDS = range(10)
CLOSE = 0.01  # nats a row


def folder():
    return Path(os.environ["STATEWISE_DATA"])


def bee(number):
    table = pl.read_csv(folder() / f"bees/bee{number}.csv")
    return [table["x", "y", "dtheta"].to_numpy()], table["label"].to_numpy(), 3


def bee_with_heading(number):
    table = pl.read_csv(folder() / f"bees/bee{number}_heading.csv")
    signals = table.select(cos=pl.col("theta").cos(), sin=pl.col("theta").sin(), x="x", y="y")
    return [signals.to_numpy()], table["label"].to_numpy(), 3


def mocap():
    tables = [pl.read_csv(path) for path in sorted((folder() / "mocap6").glob("*.csv"))]
    return (
        [table.drop("action_id", "action").to_numpy() for table in tables],
        pl.concat(tables)["action_id"].to_numpy(),
        12,
    )


def geyser():
    durations = pl.read_csv(folder() / "textbook/old-faithful.csv")["duration"].to_numpy()
    return [durations[:, None]], (durations > 3).astype(int), 2


def stacked(sequences):
    return np.vstack(sequences), [len(each) for each in sequences]


def peer(sequences, states, seed=0):
    return GaussianHMM(states, random_state=seed).fit(*stacked(sequences))


def peer_score(model, sequences):
    try:
        return model.score(*stacked(sequences))
    except ValueError:  # a state was left with no rows
        return -np.inf


def report(name, ours, theirs, target):
    print(f"{name:<52} statewise {ours:>9.4f}   hmmlearn {theirs:>9.4f}   target {target}", flush=True)


def optimum():
    """The best fit known is the best of all twenty runs and of one search with four times the starts."""
    near = []
    for sequences, truth, states in [*map(bee, range(1, 7)), mocap()]:
        ours = [
            sw.HMM(states, sw.Gaussian("diag"), random_state=seed).fit(sequences).score(sequences) for seed in SEEDS
        ]
        theirs = [peer_score(peer(sequences, states, seed), sequences) for seed in SEEDS]
        thorough = sw.HMM(states, sw.Gaussian("diag"), n_init=48, random_state=99).fit(sequences).score(sequences)
        near.append(np.array([ours, theirs]) > max(*ours, *theirs, thorough) - CLOSE * len(truth))
    report("runs near the best fit known: bees", *np.mean(near[:-1], axis=(0, 2)), "")
    report("runs near the best fit known: mocap6", *np.mean(near[-1], axis=1), "")
    report("runs near the best fit known: all", *np.mean(near, axis=(0, 2)), "0.90")


def large():
    """The first six recordings of hapt, with six diagonal Gaussian states."""
    table = pl.read_parquet(folder() / "hapt/signals.parquet").filter(pl.col("experiment") <= 6)
    parts = table.partition_by("experiment")
    sequences = [part.drop("experiment", "subject", "activity").to_numpy().astype(float) for part in parts]
    sw.HMM(2, sw.Gaussian("diag")).fit(sequences[0])  # compiles
    began = time.perf_counter()
    model = sw.HMM(6, sw.Gaussian("diag")).fit(sequences)
    between = time.perf_counter()
    peers = [peer(sequences, 6, seed) for seed in SEEDS]
    ended = time.perf_counter()
    best = max(peer_score(each, sequences) for each in peers)
    report(
        f"log-likelihood a row on {len(table):,} rows",
        model.score(sequences) / len(table),
        best / len(table),
        "no lower",
    )
    report("seconds for that: one fit against ten seeds", between - began, ended - between, "a tenth")


def segment():
    """What `statewise segment --states N` fits: autoregressive states, with the lags left open."""
    for name, sets, target in [
        ("bees 1-6", [*map(bee, range(1, 7))], "0.78"),
        ("bees 4-6 with the heading", [*map(bee_with_heading, range(4, 7))], "0.88"),
        ("mocap6", [mocap()], "0.70"),
        ("Old Faithful", [geyser()], "0.95"),
    ]:
        shares = []
        for sequences, truth, states in sets:
            ours = np.concatenate(sw.HMM(states, sw.Autoregressive()).fit(sequences).predict(sequences))
            theirs = peer(sequences, states).predict(*stacked(sequences))
            shares.append([sw.metrics.accuracy(truth, path, match=True) for path in (ours, theirs)])
        report(f"accuracy: {name}", *np.mean(shares, axis=0), target)


def labels():
    """hmmlearn takes no labels."""
    shares = []
    for (signals,), truth, _ in map(bee, range(1, 7)):
        for seed in SEEDS:
            shown = np.random.default_rng(seed).random(len(truth)) < 0.05
            y = np.where(shown, truth, None)
            path = sw.HMM(emission=sw.Autoregressive(2)).fit(signals, y).predict(signals, y)
            shares.append(np.mean(path[~shown] == truth[~shown]))
    report("accuracy: bees with 5% of rows labelled", np.mean(shares), np.nan, "0.90")


def separated_model(states, lags, rng, columns=3):
    """Stable autoregressive states with stays of about 40 rows, whose levels lie several deviations apart."""
    coefficients = np.zeros((states, lags, columns, columns))
    coefficients[:, -1:] = 0.6 * np.linalg.qr(rng.standard_normal((states, 1, columns, columns)))[0][:, :lags]
    corners = rng.permutation(2**columns)[:states, None] >> np.arange(columns) & 1
    levels = 6.0 * corners + rng.normal(0, 0.5, corners.shape)
    intercepts = levels - np.einsum("klij,kj->ki", coefficients, levels)
    noise = np.eye(columns) * rng.uniform(0.5, 1.5, (states, 1, 1))
    emission = sw.Autoregressive(intercepts=intercepts, coefficients=coefficients, covariances=noise)
    return sw.HMM(
        emission=emission, start=np.full(states, 1 / states), transitions=0.97 * np.eye(states) + 0.03 / states
    )


def recovery():
    """Simulated. hmmlearn chooses neither."""
    right, rng = [], np.random.default_rng(0)
    for states in range(2, 9):
        for lags in range(4):
            x = separated_model(states, lags, rng).sample(4000, rng)[0]
            model = sw.HMM(emission=sw.Autoregressive()).fit(x)
            right.append((len(model.states_), model.emission_.lags) == (states, lags))
    report(f"states and lags recovered, of {len(right)} models", np.mean(right), np.nan, "0.90")


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    parts = {part.__name__: part for part in (optimum, large, segment, labels, recovery)}
    for name in sys.argv[1:] or parts:
        parts[name]()
