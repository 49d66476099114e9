"""Series with known regimes, real and simulated, and the measures of a segmentation."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter, sawtooth
from scipy.special import entr

SETS = ("utsa", "tssb", "skab", "mocap", "actrectut", "synthetic", "occupancy", "cnc-mill")


class Case(NamedTuple):
    group: str
    name: str
    x: np.ndarray
    truth: np.ndarray  # -1 where it is not known


def case(group, name, x, truth=None):
    x = np.asarray(x, float).reshape(len(x), -1)
    return Case(group, name, x, np.zeros(len(x), int) if truth is None else np.unique(truth, return_inverse=True)[1])


def covering(truth, found):
    """The mean, over the true segments by their length, of the best intersection over union with a found one."""
    true, made = (np.r_[0, np.flatnonzero(np.diff(path)) + 1, len(path)] for path in (truth, found))
    cuts = np.union1d(true, made)  # each piece between two cuts is all that one true and one found segment share
    first, second = (np.searchsorted(edges, cuts[:-1], side="right") - 1 for edges in (true, made))
    shared, best = np.diff(cuts), np.zeros(len(true) - 1)
    np.maximum.at(best, first, shared / (np.diff(true)[first] + np.diff(made)[second] - shared))
    return np.diff(true) @ best / len(truth)


def score(group, truth, found):
    """One figure, quick enough for every answer of every series: the group's measures, with NMI standing in for AMI."""
    if group in ("noise", "slow noise", "rhythm", "trend"):
        return float(found.max() == 0)
    truth, found = truth[truth >= 0], found[truth >= 0]
    if len(truth) < 2:
        return 0.0
    counts = np.bincount(truth * (width := found.max() + 1) + found, minlength=(truth.max() + 1) * width).reshape(
        -1, width
    )
    tables = counts.ravel(), counts.sum(axis=1), counts.sum(axis=0)
    if group in ("mocap", "actrectut", "synthetic"):
        both, first, second = (each @ (each - 1.0) / len(truth) / (len(truth) - 1) for each in tables)
        return (both - first * second) / max((first + second) / 2 - first * second, 1e-9)
    both, first, second = (entr(each / len(truth)).sum() for each in tables)
    information = 2 - 2 * both / (first + second) if first + second else 1.0
    return information if group in ("occupancy", "cnc-mill", "hapt") else (covering(truth, found) + information) / 2


def real(data: Path, half: int) -> Iterator[Case]:
    """Every other series of each set, by name. The design and the rule have seen half 0 only."""
    for group in SETS:
        for path in sorted((data / "regimes" / group).glob("*.parquet"))[half::2]:
            table = pl.read_parquet(path)
            yield case(group, path.stem, table.drop("state").to_numpy(), table["state"].to_numpy())


def recut(data: Path, rng) -> Iterator[Case]:
    """Half 0 backwards, thinned, cropped and shuffled, and recordings of three other sets."""
    for group, name, x, truth in real(data, 0):
        yield Case(group, name, x[::-1], truth[::-1])
        edges = np.r_[0, np.flatnonzero(np.diff(truth)) + 1, len(x)]
        for _ in range(1 + 2 * (group in ("tssb", "mocap", "actrectut", "occupancy"))):
            rows = slice(
                *(rng.uniform([0, 0.8], [0.2, 1]) * len(x)).astype(int),
                2 if len(x) > 7000 and rng.random() < 0.5 else 1,
            )
            yield case(group, f"{name}, cropped", x[rows], truth[rows])
        if group in ("tssb", "mocap"):
            longest = np.diff(edges).argmax()
            yield case("one real regime", name, x[edges[longest] : edges[longest + 1]])
        if group in ("tssb", "utsa") and len(edges) > 3:
            parts = [
                part
                for stay in np.split(np.arange(len(x)), edges[1:-1])[-3:]
                for part in np.array_split(stay, 1 + (len(stay) > 900))
            ]
            rows = np.concatenate([parts[place] for place in rng.permutation(len(parts))])
            yield case("shuffled", name, x[rows], truth[rows])
    phones = pl.read_parquet(data / "hapt/signals.parquet")
    for first, count in [*((first, 1) for first in range(1, 62, 6)), (1, 4), (7, 8), (13, 18)]:
        table = phones.filter(pl.col("experiment").is_between(first, first + count - 1))
        activity = table["activity"].to_numpy().astype(int)  # 0 is no label, and from 7 on they are transitions
        x = table.select("^(acc|gyro)_.$").to_numpy().astype(float)
        yield Case("hapt", f"{count} from {first}", x, np.where(activity > 6, 0, activity) - 1)
    for path in sorted((data / "mocap6").glob("*.csv")):
        table = pl.read_csv(path)
        yield case("mocap6", path.stem, table[:, :12].to_numpy(), table["action_id"].to_numpy())
    bearings = pl.read_csv(data / "cwru/index.csv").filter(load=0)["file"].to_list()
    for _ in range(6):
        truth = stays(rng, 16_000, rng.integers(2, 6), 2000)
        signals = np.array(
            [np.load(data / "cwru" / name)["de"][: len(truth)] for name in rng.choice(bearings, 6, replace=False)]
        )
        yield case("cwru", "joined", signals[truth, np.arange(len(truth))], truth)


def stays(rng, rows, states, stay):
    lengths = (
        stay * (rng.uniform(0.5, 1.5, 2 * rows // stay + 2) if rng.random() < 0.8 else np.ones(rows // stay + 1))
    ).astype(int)
    return np.repeat(np.cumsum(rng.integers(1, states, len(lengths))) % states, lengths)[:rows]


def slow_noise(rng, rows, memory, columns=1):
    gain = np.sqrt(1 - memory**2) or 1
    return lfilter([gain], [1, -memory], rng.normal(size=(rows + 500, columns)), axis=0)[500:]


def without_regimes(rng) -> Iterator[Case]:
    """One draw of each kind of simulated series whose answer is one state."""

    def shape():
        rows = int(rng.choice([60, 150, 300, 600, 1000, 2000, 3000, 6000, 12_000, 50_000]))
        return rows, int(rng.choice([1, 1, 1, 2, 4, 10]))

    def noisy(signal):
        return signal + rng.choice([0, 0.02, 0.1, 0.3]) * rng.normal(size=len(signal))

    yield case("noise", "normal", rng.normal(size=shape()))
    yield case("noise", "heavy", rng.standard_t(rng.choice([1, 2, 3]), shape()))
    yield case("noise", "skewed", rng.lognormal(0, rng.choice([0.5, 1, 2]), shape()))
    yield case("noise", "counts", rng.poisson(rng.choice([0.1, 0.5, 3]), shape()))
    yield case("noise", "wide", rng.normal(size=(300, rng.choice([40, 200]))))
    rows, columns = shape()
    yield case("noise", "held", rng.normal(size=(rows, columns)).repeat(rng.choice([3, 10]), axis=0)[: max(rows, 1000)])
    for memory in 0.8, 0.95, 0.99, 1:
        rows, columns = shape()
        yield case("slow noise", f"memory {memory}", slow_noise(rng, rows, memory, columns))
    rows, columns = shape()
    yield case("slow noise", "smooth", lfilter([1], [1, -0.95], slow_noise(rng, rows, 0.95, columns), axis=0))
    yield case(
        "slow noise", "walk in noise", slow_noise(rng, rows, 1) * rng.choice([0.03, 0.1]) + rng.normal(size=(rows, 1))
    )
    for name, wave in {
        "sine": np.sin,
        "saw": sawtooth,
        "pulse": lambda phase: np.exp(5 * np.sin(phase) - 5),
        "two tones": lambda phase: np.sin(phase) + np.sin(3 * phase + 1) / 2,
    }.items():
        rows = max(shape()[0], 300)
        period = rng.integers(8, min(60, rows // 10)) if rng.random() < 0.5 else rng.uniform(8, rows / 10)
        yield case("rhythm", f"{name} of {period:.0f} rows", noisy(wave(2 * np.pi * np.arange(rows) / period)))
    for name, curve in {"line": np.positive, "parabola": np.square, "decay": lambda time: np.exp(-3 * time)}.items():
        yield case("trend", name, noisy(curve(np.linspace(0, 1, shape()[0]))))


def with_regimes(rng) -> Iterator[Case]:
    """One draw of each kind of simulated series with states."""

    def drawn(stay, most=4):
        truth = stays(
            rng,
            int(stay * rng.choice([5, 8, 15, 30] if stay > 50 else [30, 100, 300])),
            rng.integers(2, most + 1),
            stay,
        )
        return truth, len(truth), np.arange(len(truth))

    def levels(truth, apart, columns=1):
        return apart * np.c_[rng.permutation(8), rng.normal(size=(8, columns - 1))][truth] + rng.normal(
            size=(len(truth), columns)
        )

    for stay in 10, 30, 100, 400:
        truth, rows, _ = drawn(stay, 6)
        yield case(
            "levels",
            f"stays of {stay}",
            levels(truth, rng.choice([4, 6, 20] if stay < 50 else [2, 4, 10]), rng.choice([1, 1, 2, 6])),
            truth,
        )
    truth, rows, time = drawn(rng.choice([300, 800]), 3)
    yield case("texture", "spread", 3.0**truth * rng.normal(size=rows), truth)
    first, second = rng.normal(size=(2, rows))
    yield case(
        "texture",
        "correlation",
        np.c_[first, np.choose(truth, [0.9, -0.9, 0]) * first + np.choose(truth, [0.44, 0.44, 1]) * second],
        truth,
    )
    yield case(
        "texture", "memory", np.choose(truth, [slow_noise(rng, rows, memory)[:, 0] for memory in (0.9, 0, -0.7)]), truth
    )
    truth, rows, time = drawn(rng.choice([500, 1000]), 3)
    periods = rng.uniform(6, 20) * rng.choice([1.5, 2]) ** truth
    yield case(
        "texture",
        "rhythm",
        np.sin(np.cumsum(2 * np.pi / periods)) + rng.choice([0.05, 0.2, 0.4]) * rng.normal(size=rows),
        truth,
    )
    phase = 2 * np.pi * time / rng.uniform(15, 60)
    shapes = [np.sin(phase), np.sign(np.sin(phase)) * 0.71, sawtooth(phase) * 1.22]
    yield case("texture", "waveform", np.choose(truth, shapes) + 0.1 * rng.normal(size=rows), truth)
    tone = (truth < 2) * np.sin(np.cumsum(rng.uniform(0.1, 0.3) * 2.5**truth))
    yield case("texture", "two speeds and rest", tone + rng.choice([0.1, 0.2, 0.3]) * rng.normal(size=rows), truth)
    truth, rows, time = drawn(400, 5)
    mixed = (
        np.choose(truth, [0, 0, 6, 6, 12])
        + np.choose(truth, [1, 0, 0, 0, 2]) * 2 * np.sin(time / 3)
        + np.choose(truth, [1, 1, 1, 4, 1]) * rng.normal(size=rows) / 2
    )
    yield case("texture", "levels and texture", mixed, truth)
    truth, rows, time = drawn(rng.choice([400, 800]), 3)
    tone, level = np.sin(np.cumsum(rng.uniform(0.1, 0.4) * (1 + (truth == 1)))), rng.choice([2, 10]) * (truth == 2)
    yield case(
        "texture",
        "a rhythm and a level",
        np.c_[tone, level] + rng.choice([0.1, 0.3]) * rng.normal(size=(rows, 2)),
        truth,
    )
    noise = (1 + rng.choice([1.5, 3]) * (truth == 1)) * rng.normal(size=rows)
    yield case("texture", "a spread and a level", noise + rng.choice([5, 30]) * (truth == 2), truth)
    truth, rows, time = drawn(rng.choice([60, 300]), 4)
    yield case("levels", "without noise", truth + rng.choice([0, 0.01]) * rng.normal(size=rows), truth)
    truth = np.arange(rng.choice([600, 3000])) // rng.choice([10, 25, 50]) % rng.integers(2, 4)
    yield case("levels", "like clockwork", rng.choice([5, 10]) * truth + rng.normal(size=len(truth)), truth)
    truth = stays(rng, rng.choice([1000, 3000]), 2, 10)
    yield case("levels", "two, briefly", rng.choice([4, 5]) * truth + rng.normal(size=len(truth)), truth)
    for _ in range(3):  # as in a plant's log, the states are far apart and some are much noisier than others
        truth, rows, time = drawn(rng.choice([60, 200]), 5)
        means, deviations = rng.normal(0, 20, (5, 4)), rng.lognormal(0, 0.8, (5, 1)) * rng.uniform(0.7, 1.4, (5, 4))
        yield case(
            "levels", "uneven noise", rng.normal(means[truth], deviations[truth])[:, : rng.integers(2, 5)], truth
        )
    truth, rows, time = drawn(200, 4)
    yield case("levels", "near and far", np.choose(truth, [0, 300, 4, 310]) + rng.normal(size=rows), truth)
    for states in 1, 2:
        truth = stays(rng, 6000, 2, 1000) * (states - 1)
        truth[(start := rng.integers(500, 5500)) : start + 30] = states
        yield case(
            "brief",
            f"beside {states}",
            np.choose(truth, [0, 8 if states == 1 else 4, 14])[:, None] + rng.normal(size=(6000, rng.choice([1, 3]))),
            truth,
        )
    truth, rows, time = drawn(rng.choice([150, 400]), 3)
    x = levels(truth, 4)[:, 0]
    yield case(
        "awkward",
        "lagging",
        lfilter([0.15], [1, -0.85], 10.0 * truth, zi=[8.5 * truth[0]])[0] + 0.3 * rng.normal(size=rows),
        truth,
    )
    yield case("awkward", "one of forty", np.c_[x, rng.normal(size=(rows, 39))], truth)
    yield case(
        "awkward",
        "drift and a total",
        np.c_[x, slow_noise(rng, rows, 1), np.cumsum(1 + truth + rng.random(rows))],
        truth,
    )
    yield case("awkward", "a flag", np.c_[x, stays(rng, rows, 2, rng.choice([2, 5, 12]))], truth)
    yield case("awkward", "slow noise", 5 * truth + slow_noise(rng, rows, 0.9)[:, 0], truth)
    yield case("awkward", "spikes", x + (rng.random(rows) < 0.01) * rng.normal(0, 100, rows), truth)
    yield case("awkward", "held", x[::10].repeat(10)[:rows], truth)
    yield case("awkward", "coarse", (x / 3).round(), truth)
    yield case("awkward", "a daily swing", x + 1.5 * np.sin(time / rng.uniform(4, 12)), truth)
    truth = stays(rng, 300, 3, 60)
    yield case("awkward", "wide", rng.normal(size=(3, 200))[truth] + rng.normal(size=(300, 200)), truth)
