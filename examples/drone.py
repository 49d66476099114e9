"""Say whether a drone's infrared camera sees a human, a dog or nothing, on simulated flights with 9 labelled frames.

Each flight is fitted on its own. Usage: python examples/drone.py [FLIGHTS [FIRST_SEED]]
"""

import logging
import sys

import numpy as np
import polars as pl
from hmmlearn.hmm import GaussianHMM

import statewise as sw

STATES = ["human", "dog", "empty"]
MEANS, DEVIATIONS = np.array([0.65, 0.35, 0.15]), np.array([0.12, 0.10, 0.08])
FRAMES, STEP, LABELLED, DROPPED = 180, 0.5, 9, 0.05  # STEP is in seconds
HMMLEARN_STARTS = np.random.RandomState(0)  # a fresh random start for each flight, as by default, but repeatable


def simulate(seed):
    """A flight's readings, every frame's true state, and the labels that a fit may see."""
    rng = np.random.default_rng(seed)
    stays = rng.integers(10, 51, FRAMES // 10)  # 5 to 25 seconds
    state = np.repeat((rng.integers(3) + np.cumsum(rng.integers(1, 3, len(stays)))) % 3, stays)[:FRAMES]
    drift = np.linspace(0, rng.uniform(-0.1, 0.1), FRAMES) + np.cumsum(rng.normal(0, 0.003, FRAMES))
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(turn := rng.normal(0, 0.05, FRAMES))
    readings = {
        "confidence": np.clip(MEANS[state] + drift + DEVIATIONS[state] * rng.normal(size=FRAMES), 0, 1),
        "east_m": np.cumsum(2.5 * np.cos(heading)) + rng.normal(0, 1.5, FRAMES),
        "north_m": np.cumsum(2.5 * np.sin(heading)) + rng.normal(0, 1.5, FRAMES),
        "height_m": 30 + np.cumsum(rng.normal(0, 0.2, FRAMES)),
        "gyro_rad_s": turn / STEP + rng.normal(0, 0.02, FRAMES),
    }
    kept = rng.random(FRAMES) >= DROPPED
    truth, labels = np.array(STATES, object)[state], np.full(FRAMES, None)
    chosen = rng.choice(np.flatnonzero(kept), LABELLED, replace=False)
    labels[chosen] = truth[chosen]
    return pl.DataFrame({name: np.where(kept, values, np.nan) for name, values in readings.items()}), truth, labels


def hmmlearn_defaults(flight, labels):
    """hmmlearn takes no gaps, so a dropped frame repeats the one before."""
    values = flight.fill_nan(None).fill_null(strategy="forward").fill_null(strategy="backward").to_numpy()
    return GaussianHMM(3, random_state=HMMLEARN_STARTS).fit(values).predict(values)


def our_defaults(flight, labels):
    return sw.HMM(3).fit(flight).predict(flight)


def with_knowledge(flight, labels):
    """The camera's rated means and deviations are known, and that they may drift by about 0.1."""
    model = sw.HMM(
        STATES,
        stays=30,
        prior=sw.Prior(
            means=MEANS[:, None], mean_rows=10, covariances=DEVIATIONS[:, None, None] ** 2, covariance_rows=20
        ),
        bounds=sw.Bounds(
            means={state: (mean - 0.1, mean + 0.1) for state, mean in zip(STATES, MEANS, strict=True)},
            deviations=(0.05, 0.15),
        ),
    )
    return model.fit(flight, labels).predict(flight, labels)


def measure(method, columns, flights):
    """Macro F1 is the mean over flights, and the switch error the mean over all matched switches."""
    results = [
        sw.metrics.evaluate(
            truth, method(flight.select(columns), labels), match=method is not with_knowledge, step=STEP
        )
        for flight, truth, labels in flights
    ]
    table = pl.DataFrame([result.to_dict() for result in results]).fill_nan(0)
    matched, missed, spurious = (table[f"switches.{name}"].sum() for name in ("matched", "missed", "spurious"))
    error = (table["switches.error"] * table["switches.matched"]).sum() / matched
    counts = f"{missed} of {matched + missed} missed, {spurious} spurious"
    return f"F1 {table['f1'].mean():.3f}, switch error {error:.2f} s, {counts}"


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    count, first = [*map(int, sys.argv[1:]), *(200, 0)[len(sys.argv) - 1 :]]
    flights = [simulate(seed) for seed in range(first, first + count)]
    for method, columns in [
        (with_knowledge, "confidence"),
        (hmmlearn_defaults, "*"),
        (our_defaults, "*"),
        (hmmlearn_defaults, "confidence"),
        (our_defaults, "confidence"),
    ]:
        print(
            f"{method.__name__}, on {columns.replace('*', 'all columns')}: {measure(method, columns, flights)}",
            flush=True,
        )
