"""Rolling bearings: their defect frequencies, and the envelope spectrum in which those show."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from statewise.errors import InputError
from statewise.storage import Stored
from statewise.validation import whole_number

DEFECTS = ["outer", "inner", "ball", "cage"]
HARMONICS = 3
ENVELOPE_DIVISOR = 8  # impacts come at less than the sampling rate over this, and ring at more
_SLIP = 0.02  # rolling elements slip, so a peak may lie this far from its frequency
_FLOOR_BINS = 20  # on each side of a peak, whose median is the noise floor


@dataclass(frozen=True)
class Bearing(Stored, tag="Bearing"):
    """The geometry of a rolling bearing whose outer race stands still.

    Parameters
    ----------
    balls : int
        The number of rolling elements in a row.
    ball_diameter, pitch_diameter : float
        The diameters of a rolling element and of the circle through their centres, in any one unit.
    contact_angle : float, default 0
        In degrees.

    Examples
    --------
    >>> bearing = sw.prepare.Bearing(9, ball_diameter=0.3126, pitch_diameter=1.537)
    >>> {part: round(hertz, 1) for part, hertz in bearing.defect_frequencies(rpm=1797).items()}
    {'outer': 107.4, 'inner': 162.2, 'ball': 141.2, 'cage': 11.9}
    """

    balls: int
    ball_diameter: float
    pitch_diameter: float
    contact_angle: float = 0.0

    def __post_init__(self) -> None:
        whole_number("balls", self.balls, 2)
        if not (
            all(isinstance(each, Real) for each in (self.ball_diameter, self.pitch_diameter, self.contact_angle))
            and 0 < self.ball_diameter < self.pitch_diameter < math.inf
            and 0 <= self.contact_angle <= 90
        ):
            raise InputError(f"a bearing needs 0 < ball_diameter < pitch_diameter and an angle of 0 to 90, not {self}")

    def defect_frequencies(self, rpm: float) -> dict[str, float]:
        """Give the rate of impacts from a defect in each part.

        Parameters
        ----------
        rpm : float
            The shaft's turns per minute.

        Returns
        -------
        dict of str to float
            In hertz: "outer" (BPFO), "inner" (BPFI), "ball" (twice BSF, as it strikes both races) and "cage" (FTF).
        """
        shaft, size = rpm / 60, self.ball_diameter / self.pitch_diameter
        ratio = size * math.cos(math.radians(self.contact_angle))
        cage = shaft * (1 - ratio) / 2
        return dict(
            zip(
                DEFECTS,
                (self.balls * cage, self.balls * (shaft - cage), shaft * (1 - ratio**2) / size, cage),
                strict=True,
            )
        )


def envelope_spectrum(windows: np.ndarray) -> np.ndarray:
    """The power spectrum, along the last axis, of the Hilbert envelope of the ringing above the shaft's own tones."""
    size = windows.shape[-1]
    spectrum = np.fft.rfft(windows)
    spectrum[..., : size // ENVELOPE_DIVISOR + 1] = 0
    envelope = np.abs(np.fft.ifft(spectrum, size))
    return np.abs(np.fft.rfft((envelope - envelope.mean(axis=-1, keepdims=True)) * np.hanning(size + 1)[:-1])) ** 2


def defect_peaks(power: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """For each of the fractional `bins`, the log of the highest power near it over the floor, averaged over harmonics."""

    def peak(centre: float) -> np.ndarray:
        low, high = round(centre * (1 - _SLIP)), round(centre * (1 + _SLIP)) + 1
        floor = np.median(power[..., max(low - _FLOOR_BINS, 1) : high + _FLOOR_BINS], axis=-1)
        return np.asarray(np.log(power[..., low:high].max(axis=-1) / floor))

    return np.stack([np.mean([peak(each * (k + 1)) for k in range(HARMONICS)], axis=0) for each in bins], axis=-1)
