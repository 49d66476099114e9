import numpy as np
import pytest

from statewise.data import read


@pytest.mark.parametrize(
    ("pattern", "width"),
    [
        ("bees/*.csv", 3),
        ("mocap6/*.csv", 12),
        ("skab/*/*.csv", 8),
        ("cmapss/t*_FD00*", 24),
        ("tep/d*_te.dat*", 52),
        ("tep/d01.dat", 52),
        ("cwru/*.npz", 1),
        ("fsdd/wav/*.wav", 1),
        ("uea/Basic*", 6),
        ("uea/Japanese*", 12),
        ("ud-ewt/*.tsv", 2),
        ("textbook/[ehs]*.csv", 1),
        ("textbook/old-faithful.csv", 2),
    ],
)
def test_each_table_opens_with_just_its_sensors(data_dir, pattern, width):
    assert {read(path).values.shape[1] for path in data_dir.glob(pattern)} == {width}


@pytest.mark.parametrize(
    ("path", "sequences", "rows"),
    [
        ("hapt/signals.parquet", 61, 1_122_772),
        ("textbook/sp500.csv", 1, 16_607),
        ("textbook/hamilton-gnp.csv", 1, 135),
        ("cmapss/train_FD002.txt.gz", 260, 53_759),
        ("ud-ewt/dev.tsv", 2_001, 25_147),
        ("mocap6", 6, 2_058),
    ],
)
def test_sizes_match_the_makers(data_dir, path, sequences, rows):
    data = read(data_dir / path)
    assert (len(data), data.n_rows) == (sequences, rows)


def test_values_match_numpy(data_dir):
    path = data_dir / "cmapss/test_FD001.txt"
    assert np.array_equal(read(path, by=1, time=2).values, np.loadtxt(path)[:, 2:])
    path = data_dir / "skab/valve1/0.csv"
    data = read(path)
    assert np.array_equal(data.restore(data.values), np.loadtxt(path, delimiter=";", skiprows=1, usecols=range(1, 9)))
