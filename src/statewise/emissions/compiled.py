"""The base of the built-in emissions, which run compiled code until a subclass overrides the NumPy methods."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from statewise.data import Sequences, as_sequences
from statewise.emissions.base import Emission, Encoded, refuse_priors
from statewise.emissions.numpy_likelihood import NumpyLikelihood
from statewise.emissions.predictive import simulated_moments
from statewise.engine import EmissionLikelihood, Statistics, log_densities, tally
from statewise.errors import InputError
from statewise.priors import Prior, Rules
from statewise.storage import is_built_in

# For each method of the contract: the built-in features that would be wrong once it is overridden.
_RESTS_ON = {
    "log_density": (
        "residuals", "predictive", "conjugate", "linear_gaussian", "match_states", "gradient", "has_closed_form",
    ),
    "statistics": ("conjugate", "recalibrated", "gradient", "has_closed_form"),
    "maximise": ("gradient", "has_closed_form"),
    "sample": ("predictive", "moments"),
}  # fmt: skip
_STAND_INS = {"has_closed_form": False, "moments": simulated_moments}


class CompiledEmission(Emission):
    """A subclass writes `_encode`, `_likelihood` and `_survey`; `log_density` and `statistics` follow from them."""

    _overridden: ClassVar[frozenset[str]] = frozenset()
    _runs_numpy: ClassVar[bool] = False

    def __init_subclass__(cls, tag: str | None = None, **options: object) -> None:
        """Note what the subclass overrides, and switch off the inherited features that rest on it."""
        super().__init_subclass__(tag, **options)

        def depth(name: str) -> int:
            return next((place for place, base in enumerate(cls.__mro__) if name in vars(base)), -1)

        def is_overridden(name: str) -> bool:
            owner = cls.__mro__[depth(name)]
            return not is_built_in(owner) or (name in ("log_density", "statistics") and owner is not CompiledEmission)

        cls._overridden = frozenset(filter(is_overridden, _RESTS_ON))
        cls._runs_numpy = not cls._overridden.isdisjoint({"log_density", "statistics"})
        for method in cls._overridden:
            for feature in _RESTS_ON[method]:
                if depth(feature) > depth(method) and is_built_in(cls.__mro__[depth(feature)]):
                    setattr(cls, feature, _STAND_INS.get(feature))

    def _encode(self, data: Sequences) -> Encoded:
        raise NotImplementedError

    def _likelihood(self, encoded: Encoded, rules: Rules | None) -> EmissionLikelihood:
        raise NotImplementedError

    def _survey(self, encoded: Encoded, rules: Rules, n_jobs: int | None) -> Statistics:
        refuse_priors(self, rules)
        return {}

    def _compiled_form(self, encoded: Encoded) -> Encoded:
        return self._encode(encoded) if self._runs_numpy else encoded

    def encode(self, data: Sequences) -> Encoded:
        encoded = self._encode(data)
        if not self._runs_numpy:
            return encoded
        self._require_allowed(data)
        return data

    def survey(self, encoded: Encoded, rules: Rules, n_jobs: int | None) -> Statistics:
        return self._survey(self._compiled_form(encoded), rules, n_jobs)

    def bind(self, encoded: Encoded, rules: Rules | None = None) -> EmissionLikelihood:
        if self._runs_numpy:  # the copy remembers the columns' names and the fit's centre, which a bare block lacks
            return NumpyLikelihood(self.adapted(encoded).replace(_rules=rules), encoded)
        return self._likelihood(encoded, rules)

    def _bound_to(self, x: ArrayLike, fitting: bool) -> tuple[EmissionLikelihood, np.ndarray]:
        emission, data = self.checked(), as_sequences(np.array(x, dtype=object) if isinstance(x, list) else x)
        if not emission.is_complete:
            raise InputError(f"this {type(self).__name__} lacks a parameter: give them all, or use a model's emission_")
        rules = (vars(self).get("_rules") or Rules([], Prior())) if fitting else None
        return emission._likelihood(emission._encode(data), rules), data.offsets

    def log_density(self, x: ArrayLike) -> np.ndarray:
        return log_densities(*self._bound_to(x, fitting=False), n_jobs=1)

    def statistics(self, x: ArrayLike, weights: ArrayLike) -> Statistics:
        weights = np.asarray(weights, dtype=float)
        if weights.ndim == 2 and not len(weights):  # the engine needs a row, so give it a missing one
            x, weights = np.full((1, *np.shape(x)[1:]), np.nan), np.zeros((1, weights.shape[1]))
        likelihood, offsets = self._bound_to(x, fitting=True)
        if weights.shape != (shape := (int(offsets[-1]), likelihood.states)):
            raise InputError(f"weights has the shape {weights.shape}, but must be (rows, states): {shape}")
        return tally(likelihood, offsets, np.arange(len(weights)), weights, n_jobs=1)
