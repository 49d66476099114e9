import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import preprocessing

from statewise import prepare as p
from statewise.errors import InputError

nan = np.nan


def test_angles_in_either_unit():
    frame = pl.DataFrame({"heading": [270.0, 0, 90], "speed": [1.0, 2, 3], "roll": [0.0, np.pi, -np.pi / 2]})
    prepared = p.Angles(["heading", "roll"]).fit_transform(frame)
    assert prepared.columns == ("speed", "heading_cos", "heading_sin", "roll_cos", "roll_sin")
    assert_allclose(prepared.values, [[1, 0, -1, 1, 0], [2, 1, 0, -1, 0], [3, 0, 1, 0, -1]], atol=1e-12)


def test_scaling_agrees_with_scikit_learn(rng):
    x = np.c_[np.where(rng.random(50) < 0.2, nan, rng.normal(1e6, 3, 50)), np.full(50, 0.1)]
    assert_allclose(p.Scale().fit_transform(x), preprocessing.StandardScaler().fit_transform(x), atol=1e-9)
    assert_array_equal(p.Scale().fit_transform(x)[:, 1], 0)


@pytest.mark.parametrize("kind", ["text", "discrete", "noisy"])
def test_conditions_are_found_and_scaled_apart(rng, kind):
    regime = rng.integers(3, size=900)
    load = {"text": np.array(["low", "mid", "high"])[regime], "discrete": regime, "noisy": rng.normal(regime, 0.02)}
    frame = pd.DataFrame({"load": load[kind], "heat": rng.normal(10 * regime, 1 + regime)})
    step = p.Scale(conditions="load").fit(frame)
    expected = frame.groupby(regime)["heat"].transform(stats.zscore).to_numpy()
    assert step.columns_out_ == ("heat",)
    assert_allclose(step.transform(frame).values[:, 0], expected, atol=1e-9)
    assert_allclose(step.transform(frame[regime == 1]).values[:, 0], expected[regime == 1], atol=1e-9)
    if kind != "noisy":
        with pytest.raises(InputError, match="not seen in fitting"):
            step.transform(pd.DataFrame({"load": ["off" if kind == "text" else 7], "heat": [1.0]}))


@pytest.mark.parametrize(
    ("name", "conditions"), [("train_FD001.txt", 1), ("train_FD002.txt.gz", 6), ("train_FD004.txt.gz", 6)]
)
def test_the_operating_conditions_of_turbofans(data_dir, name, conditions):
    engines = np.loadtxt(data_dir / "cmapss" / name)[:, 2:]
    assert len(p.Scale(conditions=[0, 1, 2]).fit(engines).means_) == conditions
