"""Fault detection on a water pump (skab) and a simulated chemical plant (tep), beside hmmlearn and PCA.

Run: STATEWISE_DATA=folder python benchmarks/monitoring.py
"""

import logging
import os
from pathlib import Path

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import statewise as sw

RATE, WINDOW, SKAB_TRAINING, TEP_ONSET = 0.01, 20, 400, 160


def statewise_alarms(healthy):
    return sw.Monitor().fit(healthy).predict


def hmmlearn_alarms(healthy):
    """Three Gaussian states; the mean log-density of a trailing window, against its quantile on the training rows."""
    scaler = StandardScaler().fit(healthy)
    model = GaussianHMM(3, "diag", n_iter=30, random_state=0).fit(scaler.transform(healthy))

    def scores(rows):
        rows = scaler.transform(rows)
        windows = (rows[max(end - WINDOW, 0) : end] for end in range(1, len(rows) + 1))
        return np.array([model.score(window) / len(window) for window in windows])

    limit = np.quantile(scores(healthy)[WINDOW:], RATE)
    return lambda rows: scores(rows) < limit


def pca_alarms(healthy):
    """Hotelling's T² and the squared residual, with limits from the last third of the healthy rows."""
    split = 2 * len(healthy) // 3
    scaler = StandardScaler().fit(healthy[:split])
    pca = PCA(0.9).fit(scaler.transform(healthy[:split]))

    def scores(rows):
        parts = pca.transform(rows := scaler.transform(rows))
        residuals = rows - pca.inverse_transform(parts)
        return np.c_[(parts**2 / pca.explained_variance_).sum(axis=1), (residuals**2).sum(axis=1)]

    limits = np.quantile(scores(healthy[split:]), 1 - RATE / 2, axis=0)
    return lambda rows: (scores(rows) > limits).any(axis=1)


def skab(method, folder):
    alarms, truth = [], []
    for path in sorted(folder.glob("skab/[vo]*/*.csv")):
        frame = pd.read_csv(path, sep=";")
        rows = frame.iloc[:, 1:9].to_numpy()
        alarms.append(method(rows[:SKAB_TRAINING])(rows[SKAB_TRAINING:]))
        truth.append(frame["anomaly"].to_numpy()[SKAB_TRAINING:] > 0)
    alarm, faulty = np.concatenate(alarms), np.concatenate(truth)
    return f"F1 {2 * (alarm & faulty).sum() / (alarm.sum() + faulty.sum()):.3f} at {alarm[~faulty].mean():.1%}"


def skab_fault_free(method, folder):
    rows = pd.read_csv(folder / "skab/anomaly-free/anomaly-free.csv", sep=";").iloc[:, 1:9].to_numpy()
    return ", ".join(f"{method(rows[:n])(rows[n:]).mean():.1%} after {n:,}" for n in (400, 2000, 4000))


def tep(method, folder):
    runs = [np.loadtxt(path) for path in sorted(folder.glob("tep/d*_te.dat*"))]
    alarms = method(np.loadtxt(folder / "tep/d00.dat").T)
    return f"{np.mean([alarms(run)[TEP_ONSET:].mean() for run in runs[1:]]):.1%} at {alarms(runs[0]).mean():.1%}"


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    for name, method in {"statewise": statewise_alarms, "PCA": pca_alarms, "hmmlearn": hmmlearn_alarms}.items():
        for task in (skab, skab_fault_free, tep):
            print(f"{name:10} {task.__name__:16} {task(method, Path(os.environ['STATEWISE_DATA']))}", flush=True)
