"""States with heavy-tailed noise: a Gaussian whose precision is scaled, row by row, by a gamma variable."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from statewise.data import Sequences
from statewise.emissions.base import UNSET, Argument, Array, Count, Encoded, Inputs
from statewise.emissions.families import gamma_shape
from statewise.emissions.gaussian import Autoregressive, Gaussian
from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.likelihood import JointLikelihood
from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.predictive import LaggedPredictive
from statewise.emissions.optional import Residuals
from statewise.emissions.predictive import MixturePredictive, Predictive, StateForecast
from statewise.emissions.residuals import mixed_residuals, tails_of
from statewise.engine import EmissionLikelihood, Statistics, Workspace, add_statistics
from statewise.engine.compiler import kernel
from statewise.engine.kernels import gaussian
from statewise.engine.kernels.functions import log
from statewise.engine.kernels.lanes import WIDTH, filled_like, load, minimum, store, where
from statewise.errors import InputError
from statewise.priors import Parameter, Rules
from statewise.validation import Shapes, require_positive, whole_number

_NO_BLOCK, _NO_COUNTS = np.empty((0, 0, WIDTH)), np.empty((0, WIDTH))
_MOST_DEGREES = 1e9  # as good as Gaussian; the degrees multiply the rounding of a logarithm
_FURTHEST = 1e300  # stands for a squared distance that overflows, and so may be NaN
_USUAL_DEGREES = 8.0  # where a fit starts, and the mode of the weak prior
_USUAL_GAP = float(np.log(_USUAL_DEGREES / 2) - special.digamma(_USUAL_DEGREES / 2))
_LEARNED_DEGREES = 1.0, 1000.0  # below, a state can collapse onto tied values; above, it is Gaussian


class _Joint(Linear):
    """The cells of a row share one scale, so that not even diagonal noise leaves them independent."""

    is_independent = False


@dataclass(eq=False, repr=False)
class StudentT(LinearEmission, tag="StudentT"):
    """Multivariate Student-t states, which an outlier neither drags along nor forces to switch.

    Parameters
    ----------
    degrees : float or array-like of shape (states,), optional
        The degrees of freedom. One number is a setting that a fit keeps. Otherwise each state learns its own, from 1
        to 1000, starting from the given array.
    lags : int, optional
        Makes it the noise of an autoregression, with `intercepts` and `coefficients` in place of `means`.
    covariance : {"full", "diag", "tied", "spherical"}
        As for `Gaussian`.
    means, intercepts, coefficients, min_variance : array-like, optional
        As for `Gaussian` and `Autoregressive`.
    covariances : array-like, optional
        The scale matrices; the variance is degrees / (degrees − 2) times as large.

    Examples
    --------
    >>> emission = sw.StudentT(1, means=[[0.0]], covariances=[[[1.0]]])
    >>> emission.log_density([[0.0]]).round(2)
    array([[-1.14]])
    """

    degrees: Argument[ArrayLike | None, Any] = UNSET
    lags: Count = UNSET
    covariance: str = "full"
    _: KW_ONLY
    means: Array = UNSET
    intercepts: Array = UNSET
    coefficients: Array = UNSET
    covariances: Array = UNSET
    min_variance: Array = UNSET

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        """Those of its Gaussian, and the degrees unless they are a setting."""
        return (Autoregressive if self._has_lags else Gaussian).parameters + ("degrees",) * self._learns_degrees

    @property
    def _has_lags(self) -> bool:
        return self.coefficients is not None if self.lags is None else self.lags != 0

    @property
    def _learns_degrees(self) -> bool:
        return not isinstance(self.degrees, Real)

    def _gaussian(self) -> Any:
        kind = Autoregressive if self._has_lags else Gaussian
        settings: dict[str, Any] = {"lags": self.lags} if self._has_lags else {}
        return kind(covariance=self.covariance, **settings, **{name: getattr(self, name) for name in kind.parameters})

    def _each_degrees(self, states: int) -> np.ndarray:
        return np.full(states, self.degrees, dtype=float)

    def checked(self) -> Self:
        if self.lags is not None:
            whole_number("lags", self.lags, 0)
        for name in ("means", "intercepts", "coefficients"):
            if name not in self.parameters and getattr(self, name) is not None:
                raise InputError(
                    f"StudentT takes means without lags, and intercepts and coefficients with them: not {name}"
                )
        gaussian = self._gaussian().checked()
        axes = ("states",) * self._learns_degrees
        if (degrees := Shapes(states=gaussian.n_states).check("degrees", self.degrees, *axes)) is not None:
            require_positive("degrees", degrees)
        return self.replace(**gaussian.given(), lags=gaussian.history, degrees=degrees if axes else float(degrees))

    def _count_columns(self) -> int | None:
        return self._gaussian()._count_columns()

    @property
    def history(self) -> int:
        return int(self.lags or 0)

    def linear(self) -> Linear:
        return _Joint(**vars(self._gaussian().linear()))

    def from_linear(self, model: Linear) -> Self:
        return self.replace(**self._gaussian().from_linear(model).given())

    def _likelihood(self, encoded: Sequences, rules: Rules | None) -> EmissionLikelihood:
        gaussian: Any = super()._likelihood(encoded, rules)
        return _StudentLikelihood(gaussian, self._each_degrees(gaussian.states))

    def _survey(self, encoded: Sequences, rules: Rules, n_jobs: int | None) -> Statistics:
        """Joint moments, even for diagonal noise."""
        sums = super()._survey(encoded, rules, n_jobs)
        return sums if "moments" in sums else Gaussian().survey(encoded, replace(rules, bounds=None), n_jobs)

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        pooled = super().initial(data, states, rules)
        return pooled.replace(degrees=np.full(states, _USUAL_DEGREES)) if self._learns_degrees else pooled

    def seeded(
        self, encoded: Encoded, offsets: np.ndarray, path: np.ndarray, rules: Rules, rng: np.random.Generator
    ) -> Self:
        """Twice, since the first time rows are weighed by their distance from the pooled fit, not from their state."""
        fitted = self
        for _ in range(2):
            fitted = LinearEmission.seeded(fitted, encoded, offsets, path, rules, rng).replace(degrees=self.degrees)
        return fitted

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        fitted = super().maximise(statistics, rules)
        if not self._learns_degrees:
            return fitted
        rows = statistics["rows"] + rules.prior.weak
        gaps = (statistics["gaps"] + rules.prior.weak * _USUAL_GAP) / np.maximum(rows, 1e-300)
        return fitted.replace(
            degrees=np.where(rows > 0, np.clip(2 * gamma_shape(gaps), *_LEARNED_DEGREES), self.degrees)
        )

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        found, (least, most) = super().declare(rules), _LEARNED_DEGREES
        if self._learns_degrees:
            found["degrees"] = Parameter(self.degrees, "positive", ("state",), least=least, most=most)
        return found

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        if "degrees" in (found := super().gradient(statistics, rules)):
            half = self.degrees / 2
            found["degrees"] = 0.5 * (statistics["rows"] * (np.log(half) - special.digamma(half)) - statistics["gaps"])
        return found

    def log_prior(self, rules: Rules) -> float:
        if not (self._learns_degrees and rules.prior.weak):
            return super().log_prior(rules)
        half = self.degrees / 2
        return super().log_prior(rules) + float((half * (np.log(half) - 1 - _USUAL_GAP) - special.gammaln(half)).sum())

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        model = self.linear()
        degrees = self._each_degrees(len(model.slopes))[states]
        stretch = np.sqrt(degrees / rng.chisquare(degrees))[:, None]
        return self._simulate(model, states, rng.standard_normal((len(states), model.slopes.shape[1])) * stretch)

    def moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self.lags:
            return None
        model = self.linear()
        degrees = self._each_degrees(len(model.slopes))[:, None]
        with np.errstate(divide="ignore"):
            return model.intercepts, model.variances * degrees / np.maximum(degrees - 2, 0.0)

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals, given each row's (rows, states) `predicted` probabilities."""
        model = self.linear()
        misses, degrees, scales = list(model.errors(data)), self._each_degrees(len(model.slopes)), model.variances**0.5
        errors = np.einsum("rk,krd->rd", predicted, misses)
        return mixed_residuals(errors, predicted, lambda k: tails_of(stats.t, misses[k] / scales[k], degrees[k]))

    def predictive(self, data: Sequences, future: StateForecast, inputs: Inputs) -> Predictive:
        """The distribution of the rows after each sequence, with exact means and variances."""
        if not self.lags:
            return MixturePredictive(self, future.probabilities)
        return LaggedPredictive(self.linear(), data, future, degrees=self._each_degrees(self.n_states or 0))

    def profile(self) -> dict[str, np.ndarray]:
        profile = {name.replace("deviation", "scale"): value for name, value in self._gaussian().profile().items()}
        shape = next(iter(profile.values())).shape
        return {**profile, "degrees": np.broadcast_to(self._each_degrees(shape[0])[:, None], shape)}


@kernel
def _student_densities(
    distances: np.ndarray, counts: np.ndarray, states: Any, gaps: np.ndarray, out: np.ndarray
) -> None:
    """Turn minus half the squared `distances` into Student-t densities. Unless `gaps` is empty, leave what a fit needs.

    With missing cells, `counts` has each slot's observed targets, and `out` the Gaussian normalisers.
    `states` is (degrees, normalisers of whole rows, terms[state, observed targets]).
    A fit gets the expected scale u of the precision in `distances`, and that of u − log u − 1 in `gaps`.
    """
    degrees, normalisers, terms = states
    targets = terms.shape[1] - 1
    for t in range(len(out)):
        observed = load(counts, (t,)) if len(counts) else filled_like(load(out, (t, 0)), targets)
        for k in range(len(degrees)):
            base = minimum(load(distances, (t, k)) * (-2.0 / degrees[k]) + 1.0, _FURTHEST)
            constant, offset = filled_like(base, terms[k, targets, 0]), filled_like(base, terms[k, targets, 1])
            for count in range(targets if len(counts) else 0):
                constant = where(observed == count, terms[k, count, 0], constant)
                offset = where(observed == count, terms[k, count, 1], offset)
            constant += load(out, (t, k)) if len(counts) else filled_like(constant, normalisers[k])
            logarithm = log(base)
            store(out, (t, k), constant - (observed + degrees[k]) * 0.5 * logarithm)
            if len(gaps):
                scale = (observed + degrees[k]) / (base * degrees[k])
                store(distances, (t, k), scale)
                store(gaps, (t, k), scale + logarithm - offset)


class _StudentLikelihood(EmissionLikelihood):
    """Statistics: the Gaussian "moments", with rows weighed by their scale; plain "rows"; and the summed "gaps"."""

    def __init__(self, normal: JointLikelihood, degrees: np.ndarray) -> None:
        self.normal, self.parts, self.states, self.skip = normal, [normal], normal.states, normal.skip
        self.width, self.cost = normal.width + 2 * self.states, normal.cost + 24 * self.states
        degrees = np.minimum(degrees, _MOST_DEGREES)
        half, counts = degrees[:, None] / 2, np.arange(normal.targets + 1) / 2
        constants = -counts * np.log(half)
        constants[:, 1:] += special.gammaln(counts[1:]) - special.betaln(half, counts[1:])  # log Γ(half + n) / Γ(half)
        offsets = special.digamma(half + counts) - np.log(half) + 1
        self._states = degrees, normal.joint.offsets, np.stack([constants, offsets], axis=2)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        distances = space.marks["scales"] = space.array("scales", *out.shape)
        gaps = space.marks["gaps"] = space.array("gaps", *out.shape) if fitting else _NO_BLOCK
        counts = self.normal.split_densities(rows, out, distances, space, fitting)
        _student_densities(distances, _NO_COUNTS if counts is None else counts, self._states, gaps, out)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        self.normal.drop_empty_rows(weights, space)
        gaps = np.einsum("tkl,tkl->k", weights, space.marks["gaps"])
        add_statistics(statistics, {"rows": np.einsum("tkl->k", weights), "gaps": gaps})
        gaussian.share_weights(weights, space.marks["scales"])
        self.normal.add_moments(space.marks["scales"], weights, space, statistics)

    def finish(self, statistics: Statistics) -> Statistics:
        return {**self.normal.finish(statistics), "rows": statistics["rows"], "gaps": statistics["gaps"]}
