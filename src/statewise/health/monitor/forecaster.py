"""How the residuals move together and from row to row, and each row's errors from that forecast."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from statewise.data import Sequences
from statewise.emissions import Autoregressive
from statewise.errors import InputError
from statewise.health.monitor.charts import observed_mean
from statewise.health.monitor.levels import level_samples
from statewise.health.monitor.tracks import Tracks
from statewise.hmm import HMM
from statewise.priors import Prior
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

_RIDGE = 10.0  # pseudo-observations that pull the coefficients to zero
_VARIANCE_FLOOR = 1e-6  # of a standardised column; keeps exactly related sensors invertible
_LIKELIHOOD_FLOOR = 0.05  # the same in the likelihood, which the tightest relations would otherwise rule
_FEWEST_CHANGES = 20  # a sensor that changed less often has no measurable dynamics; its level is still watched
_EXACT = 0.1  # nor has one whose residuals are smaller than this, since the baseline gives it exactly
_SETTLED_SAMPLES = 20  # independent looks at a level, below which the sensor is said to wander
_TIGHT_RELATION = 100.0  # a ratio of variances: the other sensors explain 99% of this one
_KEPT_PRECISION = 0.25  # an error is skipped when gaps elsewhere more than double its deviation
_SOFT_CLIP = 3.0  # deviations past which an error counts logarithmically, so that one spike is no change of spread
_DEVIATION_PER_MEAN_DISTANCE = np.sqrt(np.pi / 2)
_CHUNK_CELLS = 2**22  # bounds the working memory of the solves for missing values


@dataclass(frozen=True, eq=False)
class Autoregression(Stored, tag="MonitorAutoregression"):
    """A vector autoregression of order 1."""

    slopes: np.ndarray
    intercepts: np.ndarray
    precision: np.ndarray  # of its errors
    loose_precision: np.ndarray  # the same with a floor under every variance

    @classmethod
    def learn(cls, data: Sequences) -> Self:
        """Fit to standardised rows without gaps."""
        if not data.n_columns:
            return cls(np.empty((0, 0)), np.empty(0), np.empty((0, 0)), np.empty((0, 0)))
        model = HMM(1, Autoregressive(1), prior=Prior(ridge=_RIDGE), n_init=1, max_iter=1).fit(data)
        emission = cast(Autoregressive, model.emission_)
        slopes, intercepts = np.asarray(emission.coefficients)[0, 0], np.asarray(emission.intercepts)[0]
        errors = np.delete(data.values[1:] - intercepts - data.values[:-1] @ slopes.T, data.offsets[1:-1] - 1, axis=0)
        return cls(slopes, intercepts, _precision(errors, _VARIANCE_FLOOR), _precision(errors, _LIKELIHOOD_FLOOR))

    def errors(self, inputs: np.ndarray, before: np.ndarray, stale: np.ndarray) -> np.ndarray:
        """(rows, 1 + sensors): minus the log-likelihood up to a constant, then each error given the others."""
        errors = np.where(stale, 0, inputs - self.intercepts - np.nan_to_num(before) @ self.slopes.T)
        surprise = _marginalised(self.loose_precision, errors, stale)[0]
        return np.column_stack([surprise, _marginalised(self.precision, errors, stale)[1]])

    def _check_restored(self) -> None:
        shapes = Shapes(sensors=len(self.intercepts))
        if self.intercepts.size or self.slopes.size or self.precision.size or self.loose_precision.size:
            shapes.check("intercepts", self.intercepts, "sensors")
            shapes.check("slopes", self.slopes, "sensors", "sensors")
            for precision in (self.precision, self.loose_precision):
                if np.linalg.eigvalsh(shapes.check("precision", precision, "sensors", "sensors"))[0] <= 0:
                    raise InputError("the monitor's precision is not positive definite")


@dataclass(frozen=True, eq=False)
class Forecaster(Stored, tag="MonitorForecaster"):
    """Turns the baseline's residuals into the signals of the control charts. Arrays have a value for each sensor."""

    modelled: np.ndarray
    wanders: np.ndarray  # such a sensor is forecast by its steps, so that a slow drift is left to its level's chart
    step_scales: np.ndarray
    error_scales: np.ndarray
    relations: np.ndarray  # (sensors, sensors); column j gives sensor j's departure from what the others imply
    autoregression: Autoregression

    @classmethod
    def learn(cls, tracks: Tracks, changes: np.ndarray, blocks: np.ndarray) -> tuple[Self, np.ndarray]:
        """The forecaster, and `errors` from fits without each row's block. `changes` counts each sensor's."""
        levels, width = np.nan_to_num(tracks.held), len(changes)
        modelled = (changes >= _FEWEST_CHANGES) & (levels.std(axis=0) > _EXACT)
        wanders = modelled & (level_samples(levels) < _SETTLED_SAMPLES)
        steps = np.sqrt((tracks.steps**2).mean(axis=0) + _VARIANCE_FLOOR)
        none = Autoregression.learn(Sequences.stacked(levels[:, :0]))
        found = cls(modelled, wanders, steps, np.ones(width), _relations(levels * modelled) * wanders, none)
        inputs, stale = found._inputs(tracks)
        before, errors = tracks.before(inputs), np.empty((len(inputs), 1 + inputs.shape[1]))
        for block in np.unique(blocks):
            held = blocks == block
            others = Sequences.stacked(inputs[~held], lengths_without(block, blocks, tracks.slots))
            errors[held] = Autoregression.learn(others).errors(inputs[held], before[held], stale[held])
        found.error_scales[modelled] = _DEVIATION_PER_MEAN_DISTANCE * observed_mean(np.abs(errors[:, 1:]))
        found.error_scales[found.error_scales < np.sqrt(_VARIANCE_FLOOR)] = 1
        whole = Autoregression.learn(Sequences.stacked(inputs, np.bincount(tracks.slots)))
        return replace(found, autoregression=whole), errors

    def errors(self, tracks: Tracks, last: np.ndarray) -> np.ndarray:
        """(rows, 1 + modelled sensors) forecast errors. `last` holds each machine's inputs of the row before."""
        inputs, stale = self._inputs(tracks)
        return self.autoregression.errors(inputs, tracks.before(inputs, last), stale)

    def signals(self, tracks: Tracks, errors: np.ndarray, last: np.ndarray | None = None) -> np.ndarray:
        """The surprise, then for each sensor its error, that error's size and product with the last, level and relation."""
        soft = np.full(tracks.held.shape, np.nan)
        soft[:, self.modelled] = _SOFT_CLIP * np.arcsinh(errors[:, 1:] / self.error_scales[self.modelled] / _SOFT_CLIP)
        products = soft * tracks.before(soft, last)
        rhythm = np.sign(products) * np.sqrt(np.abs(products))  # the root has light tails, which a product has not
        levels = np.where(tracks.gap > 0, np.nan, tracks.held)
        departures = np.nan_to_num(tracks.held) @ self.relations
        departures[np.sign(tracks.gap) @ (np.abs(self.relations) > 1) > 0] = np.nan  # a sensor that weighs is missing
        return np.hstack([errors[:, :1], soft, np.abs(soft), rhythm, levels, departures])

    def _inputs(self, tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
        """The modelled sensors, and which of them, or of their lags, rest on a value carried over a gap."""
        inputs = np.where(self.wanders, tracks.steps / self.step_scales, np.nan_to_num(tracks.held))
        return inputs[:, self.modelled], (tracks.streak <= 1 + self.wanders)[:, self.modelled]

    def _check_restored(self) -> None:
        shapes = Shapes()
        shapes.check("relations", self.relations, "sensors", "sensors")
        for name in ("step_scales", "error_scales"):
            require_positive(name, shapes.check(name, getattr(self, name), "sensors"))
        flags = {(each.dtype.kind, each.shape) for each in (self.modelled, self.wanders)}
        if flags != {("b", self.step_scales.shape)} or self.modelled.sum() != len(self.autoregression.intercepts):
            raise InputError("the monitor's sensors do not agree in number")


def lengths_without(block: int, blocks: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The lengths of the unbroken stretches that are left when one block of rows is taken out."""
    return np.unique((2 * slots + (blocks > block))[blocks != block], return_counts=True)[1]


def _precision(values: np.ndarray, floor: float) -> np.ndarray:
    return np.linalg.inv(values.T @ values / len(values) + floor * np.eye(values.shape[1]))


def _marginalised(precision: np.ndarray, errors: np.ndarray, stale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half the squared Mahalanobis distance, and each error standardised given the others, without the stale sensors.

    Each of those is charged the half nat that it costs on average, so that a gap leaves the expected score as it is.
    """
    pull, sharpness = errors @ precision, np.tile(np.diag(precision), (len(errors), 1))
    surprise, counts = (pull * errors).sum(axis=1) / 2, stale.sum(axis=1)
    for count in np.unique(counts[(counts > 0) & (counts < len(precision))]):
        group = np.flatnonzero(counts == count)
        for rows in np.array_split(group, 1 + len(group) * count * len(precision) // _CHUNK_CELLS):
            gaps = np.nonzero(stale[rows])[1].reshape(-1, count)
            inverse = np.linalg.inv(precision[gaps[:, :, None], gaps[:, None, :]])
            weights, gap_pull = inverse @ precision[gaps], np.take_along_axis(pull[rows], gaps, axis=1)
            surprise[rows] += (count - np.einsum("ng,ngh,nh->n", gap_pull, inverse, gap_pull)) / 2
            pull[rows] -= np.einsum("ng,ngm->nm", gap_pull, weights)
            sharpness[rows] -= (precision[gaps] * weights).sum(axis=1)
    surprise[counts == len(precision)] = np.nan
    # A sensor that has lost its closest partner is no longer the quantity that was calibrated.
    unknown = stale | (sharpness < _KEPT_PRECISION * np.diag(precision))
    return surprise, pull / np.sqrt(np.where(unknown, np.nan, sharpness))


def _relations(levels: np.ndarray) -> np.ndarray:
    """Steps hide a lasting break in a relation between sensors, so its departures are watched as a level.

    A column is zero unless the relation is tight and its departures settle, since wanderers often agree by chance.
    """
    precision = _precision(levels, _VARIANCE_FLOOR)
    departures = levels @ precision
    spread = departures.std(axis=0)
    real = (np.diag(precision) > _TIGHT_RELATION) & (spread > 0)
    real[real] = level_samples(departures[:, real]) >= _SETTLED_SAMPLES
    return np.asarray(real * precision / np.maximum(spread, np.sqrt(np.diag(precision))))
