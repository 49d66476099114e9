import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.storage import dumps, loads


@pytest.fixture(scope="session")
def truth():
    """Three states that overlap, so that a row's neighbours matter."""
    emission = sw.Gaussian(means=[[0.0, 0.0], [1.0, 0.5], [2.0, -1.0]], covariances=np.tile(np.eye(2), (3, 1, 1)))
    return sw.HMM(emission=emission, start=[0.5, 0.3, 0.2], transitions=0.94 * np.eye(3) + 0.02)


@pytest.fixture(scope="session")
def frame(truth):
    """Short and long sequences, some cells missing."""
    lengths, rng = [40, 1, 9000, 300, 2, 5500, 700], np.random.default_rng(0)
    x, path = truth.sample(sum(lengths), 0)
    x[rng.random(x.shape) < 0.01] = np.nan
    unit = np.repeat(list("gfedcba"), lengths)
    return pl.DataFrame({"unit": unit, "x": x[:, 0], "y": x[:, 1], "state": path})


@pytest.fixture
def both(tmp_path):
    """A frame as a scan in small pieces, and in memory."""

    def make(frame, by="unit", columns=("x", "y"), piece_rows=2500, **options):
        frame.write_parquet(tmp_path / "rows.parquet", row_group_size=1000)
        scan = sw.scan(tmp_path / "rows.parquet", by, columns, piece_rows=piece_rows, **options)
        return scan, sw.Sequences(frame, by, columns=columns)

    return make


@pytest.fixture(scope="session")
def assert_same_fit():
    def check(first, second, tolerance=1e-9):
        def compare(a, b):
            if isinstance(a, np.ndarray) and a.dtype.kind == "f":
                np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
            elif isinstance(a, sw.Emission):
                for name, value in a.given().items():
                    compare(value, b.given()[name])
            elif isinstance(a, dict):
                for name, value in a.items():
                    compare(value, b[name])
            else:
                np.testing.assert_equal(a, b)

        first = loads(dumps(first))
        for name in ("history_", "start_", "transitions_"):
            compare(np.array(getattr(first, name)), getattr(second, name))
        for name in ("slopes", "centre", "scale", "reach"):
            compare(getattr(first.chain_, name, None), getattr(second.chain_, name, None))
        compare(first.emission_, second.emission_)
        assert (first.states_, first.stop_reason_) == (second.states_, second.stop_reason_)

    return check
