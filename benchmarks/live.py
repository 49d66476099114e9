"""Live filtering and online EM against their targets, on simulated data: python benchmarks/live.py"""

import itertools
from datetime import datetime, timedelta

import numpy as np
from clock import seconds

import statewise as sw
from statewise.io.live import LineReader
from statewise.io.live_clock import LiveClock
from statewise.io.options import Dialect, ReadOptions

STATES, COLUMNS, MACHINES = 4, 3, 10_000


def simulated_model(rng, topology="ergodic", lags=0):
    transitions = rng.dirichlet(np.ones(STATES), STATES) + 10 * np.eye(STATES)
    if topology == "left-right":
        transitions *= np.eye(STATES) + np.eye(STATES, k=1)
    factors = rng.normal(size=(STATES, COLUMNS, 2 * COLUMNS))
    levels, covariances = rng.normal(size=(STATES, COLUMNS)), factors @ factors.swapaxes(1, 2) / (2 * COLUMNS)
    emission = sw.Gaussian(means=levels, covariances=covariances)
    if lags:
        coefficients = 0.1 * rng.normal(size=(STATES, lags, COLUMNS, COLUMNS))
        emission = sw.Autoregressive(intercepts=levels, coefficients=coefficients, covariances=covariances)
    return sw.HMM(
        emission=emission, start=np.eye(STATES)[0], transitions=transitions / transitions.sum(1, keepdims=True)
    )


def numpy_filter(model):
    """The same step in plain NumPy, with all that can be worked out beforehand."""
    means, transitions, predicted = model.emission_.means, model.transitions_, model.start_
    whiten = np.linalg.inv(np.linalg.cholesky(model.emission_.covariances))
    offsets = np.log(np.einsum("kdd->kd", whiten)).sum(axis=1)

    def update(row):
        nonlocal predicted
        residuals = (whiten @ (row - means)[:, :, None])[:, :, 0]
        densities = offsets - 0.5 * (residuals * residuals).sum(axis=1)
        joint = predicted * np.exp(densities - densities.max())
        joint /= joint.sum()
        predicted = joint @ transitions
        return joint

    return update


def one_row(rng):
    model = simulated_model(rng)
    rows = list(model.sample(2000, 0)[0])
    ours, plain = model.stream().update, numpy_filter(model)
    np.testing.assert_allclose([ours(row) for row in rows], [plain(row) for row in rows], atol=1e-9)

    def each(update, rows=rows):
        return 1e6 * seconds(lambda: [update(row) for row in rows]) / len(rows)

    quick, slow = each(ours), each(plain)
    print(f"update: {quick:.2f} us a row; plain NumPy {slow:.2f} us; {slow / quick:.1f} times faster (target 3)")
    print(f"  rows as lists: {each(ours, [row.tolist() for row in rows]):.2f} us")
    print(f"  left-right: {each(simulated_model(rng, 'left-right').stream().update):.2f} us")
    print(f"  two lags: {each(simulated_model(rng, lags=2).stream().update):.2f} us")
    print(f"  rows with a missing cell: {each(ours, [np.r_[np.nan, row[1:]] for row in rows[:200]]):.0f} us")


def ticks(rng, lags):
    model = simulated_model(rng, lags=lags)
    x = model.sample(MACHINES, 0)[0]
    names = np.array([f"machine-{number}" for number in range(MACHINES * 5 // 4)], dtype=object)
    batch = seconds(lambda: model.filter(x))
    print(
        f"batch filter of {MACHINES:,} rows, {lags} lags: {1e3 * batch:.2f} ms (target for a tick: under 3 times that)"
    )
    arrivals = {
        "the same machines each tick": [names[:MACHINES].tolist()],
        "a different 80% each tick": [
            names[np.sort(rng.permutation(len(names))[:MACHINES])].tolist() for _ in range(8)
        ],
        "the same, in any order": [rng.permutation(names)[:MACHINES].tolist() for _ in range(8)],
        "100 machines, mixed and repeated": [rng.choice(names[:100], MACHINES).tolist() for _ in range(8)],
    }
    for title, keys in arrivals.items():
        fleet, turns = model.stream(fleet=True), itertools.cycle(keys)
        for each in keys * (lags + 1):
            fleet.update(each, x)
        taken = seconds(lambda fleet=fleet, turns=turns: fleet.update(next(turns), x))
        print(f"  {title}: {1e3 * taken:.2f} ms, {taken / batch:.1f} times")


def reading(rng):
    """What `statewise watch` spends on a line before the model sees it."""
    cells = [",".join(f"{x:.3f}" for x in row) for row in rng.normal(size=(20_000, COLUMNS))]
    columns = [f"x{place}" for place in range(COLUMNS)]

    def read(lines):
        clock = LiveClock(20, None)
        roles = {"given_by": None, "time": None, "ignore": (), "words": frozenset(), "columns_were_given": False}
        reader = LineReader(
            columns=columns, width=COLUMNS, dialect=Dialect(), fitted=ReadOptions(), note=print, **roles
        )
        for row in filter(None, map(reader.read, lines)):
            clock.advance("", row.time, reader.time_name, print)

    for spelling in ("%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M:%S"):
        times = (datetime(2024, 1, 31) + timedelta(seconds=row) for row in range(len(cells)))
        lines = [",".join(["time", *columns]), *(f"{t:{spelling}},{x}" for t, x in zip(times, cells, strict=True))]
        print(f"reading a line with {spelling}: {1e6 * seconds(lambda lines=lines: read(lines)) / len(cells):.1f} us")


def one_pass(rng):
    x = simulated_model(rng).sample(1_000_000, 0)[0]
    best = sw.HMM(STATES).fit(x).score(x)
    for step_power in (1.0, 0.6):
        model = sw.HMM(STATES).fit(x[:10_000])
        for part in np.split(x[10_000:], 99):
            model.partial_fit(part, continues=True, step_power=step_power)
        behind = (best - model.score(x)) / len(x)
        print(f"one pass, step_power={step_power}: {behind:.6f} nats a row behind the batch fit (target 0.01)")


if __name__ == "__main__":
    one_row(np.random.default_rng(0))
    ticks(np.random.default_rng(0), lags=0)
    ticks(np.random.default_rng(0), lags=2)
    reading(np.random.default_rng(0))
    one_pass(np.random.default_rng(0))
