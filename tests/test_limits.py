"""Jobs past a limit or past the memory are refused at once, and Ctrl-C is heard."""

import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import statewise as sw
from statewise import limits

X = np.random.default_rng(0).normal(size=(50, 2))


@pytest.mark.parametrize(
    "job",
    [
        lambda: sw.HMM(10**9).fit(X),
        lambda: sw.HMM(2, sw.Autoregressive(10**9)).fit(X),
        lambda: sw.HMM(2, sw.Autoregressive(400)).fit(np.zeros((500, 20))),
        lambda: sw.HMM(2, sw.GaussianMixture(10**9)).fit(X),
        lambda: sw.HMM(2, sw.Categorical(10**12)).fit([0, 1]),
        lambda: sw.HMM(2).fit(np.zeros((3, 5000))),
        lambda: sw.HMM(2, durations=sw.Durations("poisson", longest=10**9)).fit(X),
        lambda: sw.HMM(50, order=9).fit(X),
        lambda: sw.HMM(2, substates=10**9).fit(X),
    ],
)
def test_a_job_past_a_limit_is_refused_with_the_figure(job):
    with pytest.raises(sw.InputError, match=r"\d .* past the limit of \d"):
        job()


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_a_job_past_the_memory_is_refused_with_the_figure():
    script = """
        import resource, numpy as np, psutil, statewise as sw
        emission = sw.Gaussian("diag", means=np.arange(500.0)[:, None], covariances=np.ones((500, 1)))
        model = sw.HMM(emission=emission, start=np.full(500, 0.002), transitions=np.full((500, 500), 0.002))
        model.score(np.zeros(9))
        resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 10**9] * 2)
        for job in [
            lambda: model.predict_proba(np.zeros(10**6)),
            lambda: model.sample(10**9),
            lambda: model.best_paths(np.zeros(10**5), 1000),
            lambda: model.forecast(np.zeros(9), 10**9),
            lambda: sw.HMM(300).fit(np.random.default_rng(0).normal(size=(2000, 1500))),
        ]:
            try:
                job()
            except sw.InputError as error:
                print(error)
    """
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True, timeout=300)
    assert printed.count("GB of memory") == 5


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_an_endless_fit_and_leaves_the_model_unfitted():
    script = """
        import signal, numpy as np, statewise as sw
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = sw.HMM(8, n_init=1, max_iter=10**9, tol=0)
        try:
            x = np.random.default_rng(0).normal(size=(500_000, 4))
            model.fit(x, progress=lambda stage, done, most: done == 3 and print(stage, flush=True))
        except KeyboardInterrupt:
            print("stopped", hasattr(model, "n_iter_"))
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)], stdout=subprocess.PIPE, text=True) as child:
        while (line := child.stdout.readline()) not in ("fitting\n", ""):
            pass
        assert line
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "stopped False\n"


@pytest.mark.parametrize(
    ("line", "folder", "files"),
    [
        ("0::/pod/job", "pod", {"max": 900, "current": 800, "stat": "inactive_file 100"}),
        ("0::/", "", {"max": 900, "current": 700, "stat": "anon 700"}),
        ("4:memory:/job", "memory", {"limit_in_bytes": 900, "usage_in_bytes": 800, "stat": "total_inactive_file 100"}),
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, line, folder, files):
    (tmp_path / folder).mkdir(exist_ok=True)
    for name, megabytes in files.items():
        (tmp_path / folder / f"memory.{name}").write_text(f"{megabytes}000000\n")
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    with pytest.raises(sw.InputError, match=r"0\.20 GB is free"):
        limits.check_memory(3e8, "the job")
