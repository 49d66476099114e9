"""The samplers: what a Gibbs sweep costs beside an EM step, a large Geweke test, and the sticky HDP on bee dances.

    python benchmarks/samplers.py [speed [SHAPE...] | geweke [SWEEPS] | bees]

The bees need STATEWISE_DATA.
"""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
from clock import seconds
from peers import simulate
from speed import CORE, SPECIAL

import statewise as sw
from statewise.engine.threads import single_threaded_blas
from statewise.posterior.alignment import Aligner, count_visits
from statewise.posterior.gibbs import Gibbs, target_for

LARGEST_Z = 4.5  # standard errors, over some 500 comparisons


def time_shape(shape):
    """Seconds for an EM step, a sweep, and a sweep that is aligned and counted as a kept draw is."""
    model, x = simulate(shape)
    view = model.view()
    batch, parameters, states = view.batch(x, None, np.array(shape.lengths)), view.parameters, view.states
    target = target_for(model, parameters.emission, states, batch.data)
    gibbs, aligner = Gibbs(target, np.random.default_rng(0)), Aligner(target, batch.path(parameters)[1])
    visits = np.zeros((batch.rows, len(states)), np.int32)

    def kept():
        gibbs.sweep()
        count_visits(gibbs.path, aligner.order(gibbs.path), visits)

    def em_step():
        parameters.updated(target.batch.e_step(parameters, target.rules), target.rules)

    with single_threaded_blas():
        return [seconds(call, 0.5) for call in (em_step, gibbs.sweep, kept)]


def speed(*names):
    for shape in CORE + SPECIAL:
        if shape.emission != "mixture" and (not names or shape.name in names):
            em, sweep, kept = time_shape(shape)
            print(
                f"{shape.name:10} EM step {1e3 * em:7.2f} ms   sweep {sweep / em:4.2f}x   with aligning {kept / em:4.2f}x"
            )


def geweke(sweeps=50_000):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from posterior.geweke import CASES, z_scores

    worst = 0.0
    for case in CASES:
        z = np.abs(z_scores(case, int(sweeps), seed=1))
        print(f"{case:18} {len(z):3} comparisons, largest z {z.max():.2f}", flush=True)
        worst = max(worst, z.max())
    if not worst < LARGEST_Z:
        sys.exit("a sampler does not keep its prior")


def bees():
    for bee in (4, 5, 6):
        dance = pl.read_csv(Path(os.environ["STATEWISE_DATA"]) / "bees" / f"bee{bee}_heading.csv")
        x = dance.select("x", "y", cos=pl.col("theta").cos(), sin=pl.col("theta").sin())
        fits = [sw.StickyHDP(sw.Autoregressive(1), random_state=seed).fit(x) for seed in range(8)]
        scores = [sw.metrics.accuracy(dance["label"], fit.predict(x), match=True) for fit in fits]
        print(f"bee {bee}: accuracy {np.round(scores, 3)} by seed, with {[fit.n_states_ for fit in fits]} states")


if __name__ == "__main__":
    task, *arguments = sys.argv[1:] or ["speed"]
    {"speed": speed, "geweke": geweke, "bees": bees}[task](*arguments)
