"""How time and memory grow with rows, on simulated data. Each measurement runs in a process of its own.

    python benchmarks/scale.py growth [SHAPE...]      the shapes of speed.py, at 1 and 10 times their rows
    python benchmarks/scale.py files [ROWS]           one sequence of 8 columns in a Parquet file; 100 million rows
    python benchmarks/scale.py cluster [ROWS]         the bytes that an EM step moves on a local Dask cluster

`files` needs 8 bytes of disk a cell, in a temporary folder (TMPDIR) that is then removed. Memory is read on Linux.
"""

import multiprocessing
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from clock import seconds
from peers import Shape, simulate, statewise_calls
from speed import CORE

import statewise as sw
from statewise.out_of_core import Tables

SENSORS = Shape("sensors", "full", 4, 8, (10,))
ROWS_AT_ONCE = 1_000_000


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes():
    """The most resident memory that this process has had."""
    lines = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(lines["VmHWM"].split()[0]) * 1024 / 1e6


def in_memory(shape, task):
    """The call's time, and the most memory that Python and NumPy take for it beyond the data."""
    small = replace(shape, lengths=(50,))
    statewise_calls(*simulate(small), small)[task]()
    call = statewise_calls(*simulate(shape), shape)[task]
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return seconds(call, 0.3), peak


def growth(*names):
    for shape in [shape for shape in CORE if shape.name in names] or CORE:
        print(shape)
        larger = replace(shape, lengths=shape.lengths * 10 if len(shape.lengths) > 1 else (10 * shape.rows,))
        for task in ("score", "decode", "em"):
            (short, few), (long, many) = (apart(in_memory, each, task) for each in (shape, larger))
            times = f"{1e3 * short:8.1f} ms, then {1e3 * long:8.1f} ({long / short:4.1f}x)"
            print(f"  {task:6} {times}   adds {few:5.0f} MB, then {many:5.0f}", flush=True)


def write_rows(path, rows):
    model, rng = simulate(SENSORS)[0], np.random.default_rng(1)
    counts = [min(ROWS_AT_ONCE, rows - done) for done in range(0, rows, ROWS_AT_ONCE)]
    frames = (pl.DataFrame(model.sample(count, rng)[0], [f"x{i}" for i in range(8)]) for count in counts)
    Tables(lambda: frames).write(path)


def on_file(task, folder):
    """The task's time, the whole process's peak memory, and what it found."""
    began, scan = time.perf_counter(), sw.scan(folder / "rows.parquet")
    if task == "fit":
        model = sw.HMM(SENSORS.states).fit(scan)
        model.save(folder / "model.json")
        found = f"{model.n_iter_} steps, {model.stop_reason_}"
    elif task == "score":
        found = f"{sw.load(folder / 'model.json').score(scan) / scan.n_rows:.5f} nats a row"
    elif task == "decode":
        sw.load(folder / "model.json").predict(scan).write(folder / "states.parquet")
        found = f"{sw.scan(folder / 'states.parquet').n_rows:,} rows written"
    else:
        found = f"{sum(map(len, sw.load(folder / 'model.json').segments(scan))):,} segments"
    return time.perf_counter() - began, peak_megabytes(), found


def files(rows="100_000_000"):
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "rows.parquet"
        apart(write_rows, path, int(rows))
        print(f"{int(rows):,} rows of 8 columns in one sequence, {path.stat().st_size / 1e9:.1f} GB")
        for task in ("fit", "score", "decode", "segments"):
            taken, peak, found = apart(on_file, task, path.parent)
            print(f"  {task:8} {taken:6.1f} s   peak {peak:5.0f} MB   {found}", flush=True)


def cluster(rows="4_000_000"):
    """Counts all that crosses the loopback interface, so run it on an idle machine."""
    import psutil
    from distributed import Client, LocalCluster

    def count(stage, done, most):
        moved.append(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)

    moved, model = [], simulate(SENSORS)[0]
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as name, LocalCluster(**options) as workers, Client(workers) as client:
        apart(write_rows, path := Path(name) / "rows.parquet", int(rows))
        model.fit(scan := sw.scan(path, client=client), progress=count)
    step, pieces = np.median(np.diff(moved)), -(-scan.n_rows // scan.layout.piece_rows())
    print(
        f"{64e-6 * scan.n_rows:,.0f} MB, {pieces} pieces: a step moves {step / 1e3:,.0f} kB, {step / pieces / 1e3:.0f} a piece"
    )


if __name__ == "__main__":
    {"growth": growth, "files": files, "cluster": cluster}[sys.argv[1] if sys.argv[1:] else "growth"](*sys.argv[2:])
