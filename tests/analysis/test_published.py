"""The published analyses of examples/published.py, from default starting values."""

import runpy
from pathlib import Path

import pytest

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "published.py"))
# Nats by which the published parameters lie below the maximum.
STOPPED_SHORT = {"kim_nelson_startz": 0.01, "elk": 0.03}


@pytest.mark.parametrize("build", EXAMPLE["ANALYSES"], ids=lambda build: build.__name__)
def test_the_likelihood_has_the_published_digits_and_the_errors_are_within_two_percent(build, data_dir):
    analysis = build()
    (_, ours, published, _, _), *figures = EXAMPLE["compared"](analysis)
    digit = 10.0 ** -len(analysis.log_likelihood.partition(".")[2])
    assert -digit / 2 <= ours - published <= STOPPED_SHORT.get(build.__name__, digit / 2)
    for what, estimate, published_estimate, error, published_error in figures:
        assert estimate == pytest.approx(
            published_estimate, abs=(0.05 if build.__name__ in STOPPED_SHORT else 0.01) * error
        ), what
        assert published_error is None or error == pytest.approx(published_error, rel=0.02), what


def test_the_balance_model_has_sixteen_parameters(data_dir):
    model, data, *_ = EXAMPLE["balance"]()
    assert model.set_params(n_init=1, max_iter=2).fit(data).n_parameters_ == 16
