"""Each emission's conjugate prior, behind one interface."""

from typing import Any

import numpy as np

from statewise.emissions import Autoregressive, Categorical, Emission, Gaussian
from statewise.emissions.families import Poisson
from statewise.engine import Statistics, tally
from statewise.errors import InputError
from statewise.learn.batch import Batch
from statewise.posterior.dirichlet import concentrations, draw_dirichlet
from statewise.posterior.kernels import count_pairs
from statewise.posterior.linear import LinearPrior
from statewise.priors import Rules

_JEFFREYS_EVENTS = 0.5
_LEAST_RATE = 1e-300  # no count may become impossible


class Conjugate:
    """A prior on an emission's free parameters. Frozen ones keep the values that `emission` has."""

    sums: np.ndarray  # the prior's pseudo-data; the first axis is the states

    def __init__(self, emission: Any, rules: Rules) -> None:
        self.emission, self.rules, self.states = emission, rules, emission.n_states
        self.frozen = {name: value for name, value in emission.given().items() if name in rules.frozen}

    def statistics(self, batch: Batch, encoded: Any, path: np.ndarray) -> Statistics:
        """The sums over each state's rows, where -1 leaves a row out."""
        evidence = self.emission.evidence(encoded, self.rules)
        return tally(evidence, batch.data.offsets, path, np.eye(self.states), batch.n_jobs)

    def draw(self, statistics: Statistics, rng: np.random.Generator) -> Emission:
        """The emission, given the statistics of a path."""
        return self.emission.replace(**self._draw(statistics, rng) | self.frozen)  # type: ignore[no-any-return]

    def _draw(self, statistics: Statistics, rng: np.random.Generator) -> dict[str, np.ndarray]:
        raise NotImplementedError


class SymbolConjugate(Conjugate):
    """Dirichlet."""

    def __init__(self, emission: Categorical, rules: Rules) -> None:
        super().__init__(emission, rules)
        self.sums = concentrations(emission.prior_counts(rules), np.ones(emission.probabilities.shape))

    def statistics(self, batch: Batch, encoded: Any, path: np.ndarray) -> Statistics:
        if encoded.partial is not None:
            raise InputError("Gibbs sampling cannot use a symbol of several columns with only some of them missing")
        by_kind, counts = np.zeros((self.states, len(encoded.places)), np.int64), np.zeros(self.sums.shape)
        count_pairs(path, encoded.codes, by_kind)
        known = encoded.places >= 0
        np.add.at(counts.T, encoded.places[known], by_kind.T[known])
        return {"counts": counts}

    def _draw(self, statistics: Statistics, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {"probabilities": draw_dirichlet(self.sums + statistics["counts"], rng)}


class RateConjugate(Conjugate):
    """Gamma: Jeffreys' half an event, and the imagined rows of a fit. `sums` is (states, events or rows, columns)."""

    def __init__(self, emission: Poisson, rules: Rules) -> None:
        super().__init__(emission, rules)
        pooled = emission.pooled(rules)
        rows = emission.prior_rows(pooled)
        self.sums = np.tile([_JEFFREYS_EVENTS + rows * pooled[0], rows], (self.states, 1, 1))

    def _draw(self, statistics: Statistics, rng: np.random.Generator) -> dict[str, np.ndarray]:
        events, rows = self.sums.transpose(1, 0, 2) + statistics["sums"]
        return {"rates": np.maximum(rng.standard_gamma(events) / rows, _LEAST_RATE)}


class LinearConjugate(Conjugate):
    """Matrix-normal inverse-Wishart."""

    def __init__(self, emission: Gaussian | Autoregressive, rules: Rules) -> None:
        super().__init__(emission, rules)
        model = emission.linear()
        self.prior = LinearPrior(model, emission.freedom(model, rules))
        self.sums = np.column_stack([self.prior.sums.reshape(self.states, -1), self.prior.freedom.imagined.noise_rows])

    def _draw(self, statistics: Statistics, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return self.emission.from_linear(self.prior.draw(statistics, rng)).given()  # type: ignore[no-any-return]


_CONJUGATES: dict[type, Any] = {
    Categorical: SymbolConjugate,
    Poisson: RateConjugate,
    Gaussian: LinearConjugate,
    Autoregressive: LinearConjugate,
}


def conjugate_for(emission: Emission, rules: Rules) -> Conjugate:
    """The prior that goes with this emission."""
    return _CONJUGATES[type(emission)](emission, rules)  # type: ignore[no-any-return]


def require_conjugate(model: Any, job: str) -> None:
    """Refuse an `HMM` that has a part with no conjugate prior."""
    from statewise.hmm import HMM

    if not isinstance(model, HMM):
        raise InputError(f"{job} takes a statewise.HMM, not {type(model).__name__}")
    emission = vars(model).get("emission_", model.emission)
    if emission is not None and type(emission) not in _CONJUGATES:
        names = ", ".join(kind.__name__ for kind in _CONJUGATES)
        raise InputError(f"{job} cannot learn {type(emission).__name__} states; it takes {names}")
    settings = {
        "durations": model.durations is not None,
        "order": model.order != 1,
        "substates": not np.array_equal(model.substates, 1),
        "inputs": model.inputs is not None,
        "bounds": model.bounds is not None,
        "a stationary start": isinstance(model.start, str),
        "min_variance": getattr(emission, "min_variance", None) is not None,
        "previous": getattr(emission, "previous", False),
        "unseen": getattr(emission, "unseen", "error") != "error",
        "a lasso prior": np.any(getattr(model.prior, "lasso", 0)),
    }
    for name, is_set in settings.items():
        if is_set:
            raise InputError(f"{job} cannot use a model with {name}, which has no conjugate prior")
