import numpy as np
import pytest
from stored.answers import NAMES, answers, content, expected
from stored.make import MAKERS
from stored.mutants import faults

import statewise as sw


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
    for found, wanted in zip(answers(sw.load(tmp_path / "model.json"), rows), saved, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)
        else:
            assert found.tolist() == wanted.tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_is_refused_or_usable(name):
    assert list(faults(name, range(30))) == []
