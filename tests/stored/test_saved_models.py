import numpy as np
import pytest
from stored.answers import NAMES, answers, content, expected, tolerance
from stored.make import MAKERS
from stored.mutants import faults

import statewise as sw

# Their method was replaced, so the answers are only close. Each has the place of the age among its answers.
REFITTED = {"prognoser": 1, "life-stream": 0, "life-fleet": 1}


def test_every_kind_has_its_file():
    assert set(MAKERS) == {name.rpartition("/")[2] for name in NAMES}
    saved = b"".join(map(content, NAMES))
    kinds = [name for name in sw.__all__ if hasattr(getattr(sw, name), "save") and name not in ("Emission", "Chain")]
    assert [kind for kind in kinds if f'"class": "{kind}"'.encode() not in saved] == []


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_gives_its_saved_answers(name, saved_again, tmp_path):
    (tmp_path / "model.json").write_bytes(content(name))
    if saved_again:
        sw.load(tmp_path / "model.json").save(tmp_path / "model.json")
    rows, saved = expected(name)
    given = answers(sw.load(tmp_path / "model.json"), rows)
    if name in REFITTED:
        (age, remaining, *_), (saved_age, saved_remaining, low, high, *_) = (
            each[REFITTED[name] :] for each in (given, saved)
        )
        assert len(given) == len(saved) and age.tolist() == saved_age.tolist()
        assert np.mean((low - 1 <= remaining) & (remaining <= high + 1)) > 0.9
        assert np.abs(remaining - saved_remaining).mean() < 3
        return
    for found, wanted in zip(given, saved, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=tolerance(name, 1e-9))
        else:
            assert found.tolist() == wanted.tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_is_refused_or_usable(name):
    assert list(faults(name, range(30))) == []
