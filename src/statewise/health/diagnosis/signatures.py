"""A recording as one vector, its signature, and a Gaussian model of each fault's signatures.

Row by row, a small lasting offset is lost among a machine's large swings. It stands out between whole recordings.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import signal, special

from statewise.classify.calibration import posterior
from statewise.data import Sequences
from statewise.health.diagnosis.confidence import held_out_temperature
from statewise.health.diagnosis.recordings import (
    CYCLE_TOLERANCE,
    FOLDS,
    PHASES,
    Excerpts,
    divide,
    is_flat,
    joined,
    moments,
    phase_means,
    without_gain,
)

USUAL_UNKNOWN = 0.001
_BANDS = 64  # of a spectrum: with far fewer, faults merge, and with far more, a change of speed moves every peak
_QUIET = 0.003  # of the mean power; what happens in quieter bands does not count
_STILL = 0.1  # of a sensor's usual deviation; likewise
# A deviation grows as this power of its autocorrelation time. The full root would hide faults from a varied library.
_WIDENING, _LONGEST_MEMORY = 1 / 3, 0.95  # the second caps the correlation of one piece with the next
_NOVELTY_SHRINKAGE, _DISCRIMINANT_SHRINKAGE = 0.01, 0.1  # of correlations; those within a sensor outlast a new load
_LARGEST_DISTANCE = 1e6  # deviations; keeps every score finite
_PARTS = 5  # of each fault's pieces, held out in turn
# The spread of held-out distances shows at the last quantile, or at an earlier one that leaves out so many glitches.
_TAILS, _GLITCHES = (0.6, 0.95), 5
# How far new conditions, such as another load, may take a known fault: in deviations, and for vibration 4 dB.
_ALLOWANCE = {False: 7.0, True: 0.9}
_SHARE_OF_SEPARATION = 0.9  # but, unless in a cycle, no further than this share of the usual way to the next fault


class _Whitener:
    """Squared Mahalanobis lengths under the shrunk covariance of standardised residuals, kept in low rank."""

    def __init__(self, residuals: np.ndarray, shrinkage: float) -> None:
        scaled = np.nan_to_num(residuals) * np.sqrt((1 - shrinkage) / len(residuals))
        is_wide = len(scaled) < scaled.shape[1]  # then the smaller product has the same eigenvalues
        variances, axes = np.linalg.eigh(scaled @ scaled.T if is_wide else scaled.T @ scaled)
        variances = np.maximum(variances, 0)
        lengthened = scaled.T @ axes if is_wide else axes * np.sqrt(variances)
        self.axes, self.shrinkage = lengthened / np.sqrt(variances + shrinkage), shrinkage

    def squares(self, errors: np.ndarray) -> np.ndarray:
        errors = np.nan_to_num(errors).clip(-_LARGEST_DISTANCE, _LARGEST_DISTANCE)
        unexplained = (errors**2).sum(axis=1) - ((errors @ self.axes) ** 2).sum(axis=1)
        return np.asarray(np.maximum(unexplained, 0) / self.shrinkage)


class _Gaussians:
    """Each fault's mean signature. Spectra are compared in decibels, and other signatures in their own deviations.

    Distances use the entries in each row of `sensors`: not a cycle's raw phases, lest an offset count in every one.
    """

    def __init__(self, vectors: np.ndarray, y: np.ndarray, faults: int, vibration: bool, sensors: np.ndarray) -> None:
        members, seen, self.sensors = np.eye(faults)[y].T, ~np.isnan(vectors), sensors
        counts = members @ seen
        self.means = members @ np.nan_to_num(vectors) / np.where(counts > 0, counts, np.nan)
        residuals, degrees = vectors - self.means[y], np.maximum(counts - 1, 0)
        if vibration:
            self.scales, self.shared = np.ones(self.means.shape), _Whitener(residuals[:1], 1.0)
            self.pooled, self.own = self.scales[0], [_Whitener(residuals[:1, each], 1.0) for each in sensors]
            return
        squares = members @ np.nan_to_num(residuals) ** 2
        least = np.finfo(float).eps * np.nan_to_num(vectors**2).mean(axis=0) + np.sqrt(np.finfo(float).tiny)
        variances = np.ma.masked_array(squares / np.maximum(degrees, 1), squares <= least)
        usual = np.ma.median(variances, axis=0).filled(0) + least
        scales, self.pooled = np.sqrt(np.maximum(variances.filled(0), usual)), np.sqrt(usual)
        # What drifts from piece to piece, as warmth does, has shown only part of its range.
        errors = np.nan_to_num(residuals / scales[y])
        memory = ((errors[1:] * errors[:-1]).sum(axis=0) / ((errors**2).sum(axis=0) + 1)).clip(0, _LONGEST_MEMORY)
        self.scales = scales * ((1 + memory) / (1 - memory)) ** _WIDENING
        self.own = [_Whitener(errors[:, each], _NOVELTY_SHRINKAGE) for each in sensors]
        self.shared = _Whitener(residuals / self.pooled, _DISCRIMINANT_SHRINKAGE)

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """(vectors, faults) the worst sensor's root mean square of whitened errors. A mean would dilute a fault."""
        squares = np.zeros((len(vectors), len(self.means)))
        for own, entries in zip(self.own, self.sensors, strict=True):
            for worst, mean, scale in zip(squares.T, self.means[:, entries], self.scales[:, entries], strict=True):
                errors = (vectors[:, entries] - mean) / scale
                np.maximum(worst, own.squares(errors) / np.maximum((~np.isnan(errors)).sum(axis=1), 1), out=worst)
        return np.sqrt(squares)

    def discriminants(self, vectors: np.ndarray) -> np.ndarray:
        """(vectors, faults) log-likelihoods, up to a constant, under one covariance for all faults."""
        squares = np.column_stack([self.shared.squares((vectors - mean) / self.pooled) for mean in self.means])
        return np.where(np.isnan(self.means).all(axis=1), -np.inf, -squares / 2)


class Verdicts(NamedTuple):
    """(recordings, faults) each."""

    log_probabilities: np.ndarray
    novelties: np.ndarray  # 0 is typical of the fault, and 1 the limit


class Signatures:
    """The model for recordings that are cut into pieces of about `size` rows, calibrated on held-out pieces."""

    def __init__(self, faults: list[Sequences], size: int, vibration: bool, is_cycle: bool) -> None:
        self.size, self.vibration, self.is_cycle = size, vibration, is_cycle
        parts = [self._pieces(data)[0] for data in faults]
        pieces, truth = joined(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        means, variances = moments(pieces)
        deviations = np.ma.masked_array(np.sqrt(variances), is_flat(means, variances))
        self.still = _STILL * np.ma.median(deviations, axis=0).filled(1)
        vectors = self._vectors(pieces)
        sensors = np.arange(vectors.shape[1]).reshape(-1, pieces.n_columns)[is_cycle * PHASES :].T
        self.model = _Gaussians(vectors, truth, len(faults), vibration, sensors)
        folds = np.concatenate(
            [np.arange(len(part)) * _PARTS // len(part) if len(part) > 1 else [-1] for part in parts]
        )
        distances, scores = np.empty((2, len(truth), len(faults)))
        for held in (folds == fold for fold in np.unique(folds[folds >= 0])):
            others = _Gaussians(vectors[~held], truth[~held], len(faults), vibration, sensors)
            distances[held], scores[held] = others.distances(vectors[held]), others.discriminants(vectors[held])
        distances, scores, truth = distances[folds >= 0], scores[folds >= 0], truth[folds >= 0]
        self.accuracy = float(np.average(scores.argmax(axis=1) == truth, weights=1 / np.bincount(truth)[truth]))
        self.doubt = 1 / np.sqrt(len(truth))  # two standard errors of that, at most
        self.temperature = held_out_temperature(scores, truth)
        self.typical, self.spread = self._spread(distances[np.arange(len(truth)), truth])

    def judge(self, recordings: Sequences, rate: float) -> Verdicts:
        """Judge each recording by the mean signature of its pieces. A known fault passes the limit with the chance `rate`."""
        pieces, owners = self._pieces(recordings)
        vectors = moments(Sequences.stacked(self._vectors(pieces), np.bincount(owners)), np.nan)[0]
        logs = posterior(self.model.discriminants(vectors), np.ones(len(vectors)), self.temperature, 0.0)
        reach = max(self.spread * -special.ndtri(rate), np.finfo(float).eps)
        return Verdicts(logs, (self.model.distances(vectors) - self.typical) / reach)

    def _pieces(self, data: Sequences) -> tuple[Sequences, np.ndarray]:
        return divide(data, np.maximum(np.rint(data.lengths / self.size), 1).astype(np.int64))

    def _vectors(self, pieces: Sequences) -> np.ndarray:
        """Vibration's log spectrum; or a cycle's phases and shape, the means, and the log deviations of rows and steps."""
        if self.vibration:
            return np.array([_log_spectrum(piece) for piece in without_gain(pieces)])
        means, variances = moments(pieces, np.nan)
        steps = np.diff(pieces.values, axis=0, prepend=np.nan)
        steps[pieces.offsets[:-1]] = np.nan
        spreads = [
            np.log(np.sqrt(each) + self.still) for each in (variances, moments(pieces.with_values(steps), np.nan)[1])
        ]
        cycle = [(phases := phase_means(pieces)), phases - means[:, None]] if self.is_cycle else []
        return np.hstack([*(each.reshape(len(pieces), -1) for each in cycle), means, *spreads])

    def _spread(self, distances: np.ndarray) -> tuple[float, float]:
        """The typical held-out distance, and the deviation about it that new recordings of a known fault may show."""
        tails, typical = np.clip([1 - _GLITCHES / len(distances), 1], *_TAILS), np.median(distances)
        seen = ((np.quantile(distances, tails) - typical) / special.ndtri(tails)).min()
        between = self.model.distances(self.model.means) + np.diag(np.full(len(self.model.means), np.inf))
        separation = np.inf if self.is_cycle else _SHARE_OF_SEPARATION * np.median(between.min(axis=1))
        allowance = min(_ALLOWANCE[self.vibration], separation)
        # Faults that lie close together must not make their own noise look new.
        allowed = max(allowance - typical, typical / 2)
        spread = max(seen, allowed / -special.ndtri(USUAL_UNKNOWN))
        return float(typical), float(spread)


class SignatureLibrary:
    """Signatures vary less the longer the recording, so a model is made, and kept, for each length that is asked about."""

    def __init__(self, faults: Iterable[Excerpts], vibration: bool, cycle: int | None) -> None:
        self.faults = [each.by_recording(join=vibration) for each in faults]
        self.vibration, self.cycle = vibration, cycle
        self.longest = max(int(min(min(np.median(data.lengths), data.n_rows / FOLDS) for data in self.faults)), 1)
        self._models: dict[tuple[int, bool], Signatures] = {}

    def kind(self, rows: int) -> tuple[int, bool]:
        """The size of the pieces that a recording of so many rows is cut into, and whether they are cycles."""
        if self.cycle and (rows % self.cycle == 0 or abs(rows / self.cycle - 1) <= CYCLE_TOLERANCE):
            return self.cycle, True
        return min(round(2 ** (np.rint(2 * np.log2(rows)) / 2)), self.longest), False  # half-octave steps

    def model(self, rows: int) -> Signatures:
        """The model for recordings of so many rows."""
        size, is_cycle = kind = self.kind(rows)
        if kind not in self._models:
            self._models[kind] = Signatures(self.faults, size, self.vibration, is_cycle)
        return self._models[kind]

    def judge(self, recordings: Sequences, rate: float) -> tuple[Verdicts, np.ndarray]:
        """The verdicts, and whether each recording was taken as whole cycles."""
        kinds, out = (
            np.array(list(map(self.kind, recordings.lengths.tolist()))),
            np.empty((2, len(recordings), len(self.faults))),
        )
        for kind in np.unique(kinds, axis=0):
            alike = (kinds == kind).all(axis=1)
            out[:, alike] = self.model(int(recordings.lengths[alike][0])).judge(recordings.take(alike), rate)
        return Verdicts(*out), kinds[:, 1] > 0


def _log_spectrum(piece: np.ndarray) -> np.ndarray:
    """Each column's power in each band over its mean power; NaN for a column that is flat or empty."""
    power = signal.welch(np.nan_to_num(piece), nperseg=min(2 * _BANDS, len(piece)), nfft=2 * _BANDS, axis=0)[1][
        1:_BANDS
    ]
    mean = power.mean(axis=0)
    return np.log(power / np.where(mean > 0, mean, np.nan) + _QUIET).ravel()
