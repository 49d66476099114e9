"""The gradient on plain arrays, against automatic differentiation of a plain forward pass."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import statewise as sw


@pytest.mark.parametrize(("lengths", "is_sparse"), [([30, 1, 19], False), ([30, 20], True), ([20_000], False)])
def test_it_agrees_with_jax(lengths, is_sparse):
    jax = pytest.importorskip("jax")
    rng = np.random.default_rng(0)
    start, transitions, densities = (
        rng.dirichlet([3] * 3),
        rng.dirichlet([3] * 3, 3),
        rng.normal(size=(sum(lengths), 3)),
    )
    if is_sparse:
        transitions[0], densities[4, 1] = [0.7, 0.3, 0], -np.inf

    def forward(start, transitions, densities):
        def step(predicted, row):
            joint = predicted * jax.numpy.exp(row)
            return joint / joint.sum() @ transitions, jax.numpy.log(joint.sum())

        return sum(
            jax.lax.scan(step, start, part)[1].sum() for part in jax.numpy.split(densities, np.cumsum(lengths)[:-1])
        )

    with jax.enable_x64(True):
        score, slopes = jax.device_get(jax.value_and_grad(forward, (0, 1, 2))(start, transitions, densities))
    found = sw.gradient(start, transitions, densities, lengths=lengths)
    for ours, theirs in zip(found, (score, slopes[0], slopes[1] * (transitions > 0), slopes[2]), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(
    ("start", "densities", "message"),
    [
        ([1, 1], [[0, 0]], "sum to 1"),
        ([1, 0], [[0]], "shape"),
        ([1, 0], [[0, np.nan]], "row 0"),
        ([1, 0], [[-np.inf, 0]], "zero"),
    ],
)
def test_bad_arrays_are_refused(start, densities, message):
    with pytest.raises(sw.InputError, match=message):
        sw.gradient(start, np.eye(2), densities)


def test_the_example_trains_a_network():
    pytest.importorskip("jax")
    accuracy = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "neural_emissions.py"))["main"]()
    assert accuracy["network"] > max(0.97, accuracy["linear states"] + 0.1)
