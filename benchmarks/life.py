"""Remaining life on NASA's simulated turbofans (cmapss), with default settings, beside hmmlearn and gradient boosting.

Run: STATEWISE_DATA=folder python benchmarks/life.py [statewise] [hmmlearn] [boosting]
"""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingRegressor

import statewise as sw

HORIZON, NEAR, DRAWS, FOLDS = 125, 50, 5, 3
FAILURE_COST = 10  # services
TAILS = (0.05, 0.95)
CONDITIONS = {"FD001": 1, "FD002": 6, "FD003": 1, "FD004": 6}  # told to the peers; statewise finds them


def rows_left(histories):
    return np.concatenate([np.arange(len(history))[::-1] for history in histories])


def last_rows(histories):
    return np.cumsum([len(history) for history in histories]) - 1


class Statewise:
    def __init__(self, histories, conditions):
        self.model = sw.Prognoser(HORIZON).fit(histories)

    def predict(self, histories):
        return self.model.predict(histories)

    def interval(self, histories):
        return self.model.predict_interval(histories)

    def due(self, histories):
        return self.model.assess(histories, every_row=True, costs=(1, FAILURE_COST))["book_now"].to_numpy()


class Peer:
    """Sees the sensors that vary, standardised within each operating condition."""

    def __init__(self, histories, conditions):
        rows = np.concatenate(histories)
        self.clusters = KMeans(conditions, n_init=3, random_state=0).fit(rows[:, :3])
        groups = [rows[self.clusters.labels_ == label, 3:] for label in range(conditions)]
        self.means, self.spreads = (np.array([each(group, axis=0) for group in groups]) for each in (np.mean, np.std))
        self.varies = (self.spreads > 1e-6).all(axis=0)
        self.learn(histories)

    def sensors(self, history):
        label = self.clusters.predict(history[:, :3])
        return (history[:, 3:] - self.means[label])[:, self.varies] / self.spreads[label][:, self.varies]

    def predict(self, histories):
        return self.every_row(histories)[last_rows(histories)]

    def due(self, histories):
        """A common rule: service once a fifth of the horizon is left."""
        return self.every_row(histories) < HORIZON / 5


class Hmmlearn(Peer):
    """Ten left-right states, started from equal slices of life. Each stands for the rows left that were seen in it."""

    def learn(self, histories, states=10):
        rows, lengths = np.concatenate([self.sensors(history) for history in histories]), list(map(len, histories))
        slices = np.concatenate([np.arange(length) * states // length for length in lengths])
        self.model = model = GaussianHMM(states, "diag", n_iter=20, init_params="c", params="tmc", random_state=0)
        model.startprob_, model.transmat_ = np.eye(states)[0], 0.95 * np.eye(states) + 0.05 * np.eye(states, k=1)
        model.transmat_[-1, -1] = 1
        model.means_ = np.array([rows[slices == state].mean(axis=0) for state in range(states)])
        weights = model.fit(rows, lengths).predict_proba(rows, lengths)
        counts = weights.T @ np.eye(HORIZON + 1)[np.minimum(rows_left(histories), HORIZON)] + 1e-12
        self.left = counts / counts.sum(axis=1, keepdims=True)

    def chances(self, histories):
        """hmmlearn has no filter, so its densities go through a plain one."""
        filtered = []
        for history in histories:
            belief = self.model.startprob_
            for densities in self.model._compute_log_likelihood(self.sensors(history)):
                with np.errstate(divide="ignore"):
                    joint = np.log(belief) + densities
                belief = np.exp(joint - joint.max())
                filtered.append(belief / belief.sum())
                belief = filtered[-1] @ self.model.transmat_
        return np.array(filtered) @ self.left

    def every_row(self, histories):
        return self.chances(histories) @ np.arange(HORIZON + 1)

    def interval(self, histories):
        below = self.chances(histories)[last_rows(histories)].cumsum(axis=1)
        return np.column_stack([(below < tail).sum(axis=1) for tail in TAILS])


class Boosting(Peer):
    """Trees on age, and on moving averages less the unit's running mean; quantile losses give the interval."""

    def features(self, histories):
        parts = []
        for history in histories:
            sensors = pd.DataFrame(self.sensors(history))
            baseline = sensors.expanding().mean()
            trends = [sensors.ewm(span=span).mean() - baseline for span in (8, 25, 70)]
            parts.append(np.column_stack([np.arange(len(history)), baseline, *trends]))
        return np.concatenate(parts)

    def learn(self, histories):
        self.training = self.features(histories), np.minimum(rows_left(histories), HORIZON)
        self.model = self.trees()

    def trees(self, **loss):
        return HistGradientBoostingRegressor(max_features=0.3, random_state=0, **loss).fit(*self.training)

    def every_row(self, histories):
        return self.model.predict(self.features(histories)).clip(0, HORIZON)

    def interval(self, histories):
        rows = self.features(histories)[last_rows(histories)]
        return np.column_stack([self.trees(loss="quantile", quantile=tail).predict(rows) for tail in TAILS])


def load(folder, part, name):
    table = np.loadtxt(next(folder.glob(f"{part}_{name}.*")))
    return np.split(table[:, 2:], np.flatnonzero(np.diff(table[:, 0])) + 1)


def cost_per_cycle(serviced, lives):
    return np.where(serviced < lives, 1, FAILURE_COST).sum() / np.minimum(serviced, lives).sum()


def saving(method, train, conditions):
    """On training units left out in turn, against the fixed age that is best for them with hindsight."""
    serviced, lives = [], []
    for fold in range(FOLDS):
        held_out = train[fold::FOLDS]
        due = method([unit for place, unit in enumerate(train) if place % FOLDS != fold], conditions).due(held_out)
        serviced += [np.append(own, True).argmax() + 1 for own in np.split(due, last_rows(held_out)[:-1] + 1)]
        lives += map(len, held_out)
    lives = np.array(lives)
    return 1 - cost_per_cycle(np.array(serviced), lives) / min(
        cost_per_cycle(age, lives) for age in range(1, max(lives))
    )


def measure(method, folder, name):
    train, test, conditions = load(folder, "train", name), load(folder, "test", name), CONDITIONS[name]
    truth = np.minimum(np.loadtxt(folder / f"RUL_{name}.txt"), HORIZON)

    def rmse(model):
        return np.sqrt(np.mean((model.predict(test) - truth) ** 2))

    model = method(train, conditions)
    low, high = model.interval(test).T
    covered = (low <= truth) & (truth <= high)
    draws = [np.random.default_rng(seed).choice(len(train), 10, replace=False) for seed in range(DRAWS)]
    return {
        "RMSE": rmse(model),
        "coverage, %": 100 * covered.mean(),
        f"coverage under {NEAR} left, %": 100 * covered[truth < NEAR].mean(),
        "width": np.mean(high - low),
        "RMSE from ten units": np.mean([rmse(method([train[unit] for unit in draw], conditions)) for draw in draws]),
        "saving on a fixed age, %": 100 * saving(method, train, conditions),
    }


def main():
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    folder = Path(os.environ["STATEWISE_DATA"]) / "cmapss"
    methods = {"statewise": Statewise, "hmmlearn": Hmmlearn, "boosting": Boosting}
    for method in map(methods.__getitem__, sys.argv[1:] or methods):
        table = pd.DataFrame({name: measure(method, folder, name) for name in CONDITIONS})
        print(f"{method.__name__}\n{table.assign(mean=table.mean(axis=1)).round(2)}\n", flush=True)


if __name__ == "__main__":
    main()
