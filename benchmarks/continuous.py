"""What continuous time costs over a plain chain: five Gaussian states, simulated rows, and a different gap before each.

It prints ratios of process CPU time on one thread, the best of several runs.
"""

import time
import warnings

import numpy as np
import polars as pl

import statewise as sw

STATES, ROWS, RUNS = 5, 300_000, 3


def seconds(call):
    call()
    found = []
    for _ in range(RUNS):
        begin = time.process_time()
        call()
        found.append(time.process_time() - begin)
    return min(found)


def main():
    warnings.filterwarnings("ignore", "The time steps are uneven")  # the plain chain ignores them on purpose
    rng = np.random.default_rng(0)
    chain = sw.Continuous(
        rng.uniform(0.01, 0.09, (STATES, STATES)) * (1 - np.eye(STATES)), start=np.full(STATES, 1 / STATES)
    )
    emission = sw.Gaussian("diag", means=2.0 * np.arange(STATES)[:, None], covariances=np.ones((STATES, 1)))
    settings = {"emission": emission, "max_iter": 10, "tol": 0, "n_jobs": 1}
    continuous = sw.HMM(chain=chain, **settings)
    plain = sw.HMM(start=chain.start, transitions=continuous.transitions_.copy(), **settings)
    times = rng.exponential(size=ROWS).cumsum()
    frame = pl.DataFrame({"t": times, "x": continuous.sample(ROWS, 0, inputs=times)[0][:, 0]})
    for name, length in [("one sequence", ROWS), ("sequences of 100", 100)]:
        data = sw.Sequences(frame.with_columns(unit=np.arange(ROWS) // length), by="unit", time="t")
        for job in ("score", "predict_proba", "predict", "fit"):
            ours, base = (
                seconds(
                    lambda model=model, job=job, data=data: getattr(sw.HMM(**model.get_params(deep=False)), job)(data)
                )
                for model in (continuous, plain)
            )
            print(f"{name:18}{job:15}{ours / base:5.1f} times a plain chain ({1e9 * ours / ROWS:.0f} ns a row)")


if __name__ == "__main__":
    main()
