"""The examples run, and their models beat the baselines that they print."""

import re
import runpy
from pathlib import Path

import numpy as np


def figures(name, capsys):
    """The figures on each line that an example prints."""
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
    return np.array([re.findall(r"-?\d\.\d{3}", line) for line in capsys.readouterr().out.splitlines()], float)


def test_brain_states(capsys, data_dir):
    lagged, plain = figures("brain_states", capsys).mean(axis=0)
    assert lagged > plain + 0.1


def test_entities(capsys, data_dir):
    [[chained, plain]] = figures("entities", capsys)
    assert chained > plain + 0.1


def test_bicycle_trips(capsys):
    mixtures, *plain = figures("bicycle_trips", capsys).ravel()
    assert mixtures > max(*plain, 0.9)


def test_image_tags(capsys):
    refined, plain = figures("image_tags", capsys).T
    assert (refined > plain + 0.2).all()
