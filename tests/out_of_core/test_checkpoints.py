"""An interrupted fit carries on to the result that it would have had."""

import numpy as np
import pytest

import statewise as sw


def stop_at(step):
    def progress(stage, done, most):
        if (stage, done) == ("fitting", step):
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"states": None},
        {"durations": "negative-binomial"},
        {"emission": sw.Mixed()},
        {"emission": sw.StudentT(), "order": 2},
        {"emission": sw.Categorical(), "prepare": "quantise:5"},
    ],
    ids=str,
)
@pytest.mark.parametrize("scanned", [False, True])
def test_resuming(frame, both, tmp_path, assert_same_fit, scanned, arguments):
    data, path, steps = both(frame[:1500], piece_rows=800)[not scanned], tmp_path / "fit.json", []
    arguments = {"states": 2, "n_init": 1, "max_iter": 5, "tol": 0, **arguments}
    with pytest.raises(KeyboardInterrupt):
        sw.HMM(**arguments).fit(data, checkpoint=path, progress=stop_at(3))
    resumed = sw.HMM(**arguments, n_jobs=1).fit(data, checkpoint=path, progress=lambda *told: steps.append(told))
    assert [done for stage, done, _ in steps if stage == "fitting"] == [4, 5]
    whole = sw.HMM(**arguments).fit(data, checkpoint=tmp_path / "uninterrupted.json")
    assert_same_fit(whole, sw.HMM(**arguments).fit(data), tolerance=1e-12)
    assert_same_fit(resumed, whole, tolerance=0)
    again = sw.HMM(**arguments).fit(data, checkpoint=path, progress=stop_at(5))
    assert_same_fit(again, whole, tolerance=0)
    assert again.fit_record_.state_rows == whole.fit_record_.state_rows


def test_a_fit_without_a_seed_resumes_with_the_one_it_drew(truth, tmp_path, assert_same_fit):
    x = truth.sample(500, 0)[0]
    first, second = (sw.HMM(3, n_init=2, random_state=None).fit(x, checkpoint=tmp_path / "fit.json") for _ in range(2))
    assert_same_fit(first, second, tolerance=0)


def test_another_fit_is_refused_and_the_file_kept(truth, frame, both, tmp_path):
    x, path = truth.sample(300, 0)[0], tmp_path / "fit.json"
    sw.HMM(2, n_init=1).fit(x, checkpoint=path).save(tmp_path / "model.json")
    content = path.read_bytes()
    for data, options in [(x + np.eye(300, 2), {}), (x, {"lengths": [100, 200]}), (x, {"y": [0] + [None] * 299})]:
        with pytest.raises(sw.InputError, match="other data"):
            sw.HMM(2, n_init=1).fit(data, checkpoint=path, **options)
    with pytest.raises(sw.InputError, match="other settings"):
        sw.HMM(3, n_init=1).fit(x, checkpoint=path)
    with pytest.raises(sw.InputError, match="HMM, not a checkpoint"):
        sw.HMM(2, n_init=1).fit(x, checkpoint=tmp_path / "model.json")
    assert path.read_bytes() == content
