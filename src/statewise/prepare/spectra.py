"""Features of fast signals, a row for each window: vibration and sound."""

import math
from numbers import Real

import numpy as np

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.names import Names
from statewise.prepare.bearings import DEFECTS, ENVELOPE_DIVISOR, HARMONICS, Bearing, defect_peaks, envelope_spectrum
from statewise.prepare.clusters import means_and_scales
from statewise.prepare.windows import WindowStep

_SILENCE = 1e-12  # of the usual power; added before a log, so that a flat window stays finite
_PRE_EMPHASIS = 0.97  # the customary first difference that levels the spectrum of speech
_MEL_CORNER = 700.0  # Hz; pitch is heard linearly below it and logarithmically above
_FEWEST_TURNS = 10  # of the shaft in a window; defect frequencies can lie under half a turn's frequency apart
_RATE_TOLERANCE = 0.02  # time stamps are rounded, and the usual sampling rates are 8% or more apart


class _Spectral(WindowStep):
    rate: float | None
    rate_: float

    def _require_positive(self, *names: str) -> None:
        for name in names:
            if not (isinstance(value := getattr(self, name), Real) and 0 < float(value) < math.inf):
                raise InputError(f"{type(self).__name__}: {name} must be a positive number, not {value!r}")

    def _known_rate(self, sequences: Sequences) -> float:
        if (rate := self.rate or _sampling_rate(sequences)) is None:
            hint = " (or mfcc:RATE)" * isinstance(self, MFCC)
            raise InputError(f"{type(self).__name__}: the data has no time, so give the samples a second as rate{hint}")
        return float(rate)

    def _require_same_rate(self, sequences: Sequences) -> None:
        rate, name = None if self.rate else _sampling_rate(sequences), type(self).__name__
        if rate is not None and not math.isclose(rate, self.rate_, rel_tol=_RATE_TOLERANCE):
            raise InputError(f"{name} was fitted at {self.rate_:g} samples a second, and the data has {rate:g}")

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

    A damaged bearing rings at each impact, so its rate of impacts shows in the spectrum of the signal's envelope.

    Parameters
    ----------
    size : int, default 1024
        The number of samples in a window.
    step : int, optional
        The rows from the start of one window to the start of the next; by default `size`.
    bands : int, default 8
        The number of frequency bands, of equal width.
    envelope : int, default 0
        The number of bands of the envelope spectrum, of equal width up to an eighth of the sampling rate. Each gives
        the log of its share of that spectrum's power.
    bearing : Bearing, optional
        Adds `outer`, `inner`, `ball` and `cage`: the log of the envelope spectrum's peak at that defect frequency and
        its next two harmonics, over the noise floor there. A window must hold at least ten turns of the shaft.
    rpm : float, optional
        The shaft's turns per minute, which `bearing` needs.
    rate : float, optional
        Samples per second, which `bearing` needs. By default it comes from the data's time column.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others are dropped.

    Examples
    --------
    >>> signal = np.random.default_rng(0).normal(size=4096)
    >>> sw.prepare.VibrationFeatures(1024).fit_transform(signal).shape
    (4, 12)
    """

    def __init__(
        self,
        size: int = 1024,
        step: int | None = None,
        *,
        bands: int = 8,
        envelope: int = 0,
        bearing: Bearing | None = None,
        rpm: float | None = None,
        rate: float | None = None,
        columns: Names = None,
    ) -> None:
        self.size = size
        self.step = step
        self.bands = bands
        self.envelope = envelope
        self.bearing = bearing
        self.rpm = rpm
        self.rate = rate
        self.columns = columns

    def _check_arguments(self) -> None:
        super()._check_arguments()
        for name, samples in (("bands", 2), ("envelope", ENVELOPE_DIVISOR)):
            self._require_count(name, 0)
            check_limit("columns", count := getattr(self, name))
            if samples * count > self.size:
                raise InputError(f"VibrationFeatures: {count} bands need a size of {samples * count} or more")
        if not isinstance(self.bearing, Bearing | None) or (self.bearing is None) != (self.rpm is None):
            raise InputError("VibrationFeatures: the defect frequencies need both rpm and a statewise.prepare.Bearing")
        self._require_positive(*(name for name in ("rpm", "rate") if getattr(self, name) is not None))

    def _fit(self, sequences: Sequences) -> None:
        super()._fit(sequences)
        if self.bearing is not None:
            self.rate_ = self._known_rate(sequences)
            self._defect_bins()

    def _check_values(self, sequences: Sequences) -> None:
        if self.bearing is not None:
            self._require_same_rate(sequences)

    def _defect_bins(self) -> np.ndarray:
        assert self.bearing is not None and self.rpm is not None
        if self.size < (fewest := math.ceil(_FEWEST_TURNS * self.rate_ * 60 / self.rpm)):
            raise InputError(f"VibrationFeatures: to tell defect frequencies apart, size must be {fewest:,} or more")
        frequencies = np.array(list(self.bearing.defect_frequencies(self.rpm).values()))
        if self.rate_ < (lowest := 4 * HARMONICS * frequencies.max()):
            raise InputError(f"VibrationFeatures: this bearing's defects need {lowest:,.0f} samples a second or more")
        return np.asarray(frequencies * self.size / self.rate_)

    def _new_names(self, chosen: list[str]) -> list[str]:
        features = ["log_rms", "crest", "skewness", "kurtosis", *(f"band{band + 1}" for band in range(self.bands))]
        features += [f"envelope{band + 1}" for band in range(self.envelope)]
        features += DEFECTS if self.bearing is not None else []
        return [f"{name}_{feature}" for name in chosen for feature in features]

    def _features(self, centred: np.ndarray, counts: np.ndarray, silence: np.ndarray) -> np.ndarray:
        rms = np.sqrt(np.maximum(np.sum(centred**2, axis=2, keepdims=True) / counts, silence))
        standard = centred / rms
        squares = standard**2
        moments = np.stack([np.vecdot(squares, standard), np.vecdot(squares, squares)], axis=2) / counts
        features = [np.log(rms), np.abs(standard).max(axis=2, keepdims=True), moments]
        if self.bands:
            power = np.abs(np.fft.rfft(standard * np.hanning(self.size + 1)[:-1])[..., 1:]) ** 2
            features.append(_log_shares(power, self.bands))
        if self.envelope or self.bearing is not None:
            power = envelope_spectrum(standard) + _SILENCE
            if self.envelope:
                features.append(_log_shares(power[..., 1 : self.size // ENVELOPE_DIVISOR + 1], self.envelope))
            if self.bearing is not None:
                features.append(defect_peaks(power, self._defect_bins()))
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
        self._require_positive("window", "step", *["rate"] * (self.rate is not None))

    def _fit(self, sequences: Sequences) -> None:
        super()._fit(sequences)
        self.rate_ = rate = self._known_rate(sequences)
        if (size := self._size_and_step()[0]) < 2 * self.filters:
            raise InputError(
                f"MFCC: at {rate:g} samples a second a window has {size}, too few for {self.filters} filters"
            )

    def _check_values(self, sequences: Sequences) -> None:
        self._require_same_rate(sequences)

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


def _log_shares(power: np.ndarray, bands: int) -> np.ndarray:
    banded = np.add.reduceat(power, np.arange(bands) * power.shape[2] // bands, axis=2) + _SILENCE
    return np.asarray(np.log(banded / banded.sum(axis=2, keepdims=True)))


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
        raise InputError(
            f"a spectrum needs one sampling rate, and the data has {rates.min():g} to {rates.max():g} a second"
        )
    return round(float(np.median(rates)))
