"""Fault diagnosis on bearings (cwru), a hydraulic rig and a simulated chemical plant (tep), each beside a baseline.

Run: STATEWISE_DATA=folder python benchmarks/diagnosis.py [TASK ...]
"""

import logging
import os
import sys
from pathlib import Path

import numpy as np
from hmmlearn.hmm import GaussianHMM
from scipy.signal import spectrogram
from sklearn.covariance import LedoitWolf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import statewise as sw

SAMPLES, TRAINING_WINDOWS, LOADS, TEP_ROWS, TEP_ONSET = 2048, 10, range(4), 20, 160
UNKNOWN, HEALTHY = -1, -2
BEARINGS = [f"{part}_{size}" for part in ("ball", "inner", "outer") for size in ("007", "014", "021")]


class Statewise:
    def __init__(self, recordings, faults, groups=None, healthy=None):
        self.model = sw.Diagnoser().fit(recordings, faults, groups=groups, healthy=healthy)

    def judge(self, windows):
        """The first-ranked fault, the answer, and how unlike all known faults each window is."""
        best = self.model.rank(windows, 1)
        fault = np.array([HEALTHY if name == "healthy" else int(name) for name in best["fault"]])
        return fault, np.where(best["unknown"], UNKNOWN, fault), best["novelty"].to_numpy()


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


class Discriminant:
    """Linear discriminants on each recording's means. Unknown is twice as far, by Mahalanobis, as any training one."""

    def __init__(self, recordings, faults, groups=None, healthy=None):
        means = frames(recordings).mean(axis=1)
        self.model = LinearDiscriminantAnalysis().fit(means, faults)
        residuals = means - self.model.means_[np.searchsorted(self.model.classes_, faults)]
        self.scale = residuals.std(axis=0)
        self.noise = LedoitWolf(assume_centered=True).fit(residuals / self.scale)
        self.limit = 4 * self.noise.mahalanobis(residuals / self.scale).max()

    def judge(self, windows):
        fault = self.model.predict(means := frames(windows).mean(axis=1))
        squares = self.noise.mahalanobis(
            (means - self.model.means_[np.searchsorted(self.model.classes_, fault)]) / self.scale
        )
        return fault, np.where(squares > self.limit, UNKNOWN, fault), squares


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
        called.append(np.mean(answer[truth == fault] == UNKNOWN))
    return f"area {np.mean(areas):.3f}, called unknown {np.mean(called):.0%}"


def unknown_shares(unseen, known):
    unseen, known = np.concatenate(unseen) == UNKNOWN, np.concatenate(known) == UNKNOWN
    return f"called unknown: {unseen.mean():.0%} of {len(unseen)} unseen, {known.mean():.1%} of {len(known)} known"


def cwru_families(method, folder, splits=(((1, 2, 3), 0), ((0, 1, 2), 3), ((0, 1, 3), 2))):
    """Ball, inner and outer faults are left out in turn. Whole recordings are judged, at a load that the library lacks."""

    def recordings(loads):
        signals = [np.load(folder / f"cwru/{fault}_load{load}.npz")["de"] for load in loads for fault in BEARINGS]
        return np.array([each[:120_000, None] for each in signals], float), np.tile(range(len(BEARINGS)), len(loads))

    unseen, known = [], []
    for loads, held in splits:
        (library, faults), (tests, truth) = recordings(loads), recordings([held])
        for family in range(3):
            answer = method(library[faults // 3 != family], faults[faults // 3 != family]).judge(tests)[1]
            unseen.append(answer[truth // 3 == family])
            known.append(answer[truth // 3 != family])
    return unknown_shares(unseen, known)


def cwru_families_one_load(method, folder):
    return cwru_families(method, folder, (((0,), 1), ((1,), 3), ((2,), 0), ((3,), 2)))


def rig(folder):
    """The settled cycles, and the condition of the cooler, valve, pump and accumulator in each."""
    saved = np.load(folder / "hydraulic/hydraulic.npz")
    settled = saved["profile"][:, 4] == 0
    return saved["X"][settled].astype(float), *saved["profile"][settled, :4].T.astype(int)


def hydraulic(method, folder):
    """Trained at two accumulator pressures, and tried at the other two."""
    cycles, cooler, valve, leak, pressure = rig(folder)
    high, lines = pressure >= 115, []
    for name, faults, rows, known in [
        ("leak, sound cooler", leak, cooler == 100, high),
        ("the same, low to high", leak, cooler == 100, ~high),
        ("leak, cooler at 20%", leak, cooler == 20, high),
        ("leak, cooler at 3%", leak, cooler == 3, high),
        ("cooler", cooler, cooler > 0, high),
        ("valve, cooler at 20%", valve, cooler == 20, high),
    ]:
        first, answer, _ = method(cycles[rows & known], faults[rows & known]).judge(cycles[rows & ~known])
        lines.append(f"\n    {name:24} {accuracies(first, answer, faults[rows & ~known])}")
    return "".join(lines)


def hydraulic_unknown(method, folder):
    """A library of one part's conditions meets another part's fault.

    The "known" cycles are not quite so: a lower pressure is itself a fault, of the accumulator.
    """
    cycles, cooler, valve, leak, pressure = rig(folder)
    high, ends, sound, lines = pressure >= 115, np.isin(pressure, (90, 130)), valve == 100, []
    tight, cool, warm, hot, turns = leak == 0, cooler == 100, cooler == 20, cooler == 3, np.isin(pressure, (100, 130))
    for name, faults, rows, new, known in [
        ("coolers meet a leak", cooler, sound & tight, sound & ~tight & cool, high),
        ("the same, low to high", cooler, sound & tight, sound & ~tight & cool, ~high),
        ("the same, ends to middle", cooler, sound & tight, sound & ~tight & cool, ends),
        ("the same, 100 and 130", cooler, sound & tight, sound & ~tight & cool, turns),
        ("the same, cooler at 20%", cooler, sound & tight, sound & ~tight & warm, high),
        ("leaks meet a cooler", leak, sound & cool, sound & tight & ~cool, high),
        ("leaks meet a valve", leak, sound & cool, (valve == 73) & tight & cool, high),
        ("the same, 100 and 130", leak, sound & cool, (valve == 73) & tight & cool, turns),
        ("the same, 20%, from low", leak, sound & warm, (valve == 73) & tight & warm, ~high),
        ("the same, cooler at 3%", leak, sound & hot, (valve == 73) & tight & hot, high),
        ("valves meet a leak", valve, tight & cool, sound & ~tight & cool, high),
        ("the same, 100 and 130", valve, tight & cool, sound & ~tight & cool, turns),
        ("the same, cooler at 20%", valve, tight & warm, sound & ~tight & warm, high),
        ("the same, cooler at 3%", valve, tight & hot, sound & ~tight & hot, high),
    ]:
        model = method(cycles[rows & known], faults[rows & known])
        lines.append(
            f"\n    {name:24} {unknown_shares(*([model.judge(cycles[each])[1]] for each in (new, rows & ~known)))}"
        )
    return "".join(lines)


def tep(method, folder, healthy=True):
    def run(name):
        return np.loadtxt(next(folder.glob(f"tep/{name}.dat*")))

    faults = np.arange(1, 22)
    model = method(np.array([run(f"d{each:02}") for each in faults]), faults, None, run("d00").T if healthy else None)
    windows = np.concatenate([run(f"d{each:02}_te")[TEP_ONSET:].reshape(-1, TEP_ROWS, 52) for each in faults])
    return accuracies(*model.judge(windows)[:2], np.repeat(faults, len(windows) // len(faults)))


def tep_without_healthy(method, folder):
    return tep(method, folder, healthy=False)


TASKS = {
    hydraulic: (Discriminant,),
    hydraulic_unknown: (Discriminant,),
    cwru_families: (Discriminant,),
    cwru_families_one_load: (),
    cwru: (Forest, Hmmlearn),
    cwru_unknown: (Forest, Hmmlearn),
    tep: (Forest, Hmmlearn),
    tep_without_healthy: (),
}

if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    for task, baselines in TASKS.items():
        for method in (Statewise, *baselines) if task.__name__ in (sys.argv[1:] or [task.__name__]) else ():
            print(
                f"{task.__name__:22} {method.__name__:12} {task(method, Path(os.environ['STATEWISE_DATA']))}",
                flush=True,
            )
