"""Workers in separate processes give one machine's result."""

import signal
import subprocess
import sys
import time

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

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


def test_gaps_and_inputs(frame, client, assert_same_fit, tmp_path):
    jitter = pl.int_range(pl.len()).sin() / 20
    frame.with_columns(t=pl.int_range(pl.len()) * 11 // 10 + jitter).write_parquet(path := tmp_path / "log.parquet")
    scan = sw.scan(path, "unit", ["x", "y"], time="t", client=client, piece_rows=5000)
    data = sw.read(path, "unit", "t", ["x", "y"])
    model, local = (sw.HMM(2, inputs="y", n_init=1, max_iter=2).fit(each) for each in (scan, data))
    assert_same_fit(model, local)
    assert_frame_equal(pl.concat(model.segments(scan)), model.segments(data), rel_tol=0, abs_tol=1e-9)


INTERRUPTED_FIT = """
import signal, sys, distributed, statewise as sw

def pause(stage, done, most):
    if (stage, done) == ("fitting", 2):
        print("paused", flush=True)
        input()

signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts without it
scan = sw.scan("rows.parquet", "unit", ["x", "y"], piece_rows=2500, client=distributed.Client(sys.argv[1]))
try:
    sw.HMM(3, n_init=1, max_iter=5, tol=0).fit(scan, progress=pause, checkpoint="fit.json")
except KeyboardInterrupt:
    print("interrupted", flush=True)
    input()  # holding on to the traceback and the client, as a notebook does
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no signal can be sent to one process")
def test_ctrl_c_drops_the_work_and_keeps_the_steps(frame, both, client, assert_same_fit, tmp_path):
    def wait_until(holds):
        for _ in range(600):
            if holds({key for key in list(client.cluster.scheduler.tasks) if "statewise" in key} - earlier):
                return
            time.sleep(0.05)
        pytest.fail("the scheduler's tasks are not as expected")

    scan, data = both(frame, client=client)
    client.wait_for_workers(2)
    earlier, gate = set(client.cluster.scheduler.tasks), distributed.Event(client=client)
    command, pipe = [sys.executable, "-c", INTERRUPTED_FIT, client.scheduler.address], subprocess.PIPE
    with subprocess.Popen(command, cwd=tmp_path, stdin=pipe, stdout=pipe, text=True) as fit:
        try:
            assert fit.stdout.readline() == "paused\n"
            busy = [client.submit(gate.wait, workers=[each], pure=False, priority=9) for each in client.nthreads()]
            wait_until(lambda keys: all(client.processing().values()) and not any("work" in key for key in keys))
            print(file=fit.stdin, flush=True)
            wait_until(lambda keys: 2 * sum("work" in key for key in keys) == len(keys))
            fit.send_signal(signal.SIGINT)  # the step cannot end while the workers are busy
            assert fit.stdout.readline() == "interrupted\n"
            wait_until(lambda keys: not keys)
        finally:
            gate.set()
            fit.kill()
    client.gather(busy)
    assert len(sw.load(tmp_path / "fit.json").runs[0][2]) == 2
    resumed = sw.HMM(3, n_init=1, max_iter=5, tol=0).fit(scan, checkpoint=tmp_path / "fit.json")
    assert_same_fit(resumed, sw.HMM(3, n_init=1, max_iter=5, tol=0).fit(data))


def test_the_command_line(truth, frame, both, client, tmp_path):
    data = both(frame)[1]
    truth.save(tmp_path / "model.json")
    files = [str(tmp_path / name) for name in ("model.json", "rows.parquet", "score.csv")]
    assert main(["score", *files[:2], "--scheduler", client.scheduler.address, "-o", files[2]]) == 0
    assert pl.read_csv(files[2])["log_likelihood"].item() == pytest.approx(truth.score(data), rel=1e-11)
