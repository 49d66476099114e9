"""Fault diagnosis on bearings (cwru) and a simulated chemical plant (tep), beside hmmlearn and a random forest.

Run: STATEWISE_DATA=folder python benchmarks/diagnosis.py
"""

import logging
import os
from pathlib import Path

import numpy as np
from hmmlearn.hmm import GaussianHMM
from scipy.signal import spectrogram
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import statewise as sw

SAMPLES, TRAINING_WINDOWS, LOADS, TEP_ROWS, TEP_ONSET = 2048, 10, range(4), 20, 160
BEARINGS = [f"{part}_{size}" for part in ("ball", "inner", "outer") for size in ("007", "014", "021")]


class Statewise:
    def __init__(self, recordings, faults, groups=None, healthy=None):
        self.model = sw.Diagnoser().fit(recordings, faults, groups=groups, healthy=healthy)

    def judge(self, windows):
        """The first-ranked fault, the answer, and how unlike all known faults each window is."""
        best = self.model.rank(windows, 1)
        fault = best["fault"].to_numpy()
        return fault, np.where(best["unknown"], -1, fault), best["novelty"].to_numpy()


def frames(windows):
    """Vibration as log band powers; process data as it is."""
    if windows.shape[2] > 1:
        return windows
    power = spectrogram(windows[:, :, 0], nperseg=128, noverlap=64)[2][:, :64]
    return np.log(power.reshape(len(windows), 16, 4, -1).sum(axis=2)).swapaxes(1, 2)


class Hmmlearn:
    def __init__(self, recordings, faults, groups=None, healthy=None):
        rows, self.faults = frames(recordings), np.unique(faults)
        self.centre, self.scale = rows.mean(axis=(0, 1)), rows.std(axis=(0, 1))
        states, covariance = (2, "diag") if recordings.shape[2] == 1 else (1, "full")
        parts = [(rows[faults == fault] - self.centre) / self.scale for fault in self.faults]
        self.models = [
            GaussianHMM(states, covariance, random_state=0).fit(np.concatenate(part), [part.shape[1]] * len(part))
            for part in parts
        ]

    def judge(self, windows):
        rows = (frames(windows) - self.centre) / self.scale
        scores = np.array([[model.score(window) for model in self.models] for window in rows])
        return self.faults[scores.argmax(axis=1)], self.faults[scores.argmax(axis=1)], -scores.max(axis=1)


class Forest:
    def __init__(self, recordings, faults, groups=None, healthy=None):
        if recordings.shape[2] > 1:
            windows = np.lib.stride_tricks.sliding_window_view(recordings, TEP_ROWS, axis=1)[:, ::5].swapaxes(2, 3)
            recordings, faults = np.concatenate(windows), np.repeat(faults, windows.shape[1])
        self.model = RandomForestClassifier(random_state=0).fit(self.features(recordings), faults)

    def features(self, windows):
        rows = frames(windows)
        return np.hstack([rows.mean(axis=1), rows.std(axis=1), np.diff(rows, axis=1).std(axis=1)])

    def judge(self, windows):
        votes = self.model.predict_proba(self.features(windows))
        fault = self.model.classes_[votes.argmax(axis=1)]
        return fault, fault, -votes.max(axis=1)


def bearing_split(folder, held):
    """Ten windows of each fault from the other loads, in turn; and every window at the load that is held out."""

    def windows(fault, load):
        signal = np.load(folder / f"cwru/{fault}_load{load}.npz")["de"].astype(float)
        return signal[: len(signal) // SAMPLES * SAMPLES].reshape(-1, SAMPLES, 1)

    loads = np.resize([load for load in LOADS if load != held], TRAINING_WINDOWS)
    training = [windows(fault, load)[5 * turn] for fault in BEARINGS for turn, load in enumerate(loads)]
    tests, places = [windows(fault, held) for fault in BEARINGS], np.arange(len(BEARINGS))
    known = np.array(training), np.repeat(places, TRAINING_WINDOWS), np.tile(loads, len(BEARINGS))
    return known, np.concatenate(tests), np.repeat(places, [len(test) for test in tests])


def accuracies(first, answer, truth):
    return f"ranked first {np.mean(first == truth):.2%}, answered {np.mean(answer == truth):.2%}"


def cwru(method, folder):
    found = []
    for load in LOADS:
        known, windows, truth = bearing_split(folder, load)
        found.append([*method(*known).judge(windows)[:2], truth])
    return accuracies(*np.hstack(found))


def cwru_unknown(method, folder):
    """Each fault in turn is left out of the library, and the load that is held out takes turns too."""
    areas, called = [], []
    for fault in range(len(BEARINGS)):
        known, windows, truth = bearing_split(folder, fault % len(LOADS))
        _, answer, novelty = method(*(each[known[1] != fault] for each in known)).judge(windows)
        areas.append(roc_auc_score(truth == fault, novelty))
        called.append(np.mean(answer[truth == fault] == -1))
    return f"area {np.mean(areas):.3f}, called unknown {np.mean(called):.0%}"


def tep(method, folder, healthy=True):
    def run(name):
        return np.loadtxt(next(folder.glob(f"tep/{name}.dat*")))

    faults = np.arange(1, 22)
    model = method(np.array([run(f"d{each:02}") for each in faults]), faults, None, run("d00").T if healthy else None)
    windows = np.concatenate([run(f"d{each:02}_te")[TEP_ONSET:].reshape(-1, TEP_ROWS, 52) for each in faults])
    return accuracies(*model.judge(windows)[:2], np.repeat(faults, len(windows) // len(faults)))


def tep_without_healthy(method, folder):
    return tep(method, folder, healthy=False)


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    for method in (Statewise, Forest, Hmmlearn):
        for task in (tep, *[tep_without_healthy] * (method is Statewise), cwru, cwru_unknown):
            print(
                f"{method.__name__:10} {task.__name__:20} {task(method, Path(os.environ['STATEWISE_DATA']))}",
                flush=True,
            )
