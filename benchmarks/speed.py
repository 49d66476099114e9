"""score, decode and one EM step beside hmmlearn and dynamax: all warm, in float64, after checking that answers agree.

    python benchmarks/speed.py [--avx2] [core | random [SEED] | special | small | SHAPE...]

With --avx2, a machine that has AVX-512 holds statewise, the peers, NumPy and BLAS to AVX2.
Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE if they are set, since they slow the peers.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from clock import geometric_mean, seconds
from peers import EM_STEPS, Shape, dynamax_calls, hmmlearn_calls, simulate, statewise_calls

from statewise.engine.threads import thread_count

CORE = [
    Shape("long", "full", 4, 3, (1_000_000,)),
    Shape("fleet", "diag", 8, 14, (200,) * 1000),
    Shape("wide", "full", 16, 32, (10_000,) * 10),
    Shape("symbols", "symbols", 16, 100, (250,) * 2000),
    Shape("states", "symbols", 128, 500, (250,) * 200),
    Shape("mixture", "mixture", 5, 13, (100,) * 1000, 4),
    Shape("ar", "ar", 8, 6, (20_000,) * 10, 3),
]
SPECIAL = [
    Shape("left-right", "diag", 50, 14, (200,) * 1000, left_right=True),
    Shape("two", "diag", 2, 1, (1_000_000,)),
    Shape("three", "diag", 3, 1, (1_000_000,)),
    Shape("shorter", "diag", 3, 1, (100_000,)),
    Shape("many-ar", "ar", 20, 10, (10_000,) * 5, 2),
]
SMALL = [
    Shape(f"small-{kind}", kind, 3, 10 if kind == "symbols" else 2, (500,)) for kind in ("full", "diag", "symbols")
]
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def random_shapes(seed, count=12):
    """2 to 200 states, 1 to 40 columns, and 1 to 3,000 ragged sequences, with rows enough for about 2e8 multiply-adds."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        states, width, sequences = (
            round(np.exp(rng.uniform(*np.log(ends)))) for ends in [(2, 200), (1, 40), (1, 3000)]
        )
        emission, depth = ["full", "diag", "symbols", "mixture", "ar"][index % 5], int(rng.integers(2, 5))
        shape = Shape(f"random {index}", emission, states, width * 10 if emission == "symbols" else width, (1,), depth)
        rows = np.clip(2e8 / multiply_adds(shape, "score"), 200 * states, 500_000)
        rows = max(rows, 4 * states * width * (depth + 1) * (emission == "ar"))  # else EM has no optimum
        shares = (
            np.ones(min(sequences, int(rows) // 500 + 1)) if emission == "ar" else rng.lognormal(0, 0.7, sequences)
        )  # only dynamax has AR
        lengths = np.maximum(rows * shares / shares.sum(), 10).astype(int)
        yield Shape(
            shape.name, emission, states, shape.width, tuple(lengths.tolist()), depth * (emission in ("mixture", "ar"))
        )


def multiply_adds(shape, task):
    """Per row, the least arithmetic that a dense method needs, leaving out exponentials."""
    k, d, design = shape.states, shape.width, shape.width * (shape.depth + 1)
    density, moments = {
        "full": (d * (d + 3) / 2, (d + 1) * (d + 2) / 2),
        "diag": (2 * d, 2 * d),
        "mixture": (2 * d * shape.depth, 2 * d * shape.depth),
        "ar": (d * d * shape.depth + d * (d + 3) / 2, (design + 1) * (design + 2) / 2),
        "symbols": (0, 1),
    }[shape.emission]
    moves = 2 * k if shape.left_right else k * k
    return k * density + moves + (task == "em") * (k * moments + 2 * moves)


def machine_limits():
    """dgemm's multiply-adds a second, and the bytes a second that all cores can read from memory."""
    square, threads = np.ones((2000, 2000)), thread_count(None)
    parts = np.ones((threads, 100_000_000 // threads))
    with ThreadPoolExecutor(threads) as pool:
        return 2000**3 / seconds(lambda: square @ square), parts.nbytes / seconds(lambda: list(pool.map(np.max, parts)))


def check(shape, model, x, task, ours, name, theirs):
    """Stop unless the peer gives the same answer."""
    if name == "dynamax" and shape.emission == "ar":  # it scores the first rows against lags of zero
        parts = x.reshape(len(shape.lengths), -1, shape.width)
        padded = np.pad(parts, [(0, 0), (shape.depth, 0), (0, 0)])
        ours = (
            model.score(padded) if task == "score" else ours
        )  # the start is then a few steps early: see the tolerance
    if isinstance(theirs, np.ndarray):
        agrees = np.mean(model.predict(x, lengths=shape.lengths) == theirs) > 0.999 - 4 * shape.depth / shape.lengths[
            0
        ] * (shape.emission == "ar")
    else:
        exact = name == "hmmlearn" and (task, shape.emission) != ("em", "mixture")
        exact |= task == "score" and shape.emission != "ar"
        agrees = abs(theirs / ours - 1) < (1e-8 if exact else 2e-2)  # the others differ by their built-in priors
    if not agrees:
        sys.exit(f"{shape.name} {task}: statewise gives {ours}, {name} gives {theirs}")


def measure(shape, limits):
    """Print a line for each task, and yield its ratio and its share of the machine's limit."""
    model, x = simulate(shape)
    peers = {"hmmlearn": hmmlearn_calls(model, x, shape), "dynamax": dynamax_calls(model, x, shape)}
    print(shape)
    for task, call in statewise_calls(model, x, shape).items():
        steps, answer, times = EM_STEPS if task == "em" else 1, call(), {}
        for name, calls in peers.items():
            if task in calls:
                answers = []
                times[name] = seconds(lambda: answers.append(calls[task]()), 0.5) / steps  # noqa: B023
                check(shape, model, x, task, answer, name, answers[-1])
        time.sleep(0.2)  # the peers' threads spin for a while
        ours = seconds(call, 0.5) / steps
        share = max(shape.rows * multiply_adds(shape, task) / limits[0], x.nbytes / limits[1]) / ours
        ratio, others = min(times.values()) / ours, "".join(f"  {name} {1e3 * t:9.3f}" for name, t in times.items())
        print(f"  {task:6} {ratio:6.1f}x  {share:4.0%} of limit   ms: statewise {1e3 * ours:7.3f}{others}", flush=True)
        yield ratio, share


def main(what="core", *rest):
    if what == "--avx2":  # the libraries read these as they load
        os.execve(sys.executable, [sys.executable, __file__, *rest], os.environ | AVX2)
    named = [shape for shape in CORE + SPECIAL + SMALL if shape.name in (what, *rest)]
    shapes = {"core": CORE, "special": SPECIAL, "small": SMALL}.get(what, named)
    shapes = list(random_shapes(int(rest[0]) if rest else 0)) if what == "random" else shapes
    limits = machine_limits()
    print(f"dgemm {2 * limits[0] / 1e9:.0f} GFLOP/s, memory {limits[1] / 1e9:.0f} GB/s, {thread_count(None)} threads")
    ratios, shares = np.array([cell for shape in shapes for cell in measure(shape, limits)]).T
    print(f"geometric mean {geometric_mean(ratios):.1f}x, worst cell {ratios.min():.1f}x", end="; ")
    print(f"{np.sum((ratios < 10) & (shares < 0.5))} of {len(ratios)} cells are under 10x and under half of the limit")


if __name__ == "__main__":
    main(*sys.argv[1:])
