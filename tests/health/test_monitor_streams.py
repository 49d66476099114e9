import numpy as np
import pytest

import statewise as sw

MONITORS = {
    "default": lambda: sw.Monitor(),
    "rhythm": lambda: sw.Monitor(context=2),
    "regimes": lambda: sw.Monitor(),
    "forward": lambda: sw.Monitor(sw.HMM(2, sw.Autoregressive(2), n_init=1, max_iter=5)),
    "viterbi": lambda: sw.Monitor(sw.HMM(2, sw.Autoregressive(1), n_init=1, max_iter=5), likelihood="viterbi"),
}


@pytest.fixture(scope="module", params=MONITORS)
def case(request):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(800, 3))
    rows[:, 2] = np.cumsum(rows[:, 2])
    rows[:, 1] += 20 * {
        "rhythm": np.arange(800) % 30 < 9,
        "regimes": np.isin(np.arange(800) // 40, [1, 4, 5, 6, 11, 13, 14, 17]),
    }.get(request.param, 0)
    rows[rng.random(rows.shape) < 0.02] = np.nan
    rows[650:700, 0] += 6
    rows[720, 1] = 1e8
    monitor = MONITORS[request.param]().fit(rows[:600])
    assert (monitor.period_ == 30, monitor.n_regimes_ == 2) == (request.param == "rhythm", request.param == "regimes")
    table = monitor.assess(rows[600:])
    assert 0.1 < table["alarm"].mean() < 0.9
    return monitor, rows[600:], table


def same(scores, table):
    return np.asarray(scores) == pytest.approx(table["score"].to_numpy(), abs=1e-9)


@pytest.mark.parametrize("end", [1, 19, 77])
def test_cutting_off_the_future_changes_nothing(case, end):
    monitor, rows, table = case
    assert same(monitor.assess(rows[:end])["score"], table[:end])


def test_rows_chunks_and_a_checkpoint_give_the_batch_result(case, tmp_path):
    monitor, rows, table = case
    stream, path = monitor.stream(), tmp_path / "stream.json"
    answers = [stream.update(row) for row in rows[:70]]
    assert [answer["sensor"] for answer in answers] == table["sensor"][:70].to_list()
    with pytest.raises(sw.InputError):
        stream.update([1.0, np.inf, 2.0])
    assert stream.update_many([]).is_empty()
    stream.save(path)
    assert same([*(answer["score"] for answer in answers), *sw.load(path).update_many(rows[70:])["score"]], table)
    stream.reset()
    assert same(stream.update_many(rows)["score"], table)


def test_a_fleet_keeps_its_machines_apart(case, tmp_path):
    monitor, rows, table = case
    fleet, path = monitor.stream(fleet=True), tmp_path / "fleet.json"
    keys = np.random.default_rng(1).permutation(np.repeat(["a", "b"], len(rows)))
    mixed = np.empty((len(keys), 3))
    mixed[keys == "a"], mixed[keys == "b"] = rows, rows[::-1]
    first = fleet.update(keys[:150], mixed[:150])
    with pytest.raises(sw.InputError):
        fleet.update(["c"], [[1.0]])
    assert "c" not in fleet and fleet.update([], []).is_empty()
    fleet.save(path)
    answers = first.vstack(sw.load(path).update(keys[150:], mixed[150:]))
    assert same(answers.filter(sequence="a")["score"], table)
    assert same(answers.filter(sequence="b")["score"], monitor.assess(rows[::-1]))
    fleet.forget(["a"])
    assert same(fleet.update(["z"] * len(rows), rows)["score"], table)


def test_a_damaged_checkpoint_is_refused(case, tmp_path):
    stream = case[0].stream()
    stream.memory_["charts"] = stream.memory_["charts"][:, :, 1:]
    stream.save(tmp_path / "stream.json")
    with pytest.raises(sw.InputError, match="does not fit"):
        sw.load(tmp_path / "stream.json")
