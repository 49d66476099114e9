"""Work that a release saved half done, on simulated rows with gaps, goes on as it would have there.

`python tests/stored/test_carrying_on.py [NAME ...]` writes cases in today's format. Released files are never rewritten.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.storage import dumps, loads
from statewise.storage.document import VERSION

sys.path.insert(0, str(Path(__file__).parents[1]))
from stored.answers import answers, tolerance
from stored.make import lagged, readings, table

FOLDER = Path(__file__).parent / "half_done"
row = pl.int_range(pl.len())
GAPPY = readings[:60].with_columns(
    heat=pl.when(~row.is_between(38, 42)).then("heat"), flow=pl.when(~row.is_between(35, 40)).then("flow")
)


def in_mid_gap(stream):
    answers(stream, GAPPY[:40])
    return stream, GAPPY[40:]


def learning(emission, rows=GAPPY, **options):
    return sw.HMM(2, emission, **options).fit(rows).partial_fit(rows[:40], continues=True), rows[40:]


MAKERS = {
    "stream": lambda: in_mid_gap(sw.HMM(2, sw.Autoregressive(2)).fit(readings).stream()),
    "fleet": lambda: in_mid_gap(lagged().stream(fleet=True)),
    "delayed": lambda: in_mid_gap(lagged().stream(delay=3)),
    "drifting": lambda: in_mid_gap(lagged().stream(refit_rows=25)),
    "monitor": lambda: in_mid_gap(sw.Monitor(sw.HMM(2, sw.Autoregressive(1))).fit(readings).stream()),
    "online-lags": lambda: learning(sw.Autoregressive(1)),
    "online-student": lambda: learning(sw.StudentT(), durations="poisson"),
    "online-inputs": lambda: learning(None, readings[:60], inputs="flow"),
    "online-mixed": lambda: learning(
        sw.Mixed({"calls": sw.Poisson(), "wait": sw.Gamma(), "heading": sw.VonMises()}),
        table["calls", "wait", "heading", "mode"][:60],
    ),
}


@pytest.mark.parametrize("name", sorted(str(path.relative_to(FOLDER).with_suffix("")) for path in FOLDER.rglob("*.gz")))
def test_saved_work_goes_on_as_it_would_have(name):
    model, rows, saved = loads(gzip.decompress((FOLDER / f"{name}.gz").read_bytes()))
    for found, wanted in zip(answers(model, rows), saved, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=tolerance(name, 1e-7))
        else:
            assert found.tolist() == wanted.tolist()


if __name__ == "__main__":
    (folder := FOLDER / f"format-{VERSION}").mkdir(exist_ok=True)
    for name in sys.argv[1:] or MAKERS:
        model, rows = MAKERS[name]()
        content = dumps([model, rows, answers(loads(dumps(model)), rows)])
        (folder / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))
