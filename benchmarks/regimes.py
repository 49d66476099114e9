"""`Segmenter` with nothing told, on eight public benchmarks, beside plain baselines; and its speed beside CLaP and PELT.

Run: STATEWISE_DATA=folder python benchmarks/regimes.py [accuracy] [speed] [growth]
`speed` needs the bench extra.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import regimes_cases as cases
from clock import seconds
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

import statewise as sw

DATA = Path(os.environ["STATEWISE_DATA"])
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
    """Every fifth held-out series of the sets with published times. Each peer has compiled its code before it is timed."""
    from claspy.state_detection import AgglomerativeCLaPDetection
    from ruptures import KernelCPD, Pelt

    def standard(x):
        return (x - x.mean(axis=0)) / x.std(axis=0)

    def penalty(x):
        return 2 * x.shape[1] * np.log(len(x))

    methods = {
        "statewise": segmented,
        "CLaP": lambda x: AgglomerativeCLaPDetection().fit_predict(np.squeeze(x)),
        "Pelt": lambda x: Pelt().fit_predict(standard(x), penalty(x)),
        "KernelCPD, its PELT in C": lambda x: KernelCPD().fit_predict(standard(x), pen=penalty(x)),
    }
    sample = [case for case in cases.real(DATA, 1) if case.group in ("utsa", "tssb", "skab")][::5]
    times = []
    for case in [min(sample, key=lambda case: case.x.size), *sample]:
        spent = {}
        for name, method in methods.items():
            with suppress(ValueError):  # CLaP fails where a fold holds one class
                began = time.perf_counter()
                method(case.x)
                spent[name] = time.perf_counter() - began
        print(case.name, case.x.shape, {name: round(each, 3) for name, each in spent.items()}, flush=True)
        times.append(spent)
    table = pl.DataFrame(times[1:]).drop_nulls()
    for name in list(methods)[1:]:
        total, each = table[name].sum() / table["statewise"].sum(), (table[name] / table["statewise"]).log().mean()
        print(
            f"{name} over statewise, {len(table)} series: {total:.3g} in total, {np.exp(each):.3g} as a geometric mean"
        )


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
