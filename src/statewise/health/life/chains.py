"""One left-right chain for each fault mode and speed of wear, and a few more for histories that begin in mid-life.

Leaving a chain's last stage is failure. The late chains also attract ordinary units that wear in an unusual way, so a
unit that is not known to be used enters them at odds which held-out new units seldom overcome.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from statewise.errors import InputError
from statewise.health.life.directions import WearDirections, ends, fit_directions
from statewise.limits import check_limit
from statewise.prepare.clusters import cluster_centres, nearest_centre
from statewise.storage import Stored
from statewise.validation import Shapes, require_distributions, require_positive

_MOST_MODES = 8
_UNITS_PER_MODE = 2
_STAGES = 100  # per chain; its timing then varies by at most a tenth of the life
_SHORTEST_STAGE = 1.5  # rows, on average; a stage of one row could never wait
_SPEED_STEP = 0.14  # in log life, about the reach of one chain's own timing
_MOST_SPEEDS = 15
_SPEED_RANGE = 3.0  # standard deviations of log life each way
_LEAST_SPREAD = 0.05  # of log life, however alike the lives seen were
_MODE_PRIOR = 2.0  # units of the fleet's life distribution added to each mode's
_KNOTS = np.array([0, 0.02, 0.05, 0.1, 0.16, 0.24, 0.34, 0.46, 0.6, 0.8, 1])  # share of life left
_SMOOTHING = 3.0  # rows' worth of penalty on a wear curve's bends
_GRID = np.linspace(0, 1, 64) ** 2.5 * 1.5  # where survival is held, in the slowest lives; crowded towards failure
_VARIANCE_PRIOR = 50.0  # rows of all modes' misfit added to each mode's
_ENTRIES = (0.25, 0.5, 0.7, 0.85)  # shares of life at which a history that starts late may begin
_LATE_SPEEDS = np.array([-1.5, 0, 1.5])  # in standard deviations of log life
_LATE_STAGES = 50  # in a whole life; fewer stages are looser in time, which spans the wider steps of speed
UNHEARD_OF = 1e-60  # odds of a late start that change no answer, yet let the evidence for one be read


class Stages(NamedTuple):
    """The chains laid end to end."""

    start: np.ndarray  # (states,) for a unit that is taken to be new
    late_start: np.ndarray  # (states,) for one that is known to be used
    leave: np.ndarray  # (states,) the chance of leaving the stage at each row
    onward: np.ndarray  # (states,) the same, but 0 in a chain's last stage
    means: np.ndarray  # (states, directions) of the innovations
    precisions: np.ndarray  # (states, directions) halved
    constants: np.ndarray  # (states,) half the log of the product of variances
    skipped: np.ndarray  # (states,) the rows run before the history began, if this is its chain
    survival: np.ndarray  # (states, grid) the chance that more rows than that are left


@dataclass(eq=False)
class WearChains(Stored, tag="WearChains"):
    """How a fleet wears: all that is refitted in each fold."""

    directions: WearDirections
    typical_life: float  # the median, in rows
    life_spread: float  # of log life
    curves: np.ndarray  # (modes, knots, directions)
    variances: np.ndarray  # (modes, knots, directions)
    modes: np.ndarray  # (chains,)
    lives: np.ndarray  # (chains,)
    entries: np.ndarray  # (chains,) the share of life that lies before the first row
    shares: np.ndarray  # (chains,) summing to 1 over those from new, and over the others
    late_odds: float = UNHEARD_OF  # that a unit which is taken to be new is not

    @cached_property
    def grid(self) -> np.ndarray:
        """The numbers of rows left at which survival is held."""
        return np.asarray(_GRID * self.typical_life * np.exp(_SPEED_RANGE * self.life_spread))

    @cached_property
    def stages(self) -> Stages:
        """What the filter runs on. It is a thousand times the size of the rest, so it is not saved."""
        chains = map(self._chain, self.modes, self.lives, self.entries, self.shares)
        return Stages(*(np.ascontiguousarray(np.concatenate(parts)) for parts in zip(*chains, strict=True)))

    def _chain(self, mode: int, life: float, entry: float, share: float) -> Stages:
        count = max(int((1 - entry) * min(life / _SHORTEST_STAGE, _LATE_STAGES if entry else _STAGES)), 1)
        stay = np.full(count, max((1 - entry) * life / count, _SHORTEST_STAGE))
        basis = _basis((1 - entry) * (1 - (np.arange(count) + 0.5) / count))
        level, age = basis @ self.curves[mode], np.cumsum(stay) - (stay + 1) / 2
        past = np.cumsum(stay[:, None] * level, axis=0) - (stay[:, None] + 1) / 2 * level
        wait, variance = np.cumsum(stay)[::-1], np.cumsum(stay * (stay - 1))[::-1]
        # A sum of geometric stays is close to the gamma with its moments; it includes the current row.
        survival = special.gammaincc((wait**2 / variance)[:, None], np.outer(wait / variance, self.grid + 1))
        means, variances = innovation(level, past, age, self.directions.baseline_rows), basis @ self.variances[mode]
        start, onward = share * np.eye(1, count)[0], np.append(1 / stay[:-1], 0)
        constants, skipped = np.log(variances).sum(axis=1) / 2, np.full(count, entry * life)
        new, used = start * (self.late_odds if entry else 1) / (1 + self.late_odds), start * (entry > 0)
        return Stages(new, used, 1 / stay, onward, means, 0.5 / variances, constants, skipped, survival)

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        self.directions.check(shapes)
        self.typical_life = float(shapes.check("typical_life", self.typical_life))
        self.life_spread = float(shapes.check("life_spread", self.life_spread))
        self.curves = shapes.check("curves", self.curves, "modes", "knots", "directions")
        self.variances = shapes.check("variances", self.variances, "modes", "knots", "directions")
        self.modes = shapes.check("modes", self.modes, "chains").astype(int)
        self.lives = shapes.check("lives", self.lives, "chains")
        self.entries = shapes.check("entries", self.entries, "chains")
        self.shares = shapes.check("shares", self.shares, "chains")
        self.late_odds = float(shapes.check("late_odds", self.late_odds))
        check_limit("engine states", _STAGES * len(self.lives))
        for kind in (self.entries == 0, self.entries > 0):
            require_distributions("shares", self.shares[kind])
        for name in ("typical_life", "life_spread", "variances", "lives"):
            require_positive(name, np.asarray(getattr(self, name)))
        if not 0 <= self.entries.min() <= self.entries.max() < 1 or self.late_odds < 0:
            raise InputError("its chains begin outside a life")
        if shapes.sizes["knots"] != len(_KNOTS) or not 0 <= self.modes.min() <= self.modes.max() < len(self.curves):
            raise InputError("its chains do not match its wear curves")


def innovation(level: np.ndarray, past_sum: np.ndarray, past_rows: np.ndarray, baseline_rows: np.ndarray) -> np.ndarray:
    """A reading less the unit's baseline as estimated from its earlier rows, scaled back to unit noise."""
    rows = past_rows[:, None] + baseline_rows
    return np.asarray((level - past_sum / rows) / np.sqrt(1 + 1 / rows))


def fit_chains(histories: list[np.ndarray], failed: np.ndarray) -> WearChains:
    """Build the chains from standardised histories without gaps."""
    centre, spread = _log_life(np.array([len(history) for history in histories]), failed)
    directions = fit_directions(histories, failed, float(np.exp(centre)))
    worn = [(histories[unit] - directions.origin) @ directions.weights for unit in np.flatnonzero(failed)]
    logs, (first, last, _) = np.log([len(unit) for unit in worn]), ends(worn)
    centres = cluster_centres(last - first, int(np.clip(len(worn) // _UNITS_PER_MODE, 1, _MOST_MODES)))
    labels = nearest_centre(last - first, centres)
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    fits = [_fit_curve([worn[unit] for unit in group], directions.baseline_rows) for group in members]
    curves, squares, rows = map(np.array, zip(*fits, strict=True))
    pooled = (squares.sum(axis=0) + 1) / (rows.sum(axis=0) + 1)
    variances = np.maximum((squares + _VARIANCE_PRIOR * pooled) / (rows + _VARIANCE_PRIOR), 1)
    chains = []
    for mode, group in enumerate(members):
        own = logs[group]
        # The failed share of a fleet is its short-lived one, so a mode's own lives count only in that proportion.
        trust = failed.mean() * len(own) / (len(own) + _MODE_PRIOR)
        mode_centre = centre + trust * (own.mean() - logs.mean())
        trust *= (len(own) - 1) / (len(own) + _MODE_PRIOR)
        mode_spread = np.sqrt(trust * own.var() + (1 - trust) * spread**2)
        speeds = int(np.clip(np.ceil(2 * _SPEED_RANGE * mode_spread / _SPEED_STEP), 3, _MOST_SPEEDS))
        kinds = [(0.0, np.linspace(-_SPEED_RANGE, _SPEED_RANGE, speeds), 1.0)]
        for entry, scores, share in kinds + [(entry, _LATE_SPEEDS, 1 / len(_ENTRIES)) for entry in _ENTRIES]:
            shares = special.softmax(-(scores**2) / 2) * share * len(own) / len(logs)
            lives = np.exp(mode_centre + mode_spread * scores)
            chains.append((np.full(len(lives), mode), lives, np.full(len(lives), entry), shares))
    modes, lives, entries, shares = map(np.concatenate, zip(*chains, strict=True))
    return WearChains(directions, float(np.exp(centre)), spread, curves, variances, modes, lives, entries, shares)


def _log_life(lengths: np.ndarray, failed: np.ndarray) -> tuple[float, float]:
    """Mean and spread of log life, counting units still running as lower bounds."""
    logs = np.log(lengths)

    def cost(guess: np.ndarray) -> float:
        scores = (logs - guess[0]) / guess[1]
        return float((scores[failed] ** 2 / 2 + np.log(guess[1])).sum() - special.log_ndtr(-scores[~failed]).sum())

    guess = [logs[failed].mean(), logs[failed].std() + _LEAST_SPREAD]
    centre, spread = optimize.minimize(cost, guess, bounds=[(None, None), (_LEAST_SPREAD, None)]).x
    return centre, float(spread * np.sqrt((failed.sum() + 1) / (failed.sum() - 1)))  # allows for the error of both


def _basis(share_left: np.ndarray) -> np.ndarray:
    """Weights of the knots of a piecewise linear wear curve."""
    position = np.interp(share_left, _KNOTS, np.arange(len(_KNOTS)))
    return np.asarray(np.maximum(1 - np.abs(position[:, None] - np.arange(len(_KNOTS))), 0))


def _fit_curve(units: list[np.ndarray], baseline_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Generalised least squares for one mode's curve, each unit having its own baseline.

    Returns the curve and the summed squared misfit near each knot, both (knots, directions), and the rows summed.
    """
    bases = [_basis(np.linspace(1, 0, len(unit))) for unit in units]
    basis_sums = np.array([own.sum(axis=0) for own in bases])
    basis, value_sums = np.concatenate(bases), np.array([unit.sum(axis=0) for unit in units])
    shrink = 1 / (np.array([[len(unit)] for unit in units]) + baseline_rows)  # (units, directions)
    bends = np.diff(np.eye(len(_KNOTS)), 2, axis=0)
    gram = basis.T @ basis + _SMOOTHING * bends.T @ bends
    gram = gram - np.einsum("uk,ud,ul->dkl", basis_sums, shrink, basis_sums)
    moment = basis.T @ np.concatenate(units) - basis_sums.T @ (shrink * value_sums)
    curve = np.linalg.solve(gram, moment.T[..., None])[..., 0].T
    errors = [unit - own @ curve for unit, own in zip(units, bases, strict=True)]
    misfit = [innovation(each, np.cumsum(each, axis=0) - each, np.arange(len(each)), baseline_rows) for each in errors]
    return curve, basis.T @ np.concatenate(misfit) ** 2, basis.sum(axis=0)[:, None]
