"""States with heavy-tailed noise: a Gaussian whose precision is scaled, row by row, by a gamma variable."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import special

from statewise.data import Sequences
from statewise.emissions.base import Encoded, Inputs
from statewise.emissions.families import gamma_shape
from statewise.emissions.gaussian import Autoregressive, Gaussian
from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.predictive import LaggedPredictive
from statewise.emissions.predictive import MixturePredictive, Predictive, StateForecast
from statewise.emissions.tails import StudentLikelihood
from statewise.engine import EmissionLikelihood, Statistics
from statewise.errors import InputError
from statewise.priors import Rules
from statewise.validation import Shapes, require_positive, whole_number

_USUAL_DEGREES = 8.0  # where a fit starts, and the mode of the weak prior
_USUAL_GAP = float(np.log(_USUAL_DEGREES / 2) - special.digamma(_USUAL_DEGREES / 2))
_LEARNED_DEGREES = 1.0, 1000.0  # below, a state can collapse onto tied values; above, it is Gaussian


class _Joint(Linear):
    """The cells of a row share one scale, so that not even diagonal noise leaves them independent."""

    is_independent = False


@dataclass(eq=False, repr=False)
class StudentT(LinearEmission, tag="StudentT"):
    """Multivariate Student-t states, which an outlier neither drags along nor forces to switch.

    Args:
        degrees: of freedom. One number is a setting that a fit keeps. Otherwise each state learns its own, from 1 to
            1000, starting from a given (states,) array.
        lags: makes it the noise of an autoregression, with `intercepts` and `coefficients` in place of `means`.
        covariances: the scale matrices; the variance is degrees / (degrees − 2) times as large.
        covariance, means, intercepts, coefficients, min_variance: as for `Gaussian` and `Autoregressive`.
    """

    degrees: Any = None
    lags: Any = None
    covariance: str = "full"
    _: KW_ONLY
    means: Any = None
    intercepts: Any = None
    coefficients: Any = None
    covariances: Any = None
    min_variance: Any = None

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
        settings = {"lags": self.lags} if self._has_lags else {}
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

    def count_columns(self) -> int | None:
        return self._gaussian().count_columns()

    @property
    def history(self) -> int:
        return int(self.lags or 0)

    def linear(self) -> Linear:
        return _Joint(**vars(self._gaussian().linear()))

    def from_linear(self, model: Linear) -> Self:
        return self.replace(**self._gaussian().from_linear(model).given())

    def _likelihood(self, encoded: Sequences, rules: Rules | None) -> EmissionLikelihood:
        gaussian: Any = super()._likelihood(encoded, rules)
        return StudentLikelihood(gaussian, self._each_degrees(gaussian.states))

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

    def log_prior(self, rules: Rules) -> float:
        if not (self._learns_degrees and rules.prior.weak):
            return super().log_prior(rules)
        half = self.degrees / 2
        return super().log_prior(rules) + float((half * (np.log(half) - 1 - _USUAL_GAP) - special.gammaln(half)).sum())

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        model = self.linear()
        degrees = self._each_degrees(len(model.slopes))[states]
        stretch = np.sqrt(degrees / rng.chisquare(degrees))[:, None]
        return self.run(model, states, rng.standard_normal((len(states), model.slopes.shape[1])) * stretch)

    def moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self.lags:
            return None
        model = self.linear()
        degrees = self._each_degrees(len(model.slopes))[:, None]
        with np.errstate(divide="ignore"):
            return model.intercepts, model.variances * degrees / np.maximum(degrees - 2, 0.0)

    def predictive(self, data: Sequences, future: StateForecast, inputs: Inputs) -> Predictive:
        """The distribution of the rows after each sequence, with exact means and variances."""
        if not self.lags:
            return MixturePredictive(self, future.probabilities)
        return LaggedPredictive(self.linear(), data, future, degrees=self._each_degrees(self.n_states or 0))

    def profile(self) -> dict[str, np.ndarray]:
        profile = {name.replace("deviation", "scale"): value for name, value in self._gaussian().profile().items()}
        shape = next(iter(profile.values())).shape
        return {**profile, "degrees": np.broadcast_to(self._each_degrees(shape[0])[:, None], shape)}
