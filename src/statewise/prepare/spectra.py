"""Features of fast signals, a row for each window: vibration and sound."""

import math
from numbers import Real

import numpy as np

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.names import Names
from statewise.prepare.clusters import means_and_scales
from statewise.prepare.windows import WindowStep

_SILENCE = 1e-12  # of the usual power; added before a log, so that a flat window stays finite
_PRE_EMPHASIS = 0.97  # the customary first difference that levels the spectrum of speech
_MEL_CORNER = 700.0  # Hz; pitch is heard linearly below it and logarithmically above
_RATE_TOLERANCE = 0.02  # time stamps are rounded, and the usual sampling rates are 8% or more apart


class _Spectral(WindowStep):
    def _fit(self, sequences: Sequences) -> None:
        self.scales_ = means_and_scales(sequences.values[:, self.chosen_])[1]

    def _summarise(self, windows: np.ndarray) -> np.ndarray:
        counts = np.count_nonzero(~np.isnan(windows), axis=2, keepdims=True)
        centred = np.nan_to_num(windows - means_and_scales(windows[..., None])[0])
        features = self._features(centred, np.maximum(counts, 1), _SILENCE * self.scales_[:, None] ** 2)
        return np.where(2 * counts >= windows.shape[2], features, np.nan)

    def _features(self, centred: np.ndarray, counts: np.ndarray, silence: np.ndarray) -> np.ndarray:
        """Features from windows of mean 0 in which `counts` samples are present and the others are 0."""
        raise NotImplementedError


class VibrationFeatures(_Spectral, tag="VibrationFeatures"):
    """Summarise each window of a vibration signal as one row of features.

    For each column: the log of its RMS about the mean, crest factor, skewness, kurtosis (3 for Gaussian noise), and the
    log share of its power in each frequency band. Only the first depends on the sensor's gain.

    Parameters
    ----------
    size : int, default 1024
        The number of samples in a window.
    step : int, optional
        The rows from the start of one window to the start of the next; by default `size`.
    bands : int, default 8
        The number of frequency bands, of equal width.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others are dropped.

    Examples
    --------
    >>> signal = np.random.default_rng(0).normal(size=4096)
    >>> sw.prepare.VibrationFeatures(1024).fit_transform(signal).shape
    (4, 12)
    """

    def __init__(self, size: int = 1024, step: int | None = None, *, bands: int = 8, columns: Names = None) -> None:
        self.size = size
        self.step = step
        self.bands = bands
        self.columns = columns

    def _check_arguments(self) -> None:
        super()._check_arguments()
        self._require_count("bands", 0)
        check_limit("columns", self.bands)
        if 2 * self.bands > self.size:
            raise InputError(f"VibrationFeatures: {self.bands} bands need a size of {2 * self.bands} or more")

    def _new_names(self, chosen: list[str]) -> list[str]:
        features = ["log_rms", "crest", "skewness", "kurtosis", *(f"band{band + 1}" for band in range(self.bands))]
        return [f"{name}_{feature}" for name in chosen for feature in features]

    def _features(self, centred: np.ndarray, counts: np.ndarray, silence: np.ndarray) -> np.ndarray:
        rms = np.sqrt(np.maximum(np.sum(centred**2, axis=2, keepdims=True) / counts, silence))
        standard = centred / rms
        squares = standard**2
        moments = np.stack([np.vecdot(squares, standard), np.vecdot(squares, squares)], axis=2) / counts
        features = [np.log(rms), np.abs(standard).max(axis=2, keepdims=True), moments]
        if self.bands:
            power = np.abs(np.fft.rfft(standard * np.hanning(self.size + 1)[:-1])[..., 1:]) ** 2
            banded = np.add.reduceat(power, np.arange(self.bands) * power.shape[2] // self.bands, axis=2) + _SILENCE
            features.append(np.log(banded / banded.sum(axis=2, keepdims=True)))
        return np.concatenate(features, axis=2)


class MFCC(_Spectral, tag="MFCC"):
    """Summarise each window of a sound as its mel-frequency cepstral coefficients.

    Parameters
    ----------
    rate : float, optional
        Samples per second. By default it comes from the data's time column.
    coefficients : int, default 13
        How many to keep. Coefficient 0 is the log energy.
    window : float, default 0.025
        The length of a window in seconds.
    step : float, default 0.01
        The seconds from the start of one window to the start of the next.
    filters : int, default 26
        The number of triangular mel filters.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others are dropped.

    Examples
    --------
    >>> second = np.random.default_rng(0).normal(size=8000)
    >>> sw.prepare.MFCC(8000).fit_transform(second).shape
    (98, 13)
    """

    step: float

    def __init__(
        self,
        rate: float | None = None,
        coefficients: int = 13,
        *,
        window: float = 0.025,
        step: float = 0.01,
        filters: int = 26,
        columns: Names = None,
    ) -> None:
        self.rate = rate
        self.coefficients = coefficients
        self.window = window
        self.step = step
        self.filters = filters
        self.columns = columns

    def _check_arguments(self) -> None:
        self._require_count("coefficients")
        self._require_count("filters", self.coefficients)
        check_limit("columns", self.filters)
        for name in ("window", "step") if self.rate is None else ("window", "step", "rate"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"MFCC: {name} must be a positive number, not {value!r}")

    def _fit(self, sequences: Sequences) -> None:
        super()._fit(sequences)
        rate = self.rate or _sampling_rate(sequences)
        if rate is None:
            raise InputError("MFCC: the data has no time, so give the samples a second as rate (or mfcc:RATE)")
        self.rate_ = float(rate)
        if (size := self._size_and_step()[0]) < 2 * self.filters:
            raise InputError(
                f"MFCC: at {rate:g} samples a second a window has {size}, too few for {self.filters} filters"
            )

    def _check_values(self, sequences: Sequences) -> None:
        rate = None if self.rate else _sampling_rate(sequences)
        if rate is not None and not math.isclose(rate, self.rate_, rel_tol=_RATE_TOLERANCE):
            raise InputError(f"MFCC was fitted at {self.rate_:g} samples a second, and the data has {rate:g}")

    def _size_and_step(self) -> tuple[int, int]:
        return round(self.window * self.rate_), max(round(self.step * self.rate_), 1)

    def _new_names(self, chosen: list[str]) -> list[str]:
        prefixes = [""] if len(chosen) == 1 else [f"{name}_" for name in chosen]
        return [f"{prefix}mfcc{number}" for prefix in prefixes for number in range(self.coefficients)]

    def _features(self, centred: np.ndarray, counts: np.ndarray, silence: np.ndarray) -> np.ndarray:
        from scipy.fft import dct

        size = centred.shape[2]
        padded = 1 << (size - 1).bit_length()
        centred[..., 1:] -= _PRE_EMPHASIS * centred[..., :-1]
        power = np.abs(np.fft.rfft(centred * np.hamming(size), padded)) ** 2 * (size / counts / padded)
        cepstra = dct(np.log(power @ self._mel_filters(padded) + silence), norm="ortho")[..., : self.coefficients]
        cepstra[..., :1] = np.log(power.sum(axis=2, keepdims=True) + silence)
        return cepstra

    def _mel_filters(self, padded: int) -> np.ndarray:
        """(frequencies, filters): triangles evenly spaced in pitch, from 0 to half the sampling rate."""
        pitch = np.log1p(np.fft.rfftfreq(padded, 1 / self.rate_) / _MEL_CORNER)
        position = pitch / pitch[-1] * (self.filters + 1)
        return np.maximum(1 - np.abs(position[:, None] - np.arange(1, self.filters + 1)), 0)


def _sampling_rate(sequences: Sequences) -> float | None:
    """Rows a second, to the nearest whole one, from time stamps or a time in seconds. Sequences must agree."""
    if sequences.time is None or sequences.time.dtype.is_integer() or sequences.lengths.min() < 2:
        return None
    times = sequences.time.to_numpy()
    spans = times[sequences.offsets[1:] - 1] - times[sequences.offsets[:-1]]
    seconds = spans / np.timedelta64(1, "s") if spans.dtype.kind == "m" else spans
    if seconds.dtype.kind != "f" or not (seconds > 0).all():
        return None
    rates = (sequences.lengths - 1) / seconds
    if not math.isclose(rates.min(), rates.max(), rel_tol=_RATE_TOLERANCE):
        raise InputError(f"MFCC needs one sampling rate, and the data has {rates.min():g} to {rates.max():g} a second")
    return round(float(np.median(rates)))
