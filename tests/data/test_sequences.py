import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from statewise.data import Sequences, as_sequences
from statewise.errors import InputError

NAN = np.nan
FRAMES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
MIXED_UP = {"unit": ["b", "a", "b", "a", "a"], "t": [2, 3, 1, 1, 2], "x": [20.0, 3, 10, 1, 2], "y": list("qzpxy")}


@pytest.mark.parametrize(("shape", "lengths"), [((6,), None), ((6, 2), [1, 5]), ((2, 3, 2), None)])
def test_float_arrays_are_not_copied(shape, lengths):
    x = np.zeros(shape)
    data = as_sequences(x, lengths)
    assert np.shares_memory(data.values, x)
    assert data.restore(np.zeros((6, 4))).shape == ((2, 3, 4) if len(shape) == 3 else (6, 4))
    assert as_sequences(data) is data


def test_arrays_need_no_frame_library():
    code = (
        "import sys, numpy, statewise.data as d; d.as_sequences([numpy.ones(2)]).align([[1, 2]]); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"polars", "pandas", "narwhals"} & set(loaded)


@pytest.mark.parametrize(
    "x",
    [
        [1, None, 0],
        (1.0, pd.NA, False),
        np.array([1, None, 0], dtype=object),
        np.ma.array([1, 7, 0], mask=[0, 1, 0]),
        pd.Series([1, None, 0], dtype="Int64"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 0], dtype="category"),
        pd.DataFrame(np.array([[1], [NAN], [0]])),
        pl.Series([True, None, False]),
    ],
)
def test_every_spelling_of_missing(x):
    data = as_sequences(x)
    assert_array_equal(data.values, [[1], [NAN], [0]])
    assert (data.levels, data.columns) == ({}, None)


def test_ragged_list():
    data = as_sequences([np.array([1]), np.array([[2.0], [3.0]]), [4, None]])
    assert data.offsets.tolist() == [0, 1, 3, 5]
    assert_array_equal(data[-1], [[4], [NAN]])
    assert [part.tolist() for part in data.restore(np.arange(5))] == [[0], [1, 2], [3, 4]]
    assert data.take([2, 0]).values[[0, 2], 0].tolist() == [4, 1]
    assert pickle.loads(pickle.dumps(data)).lengths.tolist() == [1, 2, 2]


@pytest.mark.parametrize("wrap", [list, pd.Series, pl.Series, lambda part: np.array(part, dtype=object)])
def test_symbols_share_one_sorted_alphabet(wrap):
    data = as_sequences([wrap(["the", "dog"]), wrap(["a", None, "the"])], symbols=True)
    assert data.levels[0].tolist() == ["a", "dog", "the"]
    assert_array_equal(data.values[:, 0], [2, 1, 0, NAN, 2])
    assert data.lengths.tolist() == [2, 3]


@FRAMES
def test_groups_are_put_in_time_order_and_results_go_back(frame):
    data = Sequences(frame(MIXED_UP), by="unit", time="T", ignore="y")
    assert (data.names, data.columns, data.time.to_list()) == (["a", "b"], ("x",), [1, 2, 3, 1, 2])
    assert data.values[:, 0].tolist() == [1, 2, 3, 10, 20]
    assert data.restore(data.values[:, 0]).tolist() == MIXED_UP["x"]
    assert data.take([1]).restore(np.array([10, 20])).tolist() == [20, 10]
    for y in ("y", MIXED_UP["y"], frame(MIXED_UP)["y"], [list("xyz"), list("pq")]):
        assert data.align(y).tolist() == list("xyzpq")
    assert data.align([7, 8]).tolist() == [7, 7, 7, 8, 8]
    assert data.select(["Y", "x"]).levels[0].tolist() == list("pqxyz")


def test_groups_that_lie_together_keep_their_order():
    assert Sequences(pl.DataFrame({"unit": [9, 9, 2], "x": [1, 2, 3]}), by="unit").names == [9, 2]


@FRAMES
def test_frames_in_a_list_are_matched_by_name(frame):
    data = Sequences([frame({"t": [2, 1], "x": [20, 10]}), frame({"X": [5.0], "t": [0]})], time="t")
    assert data.values[:, 0].tolist() == [10, 20, 5]
    assert [part.tolist() for part in data.restore(data.values[:, 0])] == [[20, 10], [5]]
    assert data.align([["late", "early"], ["only"]]).tolist() == ["early", "late", "only"]


@FRAMES
def test_fitted_columns_are_found_beside_dates(frame):
    table = frame({"day": [datetime.date(2024, 1, 1)], "b": [2], "A": [1]})
    assert as_sequences(table, columns=("a", "b")).values.tolist() == [[1, 2]]


def test_labels_keep_their_type():
    data = as_sequences([np.zeros(2), np.zeros(1)])
    assert data.align([np.array([1, 2]), np.array([3])]).dtype.kind == "i"
    assert data.align([[{"a", "b"}, NAN], None]).tolist() == [{"a", "b"}, None, None]
    assert data.align(pd.Series([1, None, 3], dtype="Int64")).tolist() == [1, None, 3]
    assert as_sequences(np.zeros((2, 2, 1))).align(np.array([[1, 2], [3, 4]])).tolist() == [1, 2, 3, 4]
    with pytest.raises(InputError, match="1 labels for sequence 0, which has 2 rows"):
        data.align([[1], [2, 3]])
    with pytest.raises(InputError, match="y has 4 labels"):
        data.align([1, 2, 3, 4])


def test_bad_cells_are_located():
    with pytest.raises(InputError, match="sequence 1, row 1, column 'x' holds the text 'oops'"):
        as_sequences(pd.DataFrame({"x": [1.5, 2, "oops"]}), [1, 2]).require_numbers()
    with pytest.raises(InputError, match="sequence 1, row 0, column 1 is infinite"):
        as_sequences(np.array([[0, NAN], [0, -np.inf]]), [1, 1]).require_finite()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[1, 2], [3, 4]], {}, "rows of one sequence or one sequence each"),
        (np.zeros(4), {"lengths": [1, 2]}, "lengths sum to 3, but X has 4 rows"),
        (np.zeros(4), {"lengths": [4, 0]}, "sequence 1 is empty"),
        (np.zeros(4), {"lengths": [1.5, 2.5]}, "whole numbers"),
        ([np.zeros(1), np.zeros(3)], {"lengths": [2, 2]}, "lengths does not match"),
        ([np.zeros((2, 2)), np.zeros((2, 3))], {}, "sequence 1 has 3 columns"),
        ([np.zeros(2), np.zeros(0)], {}, "sequence 1 is empty"),
        ([np.zeros(2), 3.0], {}, "mixes sequences and single values"),
        ([1.0, [2.0]], {}, "row 1 holds a list"),
        ([], {}, "no rows"),
        (np.zeros((0, 2)), {}, "no rows"),
        (np.zeros((1, 1, 1, 1)), {}, "shape"),
        (np.zeros((1, 2001)), {}, "past the limit"),
        (np.zeros(2, complex), {}, "complex"),
        (scipy.sparse.eye(2), {}, "sparse"),
        (None, {}, "not NoneType"),
        ("log.csv", {}, "statewise.read"),
        (np.zeros(2), {"by": "unit"}, "columns of a frame"),
        (pd.DataFrame({"day": pd.to_datetime(["2024-01-01"])}), {}, "'day' holds dates"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "'a' more than once"),
        (pl.DataFrame({"u": [1, None], "x": [1, 2]}), {"by": "u"}, "'u' is missing a value in row 1"),
        (pl.DataFrame({"x": [1]}), {"columns": ["z"]}, "no column 'z'"),
        ([pl.DataFrame({"x": [1]}), pl.DataFrame({"z": [1]})], {}, "sequence 1 has the columns 'z'"),
    ],
)
def test_bad_input_names_its_cause(x, options, message):
    with pytest.raises(InputError, match=message):
        Sequences(x, **options)


def test_select_keeps_each_column_with_its_own_symbols():
    frame = pl.DataFrame({"word": ["b", "a"], "x": [1.0, 2.0], "spare": [5.0, 6.0], "tag": ["p", "q"]})
    data = Sequences(frame, columns=["word", "x"])
    chosen = data.select(["spare", "X", "tag", "word"])
    assert_array_equal(chosen.values, [[5, 1, 0, 1], [6, 2, 1, 0]])
    assert {place: list(symbols) for place, symbols in chosen.levels.items()} == {2: ["p", "q"], 3: ["a", "b"]}
    assert_array_equal(data.values, [[1, 1], [0, 2]])


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.float32])
def test_an_unconverted_array_gives_float64_by_every_route(dtype):
    x = np.arange(12, dtype=dtype).reshape(2, 3, 2)
    routes = (
        Sequences,
        lambda d: pickle.loads(pickle.dumps(d)),
        lambda d: d.take([0, 1]),
        lambda d: d.columns_at([0, 1]),
    )
    for route in routes:
        assert_array_equal(route(as_sequences(x)).values, np.arange(12.0).reshape(6, 2), strict=True)


def test_a_column_of_symbols_as_plain_lists_is_a_question():
    with pytest.raises(InputError, match=r"np.array\(X\) for rows"):
        as_sequences([[0], [1], [2]], symbols=True)
    assert as_sequences([[0], [1], [2]], [3], symbols=True).lengths.tolist() == [3]
    assert as_sequences([["a"], ["b"]], symbols=True).lengths.tolist() == [1, 1]
