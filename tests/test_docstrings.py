"""The examples in docstrings run, with `np`, `pl` and `sw` already imported."""

import doctest
import importlib
from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot

import statewise as sw

SOURCE = Path(sw.__file__).parent
MODULES = sorted(
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in SOURCE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("name", MODULES)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(importlib.import_module(name), globs={"np": np, "pl": pl, "sw": sw}, optionflags=flags)
    pyplot.close("all")
    assert result.attempted and not result.failed
