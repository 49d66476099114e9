"""What the conformance suites for emissions and for chains have in common."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from statewise.data import Sequences
from statewise.hmm import HMM
from statewise.learn.constraints import declared, with_values
from statewise.learn.problem import Problem, build_problem
from statewise.priors import Parameter
from statewise.storage import load

ROUNDING = 1e-8
_STEP, _SLOPE_ERROR = 1e-5, 1e-5  # of central differences, whose own error is about the step squared


def run_checks(subject: object, checks: Iterable[Callable[[Any], None]], trial: Callable[[], object]) -> None:
    """Give each check a `trial`, and raise one `AssertionError` that lists every failure."""
    failures = []
    for check in checks:
        given = trial()
        try:
            check(given)
        except Exception as error:  # whatever a broken class raises belongs in the list
            reason = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
            failures.append(f"- {check.__name__.strip('_').replace('_', ' ')}: {reason}")
    require(not failures, "\n".join([f"{type(subject).__name__} breaks the contract:", *failures]))


def require(holds: object, message: str) -> None:
    """`assert`, which stays under `python -O`."""
    if not holds:
        raise AssertionError(message)


def close(found: Any, expected: Any) -> bool:
    """Whether two numbers or arrays differ only by rounding."""
    return np.shape(found) == np.shape(expected) and np.allclose(found, expected, rtol=ROUNDING, atol=ROUNDING)


def problem_of(model: HMM, data: Sequences) -> Problem:
    """What a fit of this model would start from."""
    training = model.spec().training(data)
    return build_problem(training.config, training.data, None)


def require_climbing(model: HMM, data: Sequences) -> None:
    """No step of EM may lose, with the weak prior or without."""
    for prior in (None, "weak"):
        history = np.array(model.set_params(prior=prior, max_iter=6, tol=0).fit(data).history_)
        fall, rounding = -np.diff(history).min(), ROUNDING * (1 + np.abs(history).max())
        require(fall < rounding, f"with prior={prior!r}, a step lost {fall:.3g} nats: see maximise and log_prior")


def require_saved(model: HMM, data: Sequences) -> None:
    """A model must give the same score once it is saved and loaded."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.json")
        require(close(load(path).score(data), model.score(data)), "a loaded model gives another score")


def require_gradient(problem: Problem, part: str, rng: np.random.Generator) -> None:
    """The gradient of the "chain" or the "emission" must agree with finite differences, along random changes."""
    batch, rules, origin = problem.batch, problem.rules, problem.neutral
    own, expected = getattr(origin, part), batch.e_step(origin, rules)
    gradients = own.gradient(expected.counts if part == "chain" else expected.statistics, rules)

    def score(name: str, value: np.ndarray) -> float:
        return float(batch.e_step(origin._replace(**{part: with_values(own, {name: value})}), rules).scores.sum())

    for name, parameter in declared(own, rules).items():
        value, step = parameter.value, _direction(parameter, rng)
        require(close(score(name, value), expected.scores.sum()), f"setting {name} as it is declared changes the score")
        if (gradient := gradients.get(name)) is not None:
            require(np.shape(gradient) == value.shape, f"the gradient of {name} has the shape {np.shape(gradient)}")
            exact = np.vdot(gradient, step)
            numerical = (score(name, value + _STEP * step) - score(name, value - _STEP * step)) / (2 * _STEP)
            is_near = abs(exact - numerical) < _SLOPE_ERROR * (1 + np.abs(gradient * step).sum())
            require(is_near, f"along a change of {name}, gradient gives {exact:.6g}, and the score {numerical:.6g}")


def _direction(parameter: Parameter, rng: np.random.Generator) -> np.ndarray:
    """A random change, a small part of which keeps the parameter in its range."""
    value = parameter.value
    noise = rng.standard_normal(value.shape) * parameter.free
    if parameter.support == "covariance":
        return np.asarray(value @ noise + (value @ noise).swapaxes(-1, -2))
    if parameter.support == "simplex":
        return np.asarray(value * (noise - (value * noise).sum(axis=-1, keepdims=True)))
    return np.asarray(noise * {"positive": value, "probability": value * (1 - value)}.get(parameter.support, 1.0))
