"""`Segmenter` with nothing told, on eight public benchmarks, beside plain baselines; and its speed beside CLaP and PELT.

Run: STATEWISE_DATA=folder python benchmarks/regimes.py [accuracy] [speed] [growth]
`speed` needs the bench extra, and CLAP_PYTHON to name a Python with `claspy`, which needs an older Numba than statewise does.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import regimes_cases as cases
from clock import geometric_mean, seconds
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

import statewise as sw

DATA = Path(os.environ["STATEWISE_DATA"])
LONGEST_FOR_PELT = 8000  # rows; its time grows as their square
MEASURES = {"covering": cases.covering, "AMI": adjusted_mutual_info_score, "ARI": adjusted_rand_score}
SHOWN = dict.fromkeys(["utsa", "tssb", "skab"], ("covering", "AMI")) | dict.fromkeys(
    ["occupancy", "cnc-mill"], ("AMI",)
)


def segmented(x):
    return sw.Segmenter().fit(x).predict(x)


def equal_slices(case):
    """The baseline: as many equal slices as there are true states."""
    return np.arange(len(case.x)) * (case.truth.max() + 1) // len(case.x)


def accuracy():
    rows = []
    for half in 0, 1:
        for case in cases.real(DATA, half):
            paths = {("seen", "held out")[half]: segmented(case.x), "equal slices": equal_slices(case)}
            for name in SHOWN.get(case.group, ["ARI"]):
                scores = {method: MEASURES[name](case.truth, path) for method, path in paths.items()}
                rows.append({"set": case.group, "measure": name, "all": next(iter(scores.values())), **scores})
    table = pl.DataFrame(rows, infer_schema_length=None).group_by("set", "measure", maintain_order=True).mean()
    with pl.Config(tbl_rows=-1, float_precision=2):
        print(table.select("set", "measure", "seen", "held out", "all", "equal slices"))


def speed():
    """Every fifth held-out series of the sets with published times. Each method has compiled its code before it is timed."""
    from ruptures import KernelCPD, Pelt

    def pelt_seconds(method, x):
        began = time.perf_counter()
        method().fit_predict((x - x.mean(axis=0)) / x.std(axis=0), pen=2 * x.shape[1] * np.log(len(x)))
        return time.perf_counter() - began

    sample = [case.x for case in cases.real(DATA, 1) if case.group in ("utsa", "tssb", "skab")][::5]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(series := Path(folder, "series.npz"), *sample)
        command = os.environ["CLAP_PYTHON"], Path(__file__).with_name("clap_seconds.py"), series
        clap = json.loads(subprocess.check_output(command))
    peers = {
        "CLaP": clap,
        "Pelt": [pelt_seconds(Pelt, x) if len(x) <= LONGEST_FOR_PELT else None for x in sample],
        "KernelCPD": [pelt_seconds(KernelCPD, x) for x in sample],  # ruptures' PELT in C, for changes of the mean alone
    }
    ours = [seconds(lambda x=x: segmented(x), 0.3) for x in sample]
    print(table := pl.DataFrame({"shape": [str(x.shape) for x in sample], "statewise": ours, **peers}))
    for name in peers:
        both = table.drop_nulls(name)
        total, each = (
            both[name].sum() / both["statewise"].sum(),
            geometric_mean((both[name] / both["statewise"]).to_numpy()),
        )
        print(f"{name} over statewise, {len(both)} series: {total:.3g} in total, {each:.3g} as a geometric mean")


def growth():
    table = pl.read_parquet(DATA / "hapt/signals.parquet")
    for count in 6, 61:
        data = sw.Sequences(
            table.filter(pl.col("experiment") <= count), by="experiment", ignore=["subject", "activity"]
        )
        path, activity = segmented(data), data.align("activity")
        basic = (activity >= 1) & (activity <= 6)
        print(
            f"hapt, {data.n_rows:,} rows: {seconds(lambda data=data: segmented(data)):.2f} s, {len(np.unique(path))} states, "
            f"{np.count_nonzero(np.diff(path)) + 1:,} segments, "
            f"AMI {adjusted_mutual_info_score(activity[basic], path[basic]):.2f}"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "speed", "growth"]:
        {"accuracy": accuracy, "speed": speed, "growth": growth}[part]()
