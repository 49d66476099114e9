"""Four questions about a simulated railway safety computer, whose cycles lengthen as network interference grows.

Run: python examples/railway.py
"""

import numpy as np
import polars as pl

import statewise as sw

KINDS = ("flooding", "crosstalk", "loose contact")
rng = np.random.default_rng(0)


def simulate(kind, severity):
    """A row for each value of `severity`, which runs from 0 (none) to 1 (the watchdog stops the computer)."""
    rows = len(severity)
    delay, retries, traffic = np.zeros((3, rows))
    if kind == "flooding":
        delay, traffic = 14 * severity, 45 * severity
    elif kind == "crosstalk":
        retries = 9 * severity
        delay = 1.5 * retries
    elif kind == "loose contact":
        delay, traffic = 14 * severity * rng.gamma(6, 1 / 6, rows), -25 * severity
    elif kind == "slow clock":
        delay = -14 * severity
    return pl.DataFrame(
        {
            "cycle_ms": 200 + delay + rng.normal(0, 1, rows),
            "retries": rng.poisson(2 + retries).astype(float),
            "frames": 120 + traffic + rng.normal(0, 4, rows),
        }
    )


def life(kind, rows):
    """Healthy for the first third, then ever worse until it fails."""
    return simulate(kind, np.clip(np.linspace(-0.5, 1, rows), 0, None) ** 1.3)


histories = [life(kind, rng.integers(300, 500)) for kind in KINDS for _ in range(8)]
today = life("crosstalk", 420)[:330]
print("Simulated: crosstalk begins at row 140, the log ends at row 330, and 90 rows are left.")

print("\n1. Is it healthy?")
monitor = sw.Monitor(limits={"cycle_ms": (None, 220)}).fit(simulate(None, np.zeros(8000)))
print(monitor.events(today).select("start", "end", "grade", "check", "sensors"))

print("\n2. How worn is it?")
wear = sw.Wear(["sound", "disturbed", "critical"]).fit(histories)
print(f"The stage is now {wear.predict(today)[-1]}.", wear.onset(today), sep="\n")

print("\n3. Which fault?")
library = sw.Diagnoser()
for kind in KINDS:
    library.add(kind, [simulate(kind, np.linspace(0.2, 1, 200)) for _ in range(3)])
print(library.rank(today[-40:]).select("fault", "probability", "unknown"))
print("A kind that it has never seen is", library.predict(simulate("slow clock", np.ones(40)))[0])

print("\n4. How long has it left?")
outlook = sw.Prognoser().fit(histories).assess(today, costs=(1, 10), lead_time=10)
print(outlook.select("remaining", "low", "high", "book_now", "service_in"))
