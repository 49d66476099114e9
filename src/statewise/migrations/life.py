"""Format 1 held remaining life as a mixture of wear curves. Today's model is fitted to lives simulated from that."""

from typing import TYPE_CHECKING

import numpy as np

from statewise.limits import check_memory
from statewise.storage import Record, migration, retire

if TYPE_CHECKING:
    from statewise.health.life.model import LifeModel

_KNOTS = np.array([0, 0.02, 0.05, 0.1, 0.16, 0.24, 0.34, 0.46, 0.6, 0.8, 1])  # of the curves, as shares of life left
_SPANS = np.array([0.04, 0.12, 0.35])  # of a stream's moving averages, as shares of the typical life
_TIMING = 0.1  # the spread of the logarithm of a life about that of its curve
_UNITS = 60

retire("LifeModel", "OperatingConditions", "WearChains", "WearDirections", "LifeTracks")
retire("LifeCorrection", "LifeCalibration", "HeldOutLives")


class _Simulator:
    def __init__(self, model: Record) -> None:
        self.horizon, self.rng = float(model.arguments["horizon"]), np.random.default_rng(0)
        self.conditions, self.chains = (model.arguments[name].arguments for name in ("conditions", "chains"))
        self.directions = self.chains["directions"].arguments

    def refit(self) -> "LifeModel":
        from statewise.health.life.model import fit_life

        shares, weights = self.chains["shares"] * (self.chains["entries"] == 0), self.directions["weights"]
        check_memory(80 * _UNITS * self.chains["lives"].max() * len(weights), "converting this model")
        units = [self._life(chain) for chain in self.rng.choice(len(shares), _UNITS, p=shares / shares.sum())]
        # Units also differ in ways that have nothing to do with wear.
        rows, aside = np.concatenate(units), np.eye(len(weights)) - weights @ weights.T @ self.directions["noise"]
        values, vectors = np.linalg.eigh(self.directions["total"] - rows.T @ rows / len(rows))
        offsets = (self.rng.normal(size=(_UNITS, len(values))) * np.sqrt(values.clip(0))) @ vectors.T @ aside
        histories = [self._raw(unit + offset) for unit, offset in zip(units, offsets, strict=True)]
        return fit_life(histories, np.ones(_UNITS, bool), self.horizon, self.rng)

    def rows_so_far(self, totals: np.ndarray, recent: np.ndarray, count: int) -> np.ndarray:
        """A smooth history with noise, whose mean and moving averages are those that a stream held."""
        columns = len(totals) - 1
        check_memory(80 * count * columns, "converting this stream")
        if not totals[-1]:
            return np.full((count, columns), np.nan)
        decays = np.append(1, 1 - 2 / (np.maximum(_SPANS * self.chains["typical_life"], 1) + 1))
        averaging = decays[:, None] ** np.arange(count)[::-1]
        averaging /= averaging.sum(axis=1, keepdims=True)
        held = np.vstack([totals[:-1] / totals[-1], recent[:, :columns] / np.maximum(recent[:, -1:], 1e-9)])
        basis, noise = np.linspace(0, 1, count)[:, None] ** [0, 1, 4], self._noise(count)
        smooth = basis @ np.linalg.lstsq(averaging @ basis, held - averaging @ noise, rcond=0.01)[0]
        return self._raw(self.directions["origin"] + smooth + noise)

    def _life(self, chain: int) -> np.ndarray:
        count, mode = int(self.chains["lives"][chain] * self.rng.lognormal(0, _TIMING)) + 1, self.chains["modes"][chain]
        curve, weights = self.chains["curves"][mode], self.directions["weights"]
        curve = curve + self.rng.normal(size=weights.shape[1]) * np.sqrt(self.chains["variances"][mode] - 1)
        curve += self.rng.normal(size=weights.shape[1]) / np.sqrt(self.directions["baseline_rows"])
        wear = np.column_stack([np.interp(np.linspace(1, 0, count), _KNOTS, column) for column in curve.T])
        return np.asarray(self.directions["origin"] + wear @ weights.T @ self.directions["noise"] + self._noise(count))

    def _noise(self, count: int) -> np.ndarray:
        root = np.linalg.cholesky(self.directions["noise"])
        return np.asarray(self.rng.normal(size=(count, len(root))) @ root.T)

    def _raw(self, standardised: np.ndarray) -> np.ndarray:
        condition = self.rng.integers(len(self.conditions["centres"]), size=len(standardised))
        gains = self.conditions["gains"][condition]
        return np.asarray(self.conditions["centres"][condition] + standardised / np.where(gains > 0, gains, np.inf))


@migration("Prognoser")
def _prognoser(old: Record) -> None:
    if "model_" in old.fitted:
        old.fitted |= {"model_": _Simulator(old.fitted["model_"]).refit(), "simulated_": True, "repairs_": None}


@migration("LifeStream", "LifeFleet")
def _stream(old: Record) -> None:
    simulator, tracks = _Simulator(old.arguments.pop("model")), old.fitted.pop("tracks_").arguments
    tracker = old.arguments["questions"].tracker(simulator.refit())
    tracker.begin(np.arange(len(tracks["missed"])), tracks["missed"])
    for slot, count in enumerate(tracks["given"].astype(int)):
        rows = simulator.rows_so_far(tracks["totals"][slot, 0], tracks["recent"][slot], count)
        list(tracker.follow(rows, np.zeros(count, bool), np.full(count, slot), np.zeros(count, bool)))
    old.arguments |= {"tracker": tracker, "step": None}
