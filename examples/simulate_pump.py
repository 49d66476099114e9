"""Write pump.csv, the log of a simulated pump that idles, runs, is throttled and cavitates. No real pump was measured.

python examples/simulate_pump.py
"""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

SENSORS = {"pressure_bar": 2, "flow_l_min": 1, "current_a": 2, "vibration_mm_s": 2}  # and their decimals
REGIMES = {  # each sensor's mean, then its deviation
    "idle": ([1.0, 4.0, 2.1, 0.4], [0.05, 0.6, 0.08, 0.06]),
    "running": ([4.2, 118.0, 11.5, 2.1], [0.12, 3.0, 0.30, 0.25]),
    "throttled": ([5.6, 61.0, 9.0, 2.9], [0.15, 2.5, 0.25, 0.30]),
    "cavitating": ([3.6, 103.0, 10.7, 5.8], [0.40, 8.0, 0.70, 1.10]),
}
SHIFT = [  # regime and minutes
    ("idle", 22),
    ("running", 58),
    ("throttled", 31),
    ("running", 44),
    ("cavitating", 12),
    ("running", 37),
    ("idle", 28),
    ("running", 63),
    ("throttled", 39),
    ("running", 26),
    ("cavitating", 19),
    ("throttled", 24),
    ("running", 52),
    ("idle", 25),
]
START, STEP = datetime(2025, 3, 3, 6), timedelta(seconds=30)


def simulate(seed: int = 0) -> pl.DataFrame:
    """An eight-hour shift, with each row's true regime."""
    rng = np.random.default_rng(seed)
    regimes = [name for name, minutes in SHIFT for _ in range(timedelta(minutes=minutes) // STEP)]
    means, deviations = np.array([REGIMES[name] for name in regimes]).transpose(1, 2, 0)
    readings = rng.normal(means, deviations)
    columns = {name: values.round(SENSORS[name]) for name, values in zip(SENSORS, readings, strict=True)}
    return pl.DataFrame({"time": [START + row * STEP for row in range(len(regimes))], **columns, "regime": regimes})


if __name__ == "__main__":
    simulate().write_csv(Path(__file__).with_name("pump.csv"), datetime_format="%Y-%m-%d %H:%M:%S")
