"""The vector functions, the bounds checks and the threads, on their own."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from statewise.engine.compiler import CHECK_BOUNDS
from statewise.engine.kernels import gaussian, products, transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.threads import map_in_threads, single_threaded_blas
from statewise.engine.workspace import flat


def test_sums_of_exponentials_are_right_to_rounding():
    components = np.random.default_rng(0).uniform(-40, 40, (500, 2, WIDTH))
    components[0, 0], components[1] = -np.inf, -np.inf
    expected, found = np.logaddexp.reduce(components, axis=1, keepdims=True), np.empty((500, 1, WIDTH))
    gaussian.mix_components(components, np.zeros((1, 2)), False, found)
    assert_allclose(found, expected, rtol=4e-16, atol=1e-14)


@pytest.mark.skipif(not CHECK_BOUNDS, reason="set NUMBA_BOUNDSCHECK=1")
def test_bounds_checks_cover_vector_loads():
    with pytest.raises(IndexError):
        products.multiply_block(np.ones((1, 1)), np.ones((1, 1, WIDTH - 1)), np.ones((1, 1, WIDTH)))
    with pytest.raises(IndexError):
        transpose.gather(
            transpose.Table(flat(np.ones(5)), 3, 0, np.zeros(3)), np.ones((1, WIDTH), np.int64), np.ones((1, 3, WIDTH))
        )


def test_overlapping_fits_leave_blas_as_they_found_it():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert 1 in threads()
        second.__exit__(None, None, None)
        assert threads() == {2}


def test_threads_keep_the_order_and_pass_on_an_error():
    assert map_in_threads(lambda n: sum(map_in_threads(abs, [n, -n], 2)), range(50), 3) == list(range(0, 100, 2))
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda n: 1 / (n - 30), range(50), 3)


def run_python(code, **environment):
    options = {"capture_output": True, "text": True, "timeout": 120, "env": os.environ | environment}
    return subprocess.run([sys.executable, "-c", code], check=False, **options)


def test_a_damaged_or_mixed_up_cache_is_compiled_again(tmp_path):
    code = """
import numpy as np
from statewise.engine.kernels import transpose
for kind in (float, int):
    out = np.zeros(2, np.int32)
    transpose.to_codes(np.array([1, 2], kind), 3, out)
    print(*out, end=" ")
"""
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "1 2 1 2 "
    first, second = tmp_path.rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    second.write_bytes(b"")
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "1 2 1 2 "


def test_other_compiled_code_is_left_alone():
    from numba import njit

    made = {}
    exec("def double(x): return 2 * x", made)
    assert njit(made["double"])(4) == 8


def test_running_without_the_compiler_is_refused_by_name():
    assert "unset NUMBA_DISABLE_JIT" in run_python("import statewise.engine", NUMBA_DISABLE_JIT="1").stderr
