"""What people wait for: each command and each main feature, whole and with default settings, on real files of three sizes.

STATEWISE_DATA=... python benchmarks/waiting.py [NAME ...] [--rows 1000 30000 1000000] [--limit SECONDS]

A NAME is the start of a line's name, or "commands", or "library". Each cell is a process of its own, with the compiled
code already cached. A command is timed from start to exit, and a feature of the library without imports and reading.
Growth is the power of the rows that the seconds follow between two sizes: 1 is linear.

Logs are the first rows of HAPT, and fleets the same rows in units of 250. Lives are the engines of C-MAPSS FD001, and
snapshots those of a FEMTO bearing; both are repeated to reach the larger sizes.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import chdir
from itertools import cycle, pairwise
from pathlib import Path

UNIT_ROWS, SNAPSHOT_ROWS, MODEL_ROWS, WARMING_ROWS = 250, 2560, 30_000, 1000
LOG, LABELLED = "{rows}/log.csv --by experiment", "{rows}/labelled.csv --by experiment --labels activity"
# The models that other commands read. Each is made once, so that only the rows differ between sizes.
MODELS = {
    "hmm.json": f"fit {LABELLED} --lags 1 -o hmm.json",
    "monitor.json": f"monitor fit {LOG} -o monitor.json",
    "faults.json": "diagnose add faults.json {rows}/faults.csv --by unit --labels fault",
    "life.json": "life fit {rows}/lives.csv --by unit --time cycle -o life.json",
}
COMMANDS = {
    "segment": f"segment {LOG}",
    "segment --report": f"segment {LOG} --report out.html",
    "segment --states 12 --lags 2": f"segment {LOG} --states 12 --lags 2",
    "fit": f"fit {LOG} -o out.json",
    "select": f"select {LOG}",
    "decode": f"decode hmm.json {LOG} -o out.csv",
    "score": f"score hmm.json {LOG}",
    "show": f"show hmm.json {LOG}",
    "forecast": f"forecast hmm.json {LOG}",
    "sample": "sample hmm.json --rows {rows} -o out.csv",
    "evaluate": f"evaluate hmm.json {LABELLED}",
    "watch": "watch hmm.json --by experiment",
    "cluster": "cluster {rows}/fleet.csv --by unit",
    "monitor fit": f"monitor fit {LOG} -o out.json",
    "monitor accept": f"monitor accept monitor.json {LOG} -o out.json",
    "monitor check": f"monitor check monitor.json {LOG}",
    "diagnose add": "diagnose add out.json {rows}/faults.csv --by unit --labels fault",
    "diagnose run": "diagnose run faults.json {rows}/fleet.csv --by unit",
    "life features": "life features {rows}/snapshots -o out.csv",
    "life fit": "life fit {rows}/lives.csv --by unit --time cycle -o out.json",
    "life predict": "life predict life.json {rows}/lives.csv --by unit --time cycle",
}
# What is done beforehand, and what is timed.
FEATURES = {
    "Segmenter": ("", "sw.Segmenter().fit(log).predict(log)"),
    "HMM(4)": ("", "sw.HMM(4).fit(log)"),
    "HMM()": ("", "sw.HMM().fit(log)"),
    "HMM(), lags open": ("", "sw.HMM(emission=sw.Autoregressive()).fit(log)"),
    "sw.select": ("", "sw.select(log)"),
    "summary(X)": ("model = sw.HMM(4, sw.Autoregressive(1)).fit(log)", "model.summary(log)"),
    "estimates": ("model = sw.HMM(3, sw.Gaussian('diag')).fit(log)", "model.estimates(log)"),
    "sw.report": ("model = sw.HMM(4).fit(log)", "sw.report.segment(model, log)"),
    "VariationalHMM": ("", "sw.VariationalHMM().fit(log)"),
    "Continuous": ("", "sw.HMM(3, chain=sw.Continuous()).fit(uneven)"),
    "GLM states": ("", "sw.HMM(3, sw.Regression('acc_x', family='bernoulli')).fit(turning)"),
    "Clusterer": ("", "sw.Clusterer(sw.HMM(3)).fit(fleet)"),
    "Pooled": ("", "sw.Pooled(sw.HMM(3)).fit(fleet)"),
    "Monitor.fit": ("", "sw.Monitor().fit(log)"),
    "Monitor.assess": ("model = sw.Monitor().fit(log)", "model.assess(log)"),
    "Diagnoser.fit": ("", "sw.Diagnoser().fit(fleet, faults)"),
    "Diagnoser.predict": ("model = sw.Diagnoser().fit(fleet, faults)", "model.predict(fleet)"),
    "Prognoser.fit": ("", "sw.Prognoser().fit(lives)"),
    "Prognoser.assess": ("model = sw.Prognoser().fit(lives)", "model.assess(lives)"),
    "Wear": ("", "sw.Wear().fit(lives)"),
}


def write_files(*sizes):
    """A folder for each size, named after it."""
    import numpy as np
    import polars as pl

    data = Path(os.environ["STATEWISE_DATA"])
    phones = pl.read_parquet(data / "hapt/signals.parquet").drop("subject")
    names = ["unit", "cycle", *(f"sensor_{number}" for number in range(1, 25))]
    engines = pl.DataFrame(np.loadtxt(data / "cmapss/train_FD001.txt"), names).cast({"unit": int, "cycle": int})
    for rows in map(int, sizes):
        (folder := Path(str(rows))).mkdir()
        (log := phones.head(rows)).write_csv(folder / "labelled.csv")
        log.drop("activity").write_csv(folder / "log.csv")
        units = log.drop("experiment").with_columns(unit=pl.int_range(pl.len()) // UNIT_ROWS)
        units.drop("activity").write_csv(folder / "fleet.csv")
        fault = pl.format("activity {}", pl.col("activity").first().over("unit"))
        units.with_columns(fault=fault).drop("activity").write_csv(folder / "faults.csv")
        copies = range(math.ceil(rows / len(engines)))
        lives = pl.concat(engines.with_columns(pl.col("unit") + copy * engines["unit"].max()) for copy in copies)
        lives.filter(pl.col("unit") <= lives["unit"][rows - 1]).write_csv(folder / "lives.csv")
        (folder / "snapshots").mkdir()
        files = cycle(sorted((data / "lives/femto-raw/Bearing1_2").iterdir()))
        for number in range(math.ceil(rows / SNAPSHOT_ROWS)):
            shutil.copy(next(files), folder / f"snapshots/{number:05}.csv.gz")


def time_feature(name, rows):
    """Print the seconds of one call, after one on few rows that loads the compiled code."""
    import numpy as np
    import polars as pl

    import statewise as sw

    for size in (WARMING_ROWS, rows):
        log, faults, lives = (pl.read_csv(f"{size}/{each}.csv") for each in ("log", "faults", "lives"))
        kept = np.random.default_rng(0).random(len(log)) < 0.9  # dropping rows makes the times uneven
        names = {
            "sw": sw,
            "log": sw.Sequences(log, by="experiment"),
            "uneven": sw.Sequences(log.with_columns(t=np.arange(len(log)) / 50).filter(kept), "experiment", "t"),
            "turning": log.select("acc_x", left=(pl.col("gyro_x") > 0).cast(float)),
            "fleet": sw.Sequences(faults.drop("fault"), by="unit"),
            "faults": faults["fault"].gather_every(UNIT_ROWS).to_list(),
            "lives": sw.Sequences(lives, by="unit", time="cycle"),
        }
        exec(FEATURES[name][0], names)
        began = time.perf_counter()
        exec(FEATURES[name][1], names)
    print(time.perf_counter() - began)


def run(arguments, limit, source=os.devnull):
    """A Python process's seconds and peak megabytes. This process imports little, since a child's peak starts at its own."""
    for old in Path().glob("out.*"):
        old.unlink()
    with open(source) as given, open("stdout", "w") as printed, open("stderr", "w") as errors:
        began = time.perf_counter()
        child = subprocess.Popen([sys.executable, *map(str, arguments)], stdin=given, stdout=printed, stderr=errors)
        (alarm := threading.Timer(limit, child.kill)).start()
        _, child.returncode, usage = os.wait4(child.pid, 0)
        alarm.cancel()
    if (seconds := time.perf_counter() - began) >= limit:
        raise RuntimeError(f"over {limit:g} s")
    if child.returncode:
        raise RuntimeError(f"failed: {Path('stderr').read_text().strip().rpartition(chr(10))[2]}")
    return seconds, usage.ru_maxrss / 1000


def command(text, rows, limit):
    for model in MODELS.keys() & text.split():
        if text != MODELS[model] and not Path(model).exists():
            command(MODELS[model], MODEL_ROWS, limit)
    source = f"{rows}/log.csv" if text.startswith("watch") else os.devnull
    return run(["-m", "statewise", *text.format(rows=rows).split()], limit, source)


def line(name, sizes, limit):
    """Print one name's cells. The first that fails or runs out of time ends the line."""
    print(f"{name:<30}", end="", flush=True)
    found = []
    try:
        if name in COMMANDS:
            command(COMMANDS[name], WARMING_ROWS, limit)
        for rows in sizes:
            if name in COMMANDS:
                seconds, peak = command(COMMANDS[name], rows, limit)
            else:
                peak = run([__file__, "time_feature", name, rows], limit)[1]
                seconds = float(Path("stdout").read_text().split()[-1])
            found.append((rows, seconds))
            print(f"{seconds:9.2f} s {peak:5.0f} MB", end="", flush=True)
    except RuntimeError as error:
        print(f"   {error}", end="")
    print(" ", *(f"{math.log(b[1] / a[1], b[0] / a[0]):5.2f}" for a, b in pairwise(found)), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["commands", "library"])
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 30_000, 1_000_000])
    parser.add_argument(
        "--limit", type=float, default=120, help="the most seconds for a cell, with what it needs first"
    )
    asked = parser.parse_args()
    groups = {"commands": COMMANDS, "library": FEATURES}
    starts = tuple(each for name in asked.names for each in groups.get(name, [name]))
    os.environ["STATEWISE_DATA"] = str(Path(os.environ["STATEWISE_DATA"]).resolve())
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run([__file__, "write_files", *{*asked.rows, MODEL_ROWS, WARMING_ROWS}], asked.limit)
        print(f"{'':<30}" + "".join(f"{rows:>15,} rows" for rows in asked.rows), " growth")
        for name in COMMANDS | FEATURES:
            if name.startswith(starts):
                line(name, asked.rows, asked.limit)


if __name__ == "__main__":
    children = {each.__name__: each for each in (write_files, time_feature)}
    if sys.argv[1:] and sys.argv[1] in children:
        children[sys.argv[1]](*sys.argv[2:])
    else:
        main()
