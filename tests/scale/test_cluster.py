"""Workers in separate processes give one machine's result."""

import polars as pl
import psutil
import pytest

import statewise as sw
from statewise.cli import main

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path_factory.mktemp("dask"))}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("topology", ["ergodic", "left-right"])
def test_fit_score_and_decode(frame, both, client, assert_same_fit, topology):
    scan, data = both(frame, client=client)
    model, local = (sw.HMM(3, topology=topology, n_init=1, max_iter=3, tol=0).fit(each) for each in (scan, data))
    assert_same_fit(model, local)
    assert model.score(scan) == pytest.approx(model.score(data), rel=1e-11)
    assert pl.concat(model.predict(scan))["state"].to_list() == model.predict(data).tolist()


def test_a_refusal_comes_back_as_it_is(truth, frame, both, client):
    with pytest.raises(sw.InputError, match=r"row 0 of .* holds the text 'g'"):
        truth.score(both(frame, None, ["x", "unit"], client=client, piece_rows=20_000)[0])


def test_workers_without_statewise_are_refused(frame, both, client, monkeypatch):
    run = client.run
    monkeypatch.setattr(client, "run", lambda version, _, **options: run(version, "not-installed", **options))
    with pytest.raises(sw.InputError, match="needs statewise"):
        both(frame, client=client)


def test_a_worker_is_killed_during_the_fit(frame, both, client, assert_same_fit):
    scan, data = both(frame, client=client)
    killed = []

    def kill_the_fullest(stage, done, most):
        if (stage, done) == ("fitting", 2):
            address, keys = max(client.has_what().items(), key=lambda item: len(item[1]))
            psutil.Process(client.run(lambda: psutil.Process().pid, workers=[address])[address]).kill()
            killed.extend(key for key in keys if "read" in key)

    model = sw.HMM(3, n_init=1, max_iter=5, tol=0).fit(scan, progress=kill_the_fullest)
    assert killed
    assert_same_fit(model, sw.HMM(3, n_init=1, max_iter=5, tol=0).fit(data))


def test_the_command_line(truth, frame, both, client, tmp_path):
    data = both(frame)[1]
    truth.save(tmp_path / "model.json")
    files = [str(tmp_path / name) for name in ("model.json", "rows.parquet", "score.csv")]
    assert main(["score", *files[:2], "--scheduler", client.scheduler.address, "-o", files[2]]) == 0
    assert pl.read_csv(files[2])["log_likelihood"].item() == pytest.approx(truth.score(data), rel=1e-11)
