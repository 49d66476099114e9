"""Priors, given as pseudo-counts and pseudo-observations."""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from statewise.errors import InputError
from statewise.storage import Stored
from statewise.validation import numbers, require_distributions

if TYPE_CHECKING:
    from statewise.emissions import Emission
    from statewise.hmm import HMM

_AMOUNTS = {  # and what each is when left out
    "sticky": 0.0,
    "strength": 10.0,  # rows per state: enough to steady a state that has few, and lost among many
    "mean_rows": 1.0,
    "coefficient_rows": 1.0,
    "covariance_rows": 1.0,
    "ridge": 0.0,
    "lasso": 0.0,
}
_LEARNED_AS = {"start": "start", "transitions": "transitions", "symbols": "probabilities", "weights": "weights"}


@dataclass(eq=False)
class Prior(Stored, tag="Prior"):
    """A prior for a fit, as pseudo-counts and pseudo-observations that are added to the data's own.

    An array has its parameter's shape, or leaves out leading axes to serve every state.

    Parameters
    ----------
    start, transitions, symbols : array-like, optional
        Dirichlet pseudo-counts for each start, transition and symbol.
    weak : bool
        Whether what is left out gets the default weak prior, or none.
    sticky : float or array-like of shape (states,), optional
        Further pseudo-counts for self-transitions.
    strength : float or array-like of shape (states,), optional
        The rows per state that `towards` is worth (by default 10). With it, `transitions` is a matrix of
        probabilities whose rows are each worth so many transitions.
    towards : HMM or Emission, optional
        A fitted model, or only its emission, to shrink towards. It has the same states, or just one.
    means, mean_rows : array-like, optional
        Each state's mean (for an autoregression, its long-run mean), and the rows that is worth (by default 1).
    coefficients, coefficient_rows : array-like, optional
        The same for autoregressive coefficients.
    covariances, covariance_rows : array-like, optional
        The same for the noise, in the shape of the emission's `covariances`.
    ridge : float or array-like of shape (states,), optional
        The rows that a prior of zero coefficients is worth.
    lasso : float or array-like of shape (states,), optional
        The cost in nats of each unit of a coefficient, in deviations of the noise per deviation of its input.

    Examples
    --------
    >>> prior = sw.Prior(means=[10.0], mean_rows=4)
    >>> sw.HMM(1, sw.Gaussian(), prior=prior).fit([1.0, 3.0, 1.0, 3.0]).emission_.means.round(2)
    array([[6.]])
    """

    start: ArrayLike | None = None
    transitions: ArrayLike | None = None
    symbols: ArrayLike | None = None
    weak: bool = True
    _: KW_ONLY
    sticky: ArrayLike | None = None
    strength: ArrayLike | None = None
    towards: "HMM | Emission | None" = None
    means: ArrayLike | None = None
    mean_rows: ArrayLike | None = None
    coefficients: ArrayLike | None = None
    coefficient_rows: ArrayLike | None = None
    covariances: ArrayLike | None = None
    covariance_rows: ArrayLike | None = None
    ridge: ArrayLike | None = None
    lasso: ArrayLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.weak, bool):
            raise InputError(f"the prior's weak must be True or False, not {self.weak!r}")
        for name in _AMOUNTS:
            if (value := getattr(self, name)) is not None:
                amount = numbers(f"the prior's {name}", value)
                if amount.ndim > 1 or not amount.size or amount.min() < 0:
                    raise InputError(f"the prior's {name} must be a number of at least 0, or one for each state")
        for rows, name in [
            ("mean_rows", "means"),
            ("coefficient_rows", "coefficients"),
            ("covariance_rows", "covariances"),
        ]:
            if getattr(self, rows) is not None and getattr(self, name) is None:
                raise InputError(f"the prior's {rows} needs {name}, to say what is worth so much")
        if self.strength is not None and self.towards is None and self.transitions is None:
            raise InputError("the prior's strength needs transitions or towards, to say what is worth so much")
        if self.towards is not None:
            self.towards = copy.copy(self.towards)  # so that fitting that model again does not move this prior
            if not getattr(self.other_emission, "is_complete", False):
                raise InputError("the prior's towards must be a fitted model, or an emission with all its parameters")

    @property
    def other_emission(self) -> Any:
        """The emission to shrink towards, or None."""
        emission: Any = getattr(self.towards, "emission_", self.towards)
        return emission.checked() if hasattr(emission, "checked") else emission

    @property
    def emission_settings(self) -> list[str]:
        """The names of what this prior says about emissions."""
        given = [
            name for name in ("symbols", "means", "coefficients", "covariances") if getattr(self, name) is not None
        ]
        return given + [name for name in ("ridge", "lasso") if np.any(getattr(self, name))]

    def with_alphabet(self, emission: "Emission") -> "Emission":
        """The emission, with the alphabet of `towards` if it leaves its own open.

        Parameters
        ----------
        emission : Emission
            The one to be fitted.

        Returns
        -------
        Emission
        """
        symbols = getattr(self.other_emission, "symbols", None)
        return (
            emission.replace(symbols=symbols)
            if symbols is not None and getattr(emission, "symbols", ()) is None
            else emission
        )

    def require_alphabet(self, emission: "Emission") -> None:
        """Refuse to shrink an emission of symbols towards one whose probabilities mean something else.

        Parameters
        ----------
        emission : Emission
            The one to be fitted.
        """
        if self.towards is not None and hasattr(emission, "symbols"):
            other = self.other_emission
            if not hasattr(other, "symbols"):
                raise InputError(f"{type(emission).__name__} states cannot shrink towards {type(other).__name__} ones")
            if not np.array_equal(emission.symbols, other.symbols):
                raise InputError("the prior's towards needs the model to have its symbols, in the same order")

    def spread(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """One setting, repeated over the leading axes that it leaves out.

        Parameters
        ----------
        name : str
            One of the constructor's arguments.
        shape : tuple of int
            That of the result.

        Returns
        -------
        ndarray
        """
        value = getattr(self, name)
        array = numbers(f"the prior's {name}", _AMOUNTS[name] if value is None else value)
        if array.shape != shape[max(len(shape) - array.ndim, 0) :]:
            raise InputError(f"the prior's {name} has the shape {array.shape}, but must be a number or {shape}")
        return np.broadcast_to(array, shape)

    def counts(self, name: str, default: np.ndarray) -> np.ndarray:
        """The Dirichlet pseudo-counts for one parameter.

        Parameters
        ----------
        name : {"start", "transitions", "symbols", "weights"}
            What they are for.
        default : ndarray
            Those of the weak prior.

        Returns
        -------
        ndarray
            In the shape of `default`.
        """
        borrowed = self._borrowed(name, default.shape)
        if getattr(self, name, None) is None:
            return default * self.weak if borrowed is None else borrowed
        counts = self.spread(name, default.shape)
        if counts.min() < 0:
            raise InputError(
                f"the prior's {name} has a negative count: a Dirichlet concentration below 1 has no mode to fit"
            )
        if name == "transitions" and self.strength is not None:
            require_distributions("the prior's transitions, given a strength,", counts)
            counts = counts * self.spread("strength", default.shape[-2:-1])[:, None]
        return counts

    def _borrowed(self, name: str, shape: tuple[int, ...]) -> np.ndarray | None:
        """The counts that `towards` lends. A model of one state says nothing about starts and moves."""
        if self.towards is None or name not in _LEARNED_AS:
            return None
        of_chain = name in ("start", "transitions")
        source = getattr(self.towards, "chain_", None) if of_chain else self.other_emission
        probabilities = getattr(source, _LEARNED_AS[name], None)
        if probabilities is None or (of_chain and len(probabilities) == 1):
            return None
        if probabilities.shape not in (shape, (1, *shape[1:])):
            raise InputError(
                f"the prior's towards has {_LEARNED_AS[name]} of the shape {probabilities.shape}, but the model {shape}"
            )
        if name == "start":  # rows say little about how sequences begin, so this stays one pseudo-count
            return np.asarray(probabilities)
        return np.asarray((np.broadcast_to(probabilities, shape).T * self.spread("strength", shape[:1])).T)


def as_prior(prior: Prior | str | None) -> Prior:
    """The `Prior` that a model's `prior` argument stands for."""
    if prior is None or (isinstance(prior, str) and prior == "weak"):
        return Prior(weak=prior is not None)
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be 'weak', None or a statewise.Prior, not {prior!r}")
    return prior
