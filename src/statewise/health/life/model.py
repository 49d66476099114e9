"""The fitted parts together: how they are learned out of fold, and the answer that they give."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statewise.data import Sequences
from statewise.data.stack import running_offsets
from statewise.errors import InputError
from statewise.health.life.calibration import LifeCalibration, fit_calibration, late_odds
from statewise.health.life.chains import WearChains, fit_chains
from statewise.health.life.conditions import OperatingConditions, fit_conditions
from statewise.health.life.correction import LifeCorrection, correction_inputs, fit_correction
from statewise.health.life.quantiles import LEVELS, SCORES, WEIGHTS, by_age, capped_mean, mixed
from statewise.health.life.service import KEPT, HeldOutLives
from statewise.health.life.tracking import Rows, Signs, follow
from statewise.storage import Stored
from statewise.validation import Shapes

_FEWEST_FAILURES = 3  # every fold needs two failures to learn from
_SHORTEST_LIFE = 8  # rows; shorter histories cannot tell wear from noise
_FOLDS = 5
_SMALL_FLEET = 20  # failures; up to here a gain in cross-validation is mostly luck, and there are twice the folds
_MOMENTS = 50  # of each held-out life, which the correction and the calibration learn from
_MOST_REPLAYS = 300  # lives kept for choosing a service rule, which bounds the size of a saved model
_FAILED_SHARE = 0.8  # with fewer failures than this, the finished lives are too short a sample to replay
_UNFAMILIAR_DOUBT, _LATE_DOUBT = 0.5, 0.2  # the share of such a unit's answer that ignores its readings
_LOST_POWER = 4  # the share of the answer that rests on age alone is the information lost to this power
_WIDEST_LOSS = 3.0  # the most that missing readings stretch the rest
_NOTABLE_LOSS = 0.25  # of the recent information; more than a skipped spike costs for long


class Outlook(NamedTuple):
    """The answer at each wanted row."""

    age: np.ndarray
    quantiles: np.ndarray  # (n, levels) of rows left, not capped
    unfamiliar: np.ndarray
    missing_sensors: np.ndarray
    late_start: np.ndarray


@dataclass(eq=False)
class LifeModel(Stored, tag="LifeModel"):
    """All that a `Prognoser` learns."""

    conditions: OperatingConditions
    chains: WearChains
    correction: LifeCorrection | None
    calibration: LifeCalibration
    held_out: HeldOutLives | None
    horizon: float  # infinite for none

    def outlook(self, signs: Signs) -> Outlook:
        """Correct and calibrate the chains' answer, and widen it where it cannot be trusted."""
        life, spread = self.chains.typical_life, self.chains.life_spread
        unfamiliar = np.asarray((signs.strangeness > self.calibration.strangeness).any(axis=1))
        doubtful, kept, mean = unfamiliar | signs.late, 1 - signs.lost, capped_mean(signs.quantiles, self.horizon)
        if self.correction is not None:
            features = self.correction.features(*correction_inputs(signs, self.chains, self.horizon))
            mean += features @ self.correction.output * kept * ~doubtful
        quantiles = self.calibration.reshaped(
            signs.quantiles, mean, self.horizon, 1 / np.maximum(kept, 1 / _WIDEST_LOSS)
        )
        if doubtful.any() or signs.lost.any():
            aged = by_age(life, spread, signs.age)
            quantiles = mixed(quantiles, aged, signs.lost**_LOST_POWER)
            # It may fail at any time from now: an unfamiliar unit until a new one would, a used one until its age says.
            longest = np.where(unfamiliar[:, None], np.maximum(aged, by_age(life, spread, np.ones(1))), aged)
            quantiles = mixed(
                quantiles, LEVELS * longest, np.where(unfamiliar, _UNFAMILIAR_DOUBT, _LATE_DOUBT * signs.late)
            )
        return Outlook(signs.age, quantiles, unfamiliar, signs.gappy | (signs.lost > _NOTABLE_LOSS), signs.late)

    def _check_restored(self) -> None:
        shapes = Shapes(sides=2, measures=4, scores=len(SCORES), levels=len(SCORES[KEPT]))
        for part in (self.conditions, self.chains, self.calibration):
            part.check(shapes)
        for optional in (self.correction, self.held_out):
            if optional is not None:
                optional.check(shapes)
        if not self.horizon > 0:
            raise InputError("its horizon is not positive")
        trial = Rows(np.zeros((1, shapes.sizes["columns"])), np.arange(2), np.ones(1, bool))
        if not np.isfinite(follow(self.chains, trial, np.zeros(1), self.outlook)[0].quantiles).all():
            raise InputError("its parts give no answer")


def fit_life(data: Sequences, failed: np.ndarray, horizon: float, rng: np.random.Generator) -> LifeModel:
    """Learn from histories that start when new. `failed` is false for a unit still running at its last row."""
    lengths, failures = data.lengths, int(failed.sum())
    if failures < _FEWEST_FAILURES:
        hint = "; say which rows belong to which unit with by or lengths" if len(data) == 1 else ""
        raise InputError(f"remaining life needs {_FEWEST_FAILURES} units that ran to failure, and got {failures}{hint}")
    if np.median(lengths[failed]) < _SHORTEST_LIFE:
        raise InputError(f"most units that failed have under {_SHORTEST_LIFE} rows, which is too few to show wear")
    conditions = fit_conditions(data.values, data.offsets, rng)
    histories = list(map(_bridged, np.split(conditions.standardise(data.values), data.offsets[1:-1])))
    is_small = failures <= _SMALL_FLEET
    # Dealing units out in order of outcome and length gives every fold its share of failures.
    fold = np.argsort(np.lexsort((lengths, failed))) % (2 * _FOLDS if is_small else _FOLDS)
    chains, (signs, unit) = fit_chains(histories, failed), _held_out_signs(histories, failed, fold, rng)
    firsts = np.searchsorted(unit, np.arange(len(lengths) + 1))
    # A running unit's life is completed by the chains' view at its last row: in the mean, and by a draw for the tails.
    beyond = signs.quantiles[firsts[1:] - 1] * ~failed[:, None]
    left = (lengths[unit] - signs.age)[:, None] + beyond[unit]
    drawn = left[np.arange(len(left)), rng.choice(len(WEIGHTS), len(left), p=WEIGHTS)]
    mean, correction, held_out = capped_mean(signs.quantiles, horizon), None, None
    if not is_small:
        inputs, factor = correction_inputs(signs, chains, horizon)
        correction, added = fit_correction(inputs, factor, capped_mean(left, horizon) - mean, unit, fold[unit], rng)
        mean += added
    calibration = fit_calibration(signs, mean, drawn, unit, chains, horizon, failures)
    if not is_small and failed.mean() >= _FAILED_SHARE:
        units = rng.permutation(np.flatnonzero(failed))[:_MOST_REPLAYS]
        moments = np.minimum(firsts[units, None] + np.arange(_MOMENTS), firsts[units + 1, None] - 1)
        quantiles = calibration.reshaped(signs.quantiles, mean, horizon)[moments, KEPT].round(1)
        held_out = HeldOutLives(lengths[units].astype(float), signs.age[moments], quantiles)
    # A small fleet misses fault modes, and a unit that has one of those would be taken for a used one.
    chains = replace(chains, late_odds=0.0 if is_small else late_odds(signs, unit))
    return LifeModel(conditions, chains, correction, calibration, held_out, horizon)


def _held_out_signs(
    histories: list[np.ndarray], failed: np.ndarray, fold: np.ndarray, rng: np.random.Generator
) -> tuple[Signs, np.ndarray]:
    """Signs at evenly spread rows of each unit, from chains that never saw it, and the unit of each, in order."""
    parts, owners = [], []
    for left_out in np.unique(fold):
        kept, tried = np.flatnonzero(fold != left_out), np.flatnonzero(fold == left_out)
        chains = fit_chains([histories[unit] for unit in kept], failed[kept])
        lengths = np.array([len(histories[unit]) for unit in tried])
        offsets, wanted = running_offsets(lengths), np.zeros(lengths.sum(), bool)
        fractions = (np.arange(_MOMENTS) + rng.random((len(tried), 1))) / _MOMENTS
        wanted[offsets[:-1, None] + (fractions * lengths[:, None]).astype(int)] = True
        wanted[offsets[1:] - 1] |= ~failed[tried]
        rows = Rows(np.concatenate([histories[unit] for unit in tried]), offsets, wanted)
        parts += follow(chains, rows, np.zeros(len(tried)), lambda signs: signs)
        owners.append(np.repeat(tried, lengths)[wanted])
    unit = np.concatenate(owners)
    order = np.argsort(unit, kind="stable")
    return Signs(*(np.concatenate(field)[order] for field in zip(*parts, strict=True))), unit[order]


def _bridged(history: np.ndarray) -> np.ndarray:
    """Bridge a training history's gaps along time, in place. A column that it never had is taken as ordinary."""
    for column in np.flatnonzero(np.isnan(history).any(axis=0)):
        gaps = np.isnan(history[:, column])
        known = np.flatnonzero(~gaps)
        history[gaps, column] = np.interp(np.flatnonzero(gaps), known, history[known, column]) if len(known) else 0
    return history
