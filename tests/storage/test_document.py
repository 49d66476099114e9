import json
import pickle
import random
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from statewise import limits
from statewise.errors import InputError
from statewise.storage import Stored, dumps, load, loads


class Gauge(Stored):
    def __init__(self, gain=1.0, *, extra=None):
        self.gain = gain
        self.extra = extra

    def _check_restored(self):
        if self.gain <= 0:
            raise InputError("gain must be positive")


@dataclass(frozen=True)
class Span(Stored):
    low: float
    high: float


VALUES = [
    *(None, True, 3, -(2**80), 0.1, -0.0, 1e300, 1e16, 5e-324, float("inf"), float("nan"), "nan", "温度\n"),
    *([1, [2.0, "x"]], (1, (2,)), range(1, 9, 2), {1, 2}, frozenset({"a"}), {}, {"a": 1}, {"$": "tuple"}),
    {("human", "dog"): 0.05, 3: None},
    *(date(2020, 2, 29), datetime(2020, 1, 1, 1, 1, 1, 7), datetime(2020, 1, 1, tzinfo=UTC), timedelta(-3, 5, 7)),
    *(np.float32(0.1), np.float64("-inf"), np.int8(-3), np.uint64(2**64 - 1), np.bool_(True), np.str_("a")),
    np.array([None, "a", 1, 2.5, (1, 2)], dtype=object),
    Span(0.0, 2.0),
]
ARRAYS = [
    np.array([[-0.0, np.inf], [-np.inf, np.nan], [-np.nan, 5e-324]]),
    np.frombuffer(np.random.default_rng(0).bytes(800), dtype=np.int64),
    np.random.default_rng(0).normal(size=(3, 4, 5)).T * 1e-7,
    np.random.default_rng(0).normal(size=9).astype(np.float32),
    *(np.zeros((0, 3)), np.array(2.5), np.eye(2, dtype=bool), np.array(["a", "bcd"], dtype="U7")),
    np.array(["2020-01-01", "NaT"], dtype="datetime64[ns]"),
]
TABLE = pl.DataFrame(
    {
        "bic": [float("nan"), None],
        "states": pl.Series([1, 2], dtype=pl.UInt8),
        "name": pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"])),
        "when": pl.Series([1, 2]).cast(pl.Datetime("ns", "UTC")),
        "day": [date(2020, 1, 1), None],
        "lags": [[1], [2, 3]],
    }
)


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_values_come_back_the_same(value):
    assert repr(loads(dumps(value))) == repr(value)


@pytest.mark.parametrize("array", ARRAYS)
def test_arrays_come_back_bit_for_bit(array):
    back = loads(dumps(array))
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert np.isfortran(back) == np.isfortran(array)


def test_names_taken_from_a_frame_come_back_as_a_list():
    assert loads(dumps([pd.Index(["a", "b"]), pl.Series(["c"])])) == [["a", "b"], ["c"]]


def test_tables_keep_their_types():
    assert_frame_equal(loads(dumps(TABLE)), TABLE)


def test_an_object_keeps_arguments_and_fitted_attributes_only(tmp_path):
    gauge = Gauge(2.0, extra=[Span(1, 2), np.random.default_rng(0)])
    gauge.level_, gauge._cache_, gauge.note = 3, 4, 5
    gauge.save(tmp_path / "model")
    assert vars(load(tmp_path / "model")) == {"gain": 2.0, "extra": [Span(1, 2), None], "level_": 3}
    assert json.loads((tmp_path / "model").read_text())["version"] == 2


def test_code_is_refused_by_name_before_the_file_is_touched(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(InputError, match=r"extra holds a builtins\.function"):
        Gauge(extra=lambda: 0).save(tmp_path / "model")
    assert (tmp_path / "model").read_text() == "old"


def test_a_cycle_is_refused():
    gauge = Gauge()
    gauge.extra = gauge
    with pytest.raises(InputError, match="nesting"):
        dumps(gauge)


def holding(content):
    return b'{"format": "statewise", "version": 1, "content": ' + content + b"}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (pickle.dumps([1]), "not a statewise"),
        (b'{"a": 1}', "not a statewise"),
        (dumps(Gauge())[:-20], "damaged"),
        (dumps(1).replace(b'"version": 2', b'"version": 3'), "upgrade"),
        (dumps(Gauge(-1.0)), "gain must be positive"),
        (dumps(Gauge("text")), "damaged"),
        (dumps(Gauge()).replace(b'"fitted": {}', b'"fitted": {"save": 1}'), "not a fitted attribute"),
        (dumps(np.eye(2)).replace(b"[2,2]", b"[2,3]"), "has 4 values"),
        (dumps(np.arange(2)).replace(b"[0,1]", b"[0,1.5]"), "another type"),
        (holding(b"[" * 100 + b"]" * 100), "nesting"),
        (holding(b"[" * 100_000 + b"]" * 100_000), "nesting"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.json.*{message}"):
        load(tmp_path / "bad.json")


def test_missing_and_oversized_files(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        load(tmp_path / "model")
    Gauge().save(tmp_path / "model")
    monkeypatch.setitem(limits.LIMITS, "bytes in a model file", 50)
    with pytest.raises(InputError, match="past the limit of 50"):
        load(tmp_path / "model")


def test_a_module_that_the_file_names_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "my_gauges.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="import or define"):
        loads(dumps(Gauge()).replace(b"Gauge", b"Dial").replace(Gauge.__module__.encode(), b"my_gauges"))
    assert "my_gauges" not in sys.modules


def test_a_namesake_does_not_shadow_a_built_in_class():
    built_in = type("Namesake", (Stored,), {"__module__": "statewise.somewhere"}, tag="Namesake")
    content = dumps(built_in())
    mine = type("Namesake", (Stored,), {})
    assert type(loads(content)) is built_in
    assert type(loads(dumps(mine()))) is mine


def test_storage_imports_no_heavy_library():
    code = "import sys, statewise.storage; print(sorted({'sklearn', 'polars', 'numba'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def slots_of(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots_of(node[key])


def test_a_mangled_file_loads_or_gets_a_clear_error():
    content = dumps(Gauge(extra=[VALUES, ARRAYS[0], ARRAYS[-2:], TABLE]))
    rng = random.Random(0)
    outcomes = set()
    for attempt in range(1500):
        if attempt % 2:
            document = json.loads(content)
            parent, key = rng.choice(list(slots_of(document)))
            parent[key] = rng.choice([None, -1, 10**30, 1.5, "x", "array", [], [[]], {}, {"$": "table"}])
            mangled = json.dumps(document).encode()
        else:
            place = rng.randrange(len(content))
            mangled = content[:place] + rng.randbytes(rng.randrange(2)) + content[place + rng.randrange(9) :]
        try:
            loads(mangled)
            outcomes.add("loaded")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"loaded", "refused"}
