"""Anomaly detection on servers (asd), single series (nab), a pump (skab) and a simulated plant (tep), beside baselines.

Run: STATEWISE_DATA=folder python benchmarks/monitoring.py [TASK ...]
"""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import StandardScaler

import statewise as sw

RATE, WINDOW, SKAB_TRAINING, TEP_ONSET = 0.01, 20, 400, 160


# Each method learns from healthy rows, and gives a function from new rows to their scores and alarms.
def statewise(healthy):
    monitor = sw.Monitor().fit(healthy)
    return lambda rows: [column.to_numpy() for column in monitor.assess(rows)["score", "alarm"]]


def mahalanobis(healthy):
    """The squared distance of standardised rows, averaged over a window, against its quantile on the training rows."""
    scaler = StandardScaler().fit(healthy)
    known = scaler.transform(healthy)
    precision = np.linalg.inv(known.T @ known / len(known) + 1e-3 * np.eye(known.shape[1]))

    def scores(rows):
        rows = scaler.transform(rows)
        return np.convolve((rows @ precision * rows).sum(axis=1), np.ones(WINDOW) / WINDOW)[: len(rows)]

    limit = np.quantile(scores(healthy)[WINDOW:], 1 - RATE)
    return lambda rows: (found := scores(rows), found > limit)


def hmmlearn(healthy):
    """Three Gaussian states; the mean log-density of a trailing window, against its quantile on the training rows."""
    scaler = StandardScaler().fit(healthy)
    model = GaussianHMM(3, "diag", n_iter=30, random_state=0).fit(scaler.transform(healthy))

    def scores(rows):
        rows = scaler.transform(rows)
        windows = (rows[max(end - WINDOW, 0) : end] for end in range(1, len(rows) + 1))
        return np.array([model.score(window) / len(window) for window in windows])

    limit = np.quantile(scores(healthy)[WINDOW:], RATE)
    return lambda rows: (-(found := scores(rows)), found < limit)


def pca(healthy):
    """Hotelling's T² and the squared residual, with limits from the last third of the healthy rows."""
    split = 2 * len(healthy) // 3
    scaler = StandardScaler().fit(healthy[:split])
    model = PCA(0.9).fit(scaler.transform(healthy[:split]))

    def scores(rows):
        parts = model.transform(rows := scaler.transform(rows))
        residuals = rows - model.inverse_transform(parts)
        return np.c_[(parts**2 / model.explained_variance_).sum(axis=1), (residuals**2).sum(axis=1)]

    limits = np.quantile(scores(healthy[split:]), 1 - RATE / 2, axis=0)
    return lambda rows: (found := (scores(rows) / limits).max(axis=1), found > 1)


def logs(method, paths):
    """Mean average precision and false alarms over series."""
    found = []
    for path in sorted(paths):
        frame = pd.read_parquet(path)
        known, faulty = frame.pop("train").to_numpy() > 0, frame.pop("anomaly").to_numpy() > 0
        rows, faulty = frame.to_numpy(float), faulty[~known]
        scores, alarms = method(rows[known])(rows[~known])
        precision = average_precision_score(faulty, scores) if faulty.any() else np.nan
        spells = np.split(alarms, np.flatnonzero(np.diff(faulty, prepend=False)))[1::2]
        found.append((precision, alarms[~faulty].mean(), (~faulty).sum(), len(spells), sum(map(np.any, spells))))
    precision, alarms, rows, faults, caught = np.transpose(found)
    return (
        f"average precision {np.nanmean(precision):.3f}; in alarm: {np.average(alarms, weights=rows):.1%} of healthy rows, "
        f"{alarms.mean():.1%} in the mean series, {np.median(alarms):.1%} in the median one; "
        f"faults with an alarm: {caught.sum() / faults.sum():.0%}"
    )


def asd(method, folder):
    return logs(method, folder.glob("anomalies/asd/*.parquet"))


def nab(method, folder):
    return logs(method, folder.glob("anomalies/nab/*.parquet"))


def skab(method, folder):
    alarms, truth = [], []
    for path in sorted(folder.glob("skab/[vo]*/*.csv")):
        frame = pd.read_csv(path, sep=";")
        rows = frame.iloc[:, 1:9].to_numpy()
        alarms.append(method(rows[:SKAB_TRAINING])(rows[SKAB_TRAINING:])[1])
        truth.append(frame["anomaly"].to_numpy()[SKAB_TRAINING:] > 0)
    alarm, faulty = np.concatenate(alarms), np.concatenate(truth)
    return f"F1 {2 * (alarm & faulty).sum() / (alarm.sum() + faulty.sum()):.3f} at {alarm[~faulty].mean():.1%}"


def skab_fault_free(method, folder):
    rows = pd.read_csv(folder / "skab/anomaly-free/anomaly-free.csv", sep=";").iloc[:, 1:9].to_numpy()
    whole = ", ".join(f"{method(rows[:n])(rows[n:])[1].mean():.1%} after {n:,}" for n in (400, 2000, 4000))
    parts = [method(rows[n : n + 400])(rows[n + 400 : n + 4000])[1].mean() for n in range(0, 5001, 500)]
    return (
        f"{whole}; in the 3,600 rows after the first 400 {parts[0]:.1%}, after ten later 400s {np.mean(parts[1:]):.1%}"
    )


def tep(method, folder):
    runs = [np.loadtxt(path) for path in sorted(folder.glob("tep/d*_te.dat*"))]
    alarms = method(np.loadtxt(folder / "tep/d00.dat").T)
    return f"{np.mean([alarms(run)[1][TEP_ONSET:].mean() for run in runs[1:]]):.1%} at {alarms(runs[0])[1].mean():.1%}"


TASKS = {
    asd: (mahalanobis,),
    nab: (mahalanobis,),
    skab: (mahalanobis, pca, hmmlearn),
    skab_fault_free: (mahalanobis, pca),
    tep: (mahalanobis, pca, hmmlearn),
}

if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    for task, baselines in TASKS.items():
        for method in (statewise, *baselines) if task.__name__ in (sys.argv[1:] or [task.__name__]) else ():
            print(
                f"{task.__name__:16} {method.__name__:12} {task(method, Path(os.environ['STATEWISE_DATA']))}",
                flush=True,
            )
