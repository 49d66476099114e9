"""The contract that every emission keeps."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from statewise.data import Data, Sequences
from statewise.emissions.numpy_likelihood import NumpyLikelihood
from statewise.engine import EmissionLikelihood, Statistics, tally
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.priors import Parameter, Rules
from statewise.storage import Stored, is_built_in

# What `encode` returns: the sequences, or a form of the emission's own that only it reads.
Encoded: TypeAlias = Annotated[Any, "encoded data"]
Inputs: TypeAlias = Data | None  # input columns for the rows of a sample or a forecast

Given = TypeVar("Given")
Checked = TypeVar("Checked")


class Argument(Generic[Given, Checked]):
    """Annotates a field that accepts a `Given`, and holds a `Checked` once `checked` has run."""

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> Checked: ...

        def __set__(self, instance: object, value: Given) -> None: ...

    else:

        def __class_getitem__(cls, types):
            return types[0]


Array: TypeAlias = Argument[ArrayLike | None, np.ndarray]
Count: TypeAlias = Argument[int | None, int]
UNSET: Any = None  # the default of such a field: left for a fit to fill in


class Emission(Stored, BaseEstimator):
    """The base class of emissions: how the rows are distributed in each state.

    Constructor arguments hold settings and parameters alike, and a fit returns filled-in copies. Your own emission
    names its `parameters` and writes five methods in NumPy: `log_density`, `statistics`, `maximise`, `initial` and
    `sample`. All others have defaults. Built-in emissions have the same five, and you can override any of them.

    Attributes
    ----------
    parameters : tuple of str
        The arguments that a fit learns. Each has the states as its first axis, unless it is in `shared`.
    takes_symbols : bool
        Whether text is data, and nested lists are sequences.
    has_closed_form : bool
        Whether one M-step on complete, labelled rows reaches the optimum.
    has_state_settings : bool
        Whether a setting, such as a list of lags, tells the states apart.

    Examples
    --------
    >>> emission = sw.Poisson(rates=[[1.0], [4.0]])
    >>> emission.log_density([[0], [3]]).round(2)
    array([[-1.  , -4.  ],
           [-2.79, -1.63]])
    """

    parameters: tuple[str, ...] = ()
    takes_symbols: ClassVar[bool] = False
    has_closed_form: bool = False
    has_state_settings: bool = False

    def __setattr__(self, name: str, value: object) -> None:
        """A built-in emission reads nothing but its arguments. Users' classes may keep what they like."""
        known = getattr(self, "__dataclass_fields__", None)
        if known and name not in known and not name.startswith("_") and is_built_in(type(self)):
            raise InputError(f"setting {name} would change nothing: {type(self).__name__} has only {', '.join(known)}")
        super().__setattr__(name, value)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """The log-density of each row in each state.

        Parameters
        ----------
        x : ndarray of shape (rows, columns)
            Rows in any order, with NaN for a missing cell; wholly missing rows are left out. With a `history`, they
            are instead consecutive rows of one sequence, and the first `history` of them are only conditioned on.

        Returns
        -------
        ndarray of shape (rows, states)
        """
        raise NotImplementedError

    def statistics(self, x: np.ndarray, weights: np.ndarray) -> Statistics:
        """The expected sufficient statistics of a block of rows: the emission's part of the E-step.

        Parameters
        ----------
        x : ndarray of shape (rows, columns)
            As for `log_density`.
        weights : ndarray of shape (rows, states)
            Each row's probability of each state.

        Returns
        -------
        dict of str to ndarray
            Weighted sums over the rows, so that those of several blocks can be added.
        """
        raise NotImplementedError

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        """The M-step.

        Parameters
        ----------
        statistics : dict of str to ndarray
            What `statistics` returns, added over all blocks.
        rules : Rules
            The prior, the bounds and the frozen parameters of the fit.

        Returns
        -------
        Emission
            A copy with the best parameters; `replace` makes one.
        """
        raise NotImplementedError

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        """Valid parameters to begin a fit with. They may be alike in all states: the fit tells the states apart.

        Parameters
        ----------
        data : Sequences
            The training data, whose `values` are (rows, columns).
        states : int
            How many states.
        rules : Rules
            Those of the fit.

        Returns
        -------
        Emission
            A copy with every parameter.
        """
        raise NotImplementedError

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a row for each item of a path.

        Parameters
        ----------
        states : ndarray of shape (rows,)
            The path, as state numbers.
        rng : numpy.random.Generator
            The only source of randomness.

        Returns
        -------
        ndarray of shape (rows, columns) or (rows,)
        """
        raise NotImplementedError

    def replace(self, **changes: object) -> Self:
        """A copy with some arguments changed.

        Parameters
        ----------
        **changes
            New values, by the arguments' names. They are not checked.

        Returns
        -------
        Emission
        """
        changed: Self = object.__new__(type(self))
        changed.__dict__.update(self.__dict__, **changes)
        return changed

    def checked(self) -> Self:
        """A copy whose given parameters are arrays that agree with each other; an `InputError` if they do not.

        Returns
        -------
        Emission
        """
        return self.replace(**{name: np.array(value, dtype=float) for name, value in self.given().items()})

    def given(self) -> dict[str, np.ndarray]:
        """The parameters that have a value.

        Returns
        -------
        dict of str to ndarray
        """
        return {name: value for name in self.parameters if (value := getattr(self, name)) is not None}

    @property
    def is_complete(self) -> bool:
        """Whether it can be used without a fit."""
        return len(self.given()) == len(self.parameters)

    @property
    def shared(self) -> tuple[str, ...]:
        """The parameters that all states share, which have no axis of states."""
        return ()

    @property
    def n_states(self) -> int | None:
        """The number of states, if a parameter shows it."""
        return next((len(value) for name, value in self.given().items() if name not in self.shared), None)

    @property
    def open_choices(self) -> tuple[str, ...]:
        """Settings, such as `lags`, that are left to be chosen from the data."""
        return ()

    @property
    def history(self) -> int:
        """How many earlier rows a row's density depends on. So many first rows of a sequence are not scored."""
        return 0

    @property
    def state_history(self) -> int:
        """How many earlier rows' states a row's density depends on, at most `history`.

        The bound likelihood then has a state for each run of states, numbered with the present one as the leading digit.
        """
        return 0

    def parameter_counts(self) -> dict[str, int]:
        """The number of free values in each parameter.

        Returns
        -------
        dict of str to int
        """
        return {name: int(np.size(value)) for name, value in self.given().items()}

    def take_states(self, order: np.ndarray) -> Self:
        """A copy with these states in this order; a state may come twice.

        Parameters
        ----------
        order : ndarray of int
            State numbers.

        Returns
        -------
        Emission
        """
        return self.replace(**{name: value[order] for name, value in self.given().items() if name not in self.shared})

    def profile(self) -> dict[str, np.ndarray]:
        """Figures that describe the states in summaries and plots. The first sets the states' standard order.

        Returns
        -------
        dict of str to ndarray of shape (states, columns)
        """
        own = {name: value for name, value in self.given().items() if name not in self.shared}
        return {name: value.reshape(len(value), -1) for name, value in own.items()}

    def moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each state's mean and variance; by default from the `profile`'s "mean" and "deviation".

        Returns
        -------
        tuple of two ndarrays of shape (states, columns), or None
            With None, forecasts estimate them from samples.
        """
        profile = self.profile()
        return (profile["mean"], profile["deviation"] ** 2) if {"mean", "deviation"} <= profile.keys() else None

    def adapted(self, data: Sequences) -> Self:
        """A copy whose settings that follow from training data, such as an alphabet, are filled in.

        Parameters
        ----------
        data : Sequences
            The columns that the emission sees.

        Returns
        -------
        Emission
        """
        return self

    def encode(self, data: Sequences) -> Encoded:
        """Check the data and put it in the form that `bind` takes. Parameters may change, but not settings.

        Parameters
        ----------
        data : Sequences
            The columns that the emission sees.

        Returns
        -------
        object
            By default, `data` itself.
        """
        data.require_numbers()
        data.require_finite()
        return data

    def _require_allowed(self, data: Sequences, rows: np.ndarray | slice = slice(None)) -> None:
        """Refuse a value outside the support in these `rows`, if `encode` leaves that check to the likelihood."""

    def bind(self, encoded: Encoded, rules: Rules | None = None) -> EmissionLikelihood:
        """These parameters bound to data, in the form that forward-backward and Viterbi read.

        Parameters
        ----------
        encoded : object
            What `encode` returned.
        rules : Rules, optional
            Given when statistics are wanted.

        Returns
        -------
        EmissionLikelihood
        """
        return NumpyLikelihood(self, encoded)

    def anchor(self, head: Sequences) -> Statistics:
        """Reference values from the first rows of the training data, such as a centre. They become `rules.anchor`.

        Parameters
        ----------
        head : Sequences
            The first rows.

        Returns
        -------
        dict of str to ndarray
        """
        return {}

    def survey(self, encoded: Encoded, rules: Rules, n_jobs: int | None) -> Statistics:
        """Sums over the training data that set the scale of priors and floors, kept as `rules.survey`.

        Parameters
        ----------
        encoded : object
            What `encode` returned.
        rules : Rules
            Those of the fit.
        n_jobs : int or None
            Threads.

        Returns
        -------
        dict of str to ndarray
        """
        refuse_priors(self, rules)
        return {}

    def log_prior(self, rules: Rules) -> float:
        """The log prior of the parameters, up to a constant.

        Parameters
        ----------
        rules : Rules
            Those of the fit.

        Returns
        -------
        float
        """
        return 0.0

    def seeded(
        self, encoded: Encoded, offsets: np.ndarray, path: np.ndarray, rules: Rules, rng: np.random.Generator
    ) -> Self:
        """A copy fitted to a guess at each row's state, where -1 is no guess.

        Parameters
        ----------
        encoded : object
            What `encode` returned.
        offsets : ndarray of shape (sequences + 1,)
            Where each sequence begins.
        path : ndarray of shape (rows,)
            The guess.
        rules : Rules
            Those of the fit.
        rng : numpy.random.Generator
            For any random choices.

        Returns
        -------
        Emission
        """
        likelihood = self.bind(encoded, rules)
        return self.updated(tally(likelihood, offsets, path, np.eye(likelihood.states)), rules)

    def updated(self, statistics: Statistics, rules: Rules) -> Self:
        """`maximise`, with frozen parameters exactly as they were.

        Parameters
        ----------
        statistics, rules
            As for `maximise`.

        Returns
        -------
        Emission
        """
        fitted = self.maximise(statistics, rules)
        frozen = {name: getattr(self, name) for name in self.parameters if name in rules.frozen}
        return fitted.replace(**frozen) if frozen else fitted

    def _check_restored(self) -> None:
        self.checked()


def as_real_parameters(emission: Emission) -> dict[str, Parameter]:
    """What stands in for `declare` in an emission that has none."""
    given = emission.given().items()
    return {name: Parameter(value, axes=() if name in emission.shared else ("state",)) for name, value in given}


def require_valid(emission: Emission, data: Sequences) -> None:
    """Refuse data that the emission could not score, without scoring it."""
    emission.encode(data)
    emission._require_allowed(data)


def require_columns(data: Sequences, expected: int | None) -> None:
    """Refuse data of another width than the parameters."""
    if expected is not None and data.n_columns != expected:
        raise InputError(f"X has {data.n_columns} columns, but the model has {expected}")


def require_support(data: Sequences, allowed: np.ndarray, rule: str) -> None:
    """Refuse the first cell that is not `allowed` (rows, columns), quoting the `rule` that it breaks."""
    if not allowed.all():
        row, column = divmod(int(allowed.argmin()), allowed.shape[1])
        raise InputError(f"{data.locate(row, column)} holds {data.values[row, column]:.15g}, but {rule}")


def refuse_priors(emission: Emission, rules: Rules, *honoured: str) -> None:
    """Refuse bounds on means and deviations, and whatever the prior says of emissions beyond the `honoured` names."""
    bounded = [name for name in ("means", "deviations") if getattr(rules.bounds, name, None) is not None]
    settings = rules.prior.emission_settings + ["towards"] * (rules.prior.towards is not None)
    refused = [f"bounds on {name}" for name in bounded]
    refused += [f"the prior's {name}" for name in settings if name not in honoured]
    if refused:
        raise InputError(f"{type(emission).__name__} cannot honour {' or '.join(refused)}")


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top` / `bottom`, and 0 where `bottom` is 0."""
    return np.asarray(np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0))
