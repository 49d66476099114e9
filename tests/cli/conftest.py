import io
import json
import sys
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

import statewise as sw
from statewise.cli import main

PUMP = Path(__file__).parents[2] / "examples" / "pump.csv"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def table(self):
        assert self.status == 0, self.err
        return pl.read_csv(io.StringIO(self.out))

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def refusal(self):
        """The one message of a command that was given bad input."""
        messages = [line for line in self.err.splitlines() if line.startswith("statewise: ")]
        assert (self.status, self.out, len(messages)) == (2, "", 1), self
        return messages[0]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder. Text is split at spaces, and a path or a list is not."""
    monkeypatch.chdir(tmp_path)

    def call(*pieces, stdin=None):
        if stdin is not None:
            content = stdin.encode() if isinstance(stdin, str) else stdin
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
        words = [p.split() if isinstance(p, str) else p if isinstance(p, list) else [str(p)] for p in pieces]
        return Outcome(main([word for group in words for word in group]), *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def pump():
    return PUMP


@pytest.fixture(scope="session")
def pump_model(tmp_path_factory):
    """Fitted on the simulation's own regimes."""
    path = tmp_path_factory.mktemp("models") / "pump.json"
    sw.HMM().fit(sw.read(PUMP), "regime").save(path)
    return path


@pytest.fixture(scope="session")
def two_levels(tmp_path_factory):
    """A model of one unnamed column, which is near 0 or near 10."""
    path = tmp_path_factory.mktemp("models") / "levels.json"
    emission = sw.Gaussian(means=[[0.0], [10.0]], covariances=[[[1.0]], [[1.0]]])
    sw.HMM(["low", "high"], emission, start=[0.5, 0.5], transitions=[[0.9, 0.1], [0.2, 0.8]]).save(path)
    return path
