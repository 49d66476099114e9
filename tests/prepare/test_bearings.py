import numpy as np
import pytest
from scipy import signal

import statewise as sw
from statewise.prepare import Bearing, VibrationFeatures
from statewise.prepare.bearings import envelope_spectrum

SKF_6205, RATE, RPM = Bearing(9, 0.3126, 1.537), 12_000, 1800


def knocking(hertz, seed=0):
    """Impacts that ring at 3 kHz, under noise and a loud tone from the shaft."""
    time = np.arange(2 * RATE) / RATE
    rings = signal.lfilter([1], [1, 0, 0.9], np.diff(np.floor(time * hertz), prepend=0))
    return rings + 0.2 * np.random.default_rng(seed).normal(size=len(time)) + 5 * np.sin(2 * np.pi * 30 * time)


def test_defect_frequencies_are_the_published_multiples_of_the_shaft_speed():
    published = {"outer": 3.5848, "inner": 5.4152, "ball": 4.7135, "cage": 0.39828}  # Case Western Reserve University
    assert SKF_6205.defect_frequencies(60) == pytest.approx(published, rel=1e-4)


@pytest.mark.parametrize("part", ["outer", "inner", "ball"])
def test_the_damaged_part_has_the_highest_peak(part, tmp_path):
    x = knocking(0.99 * SKF_6205.defect_frequencies(RPM)[part])
    VibrationFeatures(RATE, bands=0, bearing=SKF_6205, rpm=RPM, rate=RATE).fit(x).save(tmp_path / "step.json")
    step = sw.load(tmp_path / "step.json")
    features = step.transform(x)
    assert all(name.endswith(part) for name in step.get_feature_names_out()[4 + features[:, 4:].argmax(axis=1)])
    assert step.transform(100 * x)[:, 4:] == pytest.approx(features[:, 4:])


def test_the_envelope_spectrum_agrees_with_scipy_and_finds_the_modulation():
    samples = np.arange(1024)
    x = (1 + 0.5 * np.cos(2 * np.pi * 40 / 1024 * samples)) * np.sin(2 * np.pi * samples / 4)
    expected = signal.periodogram(np.abs(signal.hilbert(x)), window="hann")[1]
    found = envelope_spectrum(x)
    assert found / found.sum() == pytest.approx(expected / expected.sum(), abs=1e-9)
    assert np.exp(VibrationFeatures(bands=0, envelope=4).fit_transform(x)[0, 4:]) == pytest.approx(
        [0, 1, 0, 0], abs=1e-6
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bearing": SKF_6205}, "both rpm"),
        ({"bearing": SKF_6205, "rpm": RPM}, "no time"),
        ({"bearing": SKF_6205, "rpm": RPM, "rate": RATE}, "4,000 or more"),
        ({"bearing": SKF_6205, "rpm": RPM, "rate": 1000}, "samples a second or more"),
        ({"envelope": 200}, "size of 1600"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sw.InputError, match=message):
        VibrationFeatures(**options).fit(knocking(100))


def test_a_bearing_with_swapped_diameters_is_refused():
    with pytest.raises(sw.InputError, match="ball_diameter < pitch_diameter"):
        Bearing(9, 39, 8)
