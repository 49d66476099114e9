"""A delayed answer is the batch answer on the rows that had arrived by then."""

import numpy as np
import pytest
import reference

import statewise as sw
from statewise.storage import dumps, loads
from statewise.stream import Switch

DELAY = 4


@pytest.mark.parametrize("method", ["smooth", "viterbi"])
def test_each_row_gets_the_batch_answer_on_the_rows_so_far(case, method):
    model, x = case[0], case[1][15:65]
    stream = model.stream(delay=DELAY, method=method)
    parts = [stream.update(row) for row in x[:7]] + [stream.update_many(x[7:30]), stream.update_many(x[:0])]
    stream = loads(dumps(stream))
    parts += [stream.update_many(x[30:]), stream.flush()]
    assert [len(part.rows) for part in parts] == [0] * DELAY + [1] * 3 + [23, 0, 20, DELAY]
    assert np.concatenate([part.rows for part in parts]).tolist() == list(range(len(x)))

    answer = model.predict_proba if method == "smooth" else model.predict
    expected = np.array([each[row] for row, each in enumerate(answer([x[: row + DELAY + 1] for row in range(len(x))]))])
    states = np.concatenate([part.states for part in parts])
    if method == "smooth":
        np.testing.assert_allclose(np.concatenate([part.probabilities for part in parts]), expected, atol=1e-10)
        assert states.tolist() == expected.argmax(axis=1).tolist()
    else:  # in a gap several paths may be equally good
        seen = ~np.isnan(x).any(axis=1)
        assert states[seen].tolist() == expected[seen].tolist()
    switches = [Switch(row + 1, states[row], states[row + 1]) for row in np.flatnonzero(np.diff(states))]
    assert [switch for part in parts for switch in part.switches] == switches


@pytest.mark.parametrize("method", ["smooth", "viterbi"])
def test_a_delay_hides_a_spike_and_a_flush_starts_again(method):
    emission = sw.Gaussian("diag", means=[[0.0], [20.0]], covariances=[[1.0], [1.0]])
    model = sw.HMM(["healthy", "fault"], emission, start=[1, 0], transitions=[[0.99, 0.01], [0, 1]])
    stream = model.stream(delay=6, method=method)
    for _ in range(2):
        decided = stream.update_many([0, 50] + [0] * 10 + [20] * 8)
        assert decided.switches == [Switch(12, "healthy", "fault")]
        assert stream.flush().states.tolist() == ["fault"] * 6
    assert not len(stream.flush().rows)


@pytest.mark.parametrize("method", ["smooth", "viterbi"])
def test_an_impossible_row_changes_nothing(method):
    emission = sw.Categorical(probabilities=[[1, 0], [0, 1]])
    stream = sw.HMM(emission=emission, start=[1, 0], transitions=[[0.5, 0.5], [0, 1]]).stream(delay=2, method=method)
    stream.update_many([0, 0, 1])
    before = dumps(stream)
    with pytest.raises(sw.InputError, match="row 1"):
        stream.update_many([1, 0, 1])
    assert dumps(stream) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delay": -1}, "delay"),
        ({"method": "viterbi"}, "delay"),
        ({"delay": 1, "method": "best"}, "method"),
        ({"delay": 1, "fleet": True}, "delay with fleet"),
        ({"inertia": 5}, "how often"),
    ],
)
def test_options_that_cannot_work_are_named(options, message):
    with pytest.raises(sw.InputError, match=message):
        reference.random_model(np.random.default_rng(0)).stream(**options)


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="lag"):
        sw.HMM(2).stream(lag=1)
