"""Timing that all benchmarks share."""

import time

import numpy as np


def seconds(call, budget=1.0, least=3):
    """The median time of a warm call, repeated for about `budget` seconds. A call far over budget runs once more."""
    call()
    times = []
    while sum(times) < budget or (len(times) < least and sum(times) < 4 * budget):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))
