import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.io import wavfile

from statewise import prepare as p
from statewise.data import Sequences
from statewise.errors import InputError

nan = np.nan


def test_vibration_features_agree_with_scipy(rng):
    x = 3 * np.sin(2 * np.pi * 0.3 * np.arange(1024)) + rng.normal(5, 0.1, 1024)
    features, windows = p.VibrationFeatures(256, bands=4).fit_transform(x), x.reshape(4, 256)
    crest = np.abs(stats.zscore(windows, axis=1)).max(axis=1)
    expected = np.c_[np.log(windows.std(axis=1)), crest, stats.skew(windows, 1), stats.kurtosis(windows, 1, False)]
    assert_allclose(features[:, :4], expected, atol=1e-9)
    assert (np.exp(features[:, 6]) > 0.99).all()  # 0.3 cycles a sample lies in the third quarter up to 0.5


def test_flat_and_missing_windows_and_new_lengths(rng):
    x = np.r_[np.zeros(32), np.full(32, nan), rng.normal(size=40)]
    prepared = p.VibrationFeatures(32).fit_transform(x, lengths=[64, 40])
    assert prepared.lengths.tolist() == [2, 1]
    assert np.isfinite(prepared.values).all(axis=1).tolist() == [True, False, True]


def test_mfcc_takes_its_rate_from_time_and_puts_gain_in_the_first_coefficient(rng):
    def sound(samples, rate=8000):
        return Sequences(pl.DataFrame({"t": np.arange(len(samples)) / rate, "x": samples}), time="t")

    x = rng.normal(size=1000)
    step = p.MFCC().fit(sound(x))
    quiet, loud = step.transform(sound(x)), step.transform(sound(10 * x))
    assert quiet.time[0] == 199 / 8000
    assert_allclose(loud.values - quiet.values, np.tile(np.r_[np.log(100), np.zeros(12)], (11, 1)), atol=1e-6)
    with pytest.raises(InputError, match="16000"):
        step.transform(sound(x, 16000))


def test_mfcc_follows_the_features_of_another_library(data_dir):
    known = np.load(data_dir / "fsdd" / "mfcc.npz")
    recordings = np.split(known["mfcc"], np.cumsum(known["lengths"])[:-1])
    ours, theirs = [], []
    for path in sorted((data_dir / "fsdd" / "wav").glob("*.wav")):
        digit, speaker, take = path.stem.split("_")
        same = (known["digit"] == int(digit)) & (known["speaker"] == speaker) & (known["index"] == int(take))
        rate, samples = wavfile.read(path)
        ours.append(p.MFCC(rate).fit_transform(samples))
        theirs.append(recordings[same.argmax()][: len(ours[-1])])
    assert stats.pearsonr(np.concatenate(ours), np.concatenate(theirs)).statistic.min() > 0.9
