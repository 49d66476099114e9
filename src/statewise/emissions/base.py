"""The contract that every emission keeps."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from statewise.data import Data, Sequences
from statewise.engine import EmissionLikelihood, Statistics, Workspace, tally
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.priors import Rules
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

_IMPUTATION_BURN_IN = 256  # rows passed before a block's lags, so that estimates of missing lags have settled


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
    takes_inputs : bool
        Whether sampling and forecasting need input columns.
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
    takes_inputs: bool = False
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

    def sample_given(self, states: np.ndarray, rng: np.random.Generator, inputs: Inputs) -> np.ndarray:
        """`sample`, for an emission that depends on input columns.

        Parameters
        ----------
        states, rng
            As for `sample`.
        inputs : array or frame of shape (rows, inputs), or None
            The input columns.

        Returns
        -------
        ndarray of shape (rows, columns) or (rows,)
        """
        return self.sample(states, rng)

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

    @property
    def input_columns(self) -> tuple[str | int, ...]:
        """The names or positions of the columns that are conditioned on, and not modelled."""
        return ()

    def symbol_columns(self, names: Sequence[str]) -> list[list[int]]:
        """The groups of columns that are each read as one symbol.

        Parameters
        ----------
        names : sequence of str
            The names of all the columns.

        Returns
        -------
        list of list of int
            The columns' positions, for each group.
        """
        return [list(range(len(names)))] if self.takes_symbols else []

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


class NumpyLikelihood(EmissionLikelihood):
    """Runs an emission's NumPy methods on one block of rows at a time."""

    def __init__(self, emission: Emission, data: Sequences) -> None:
        self.emission, self.data, self.skip, self.state_history = (
            emission,
            data,
            emission.history,
            emission.state_history,
        )
        self.states = (emission.n_states or 0) ** (self.state_history + 1)
        self.width, self.cost = 2 * (data.n_columns + self.states), 50 * self.states * data.n_columns
        self._context = self.skip + _IMPUTATION_BURN_IN * bool(self.skip and np.isnan(data.values).any())

    def _calls(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each call: the rows to pass, and the places in the ascending `rows` that the last of them answer for."""
        if not self.skip:
            present = np.flatnonzero(~np.isnan(self.data.values[rows]).all(axis=1))
            yield rows[present], present
            return
        rows = np.minimum(rows, self.data.n_rows - 1)  # idle slots may lie past the end of very short data
        starts = self.data.offsets[self.data.offsets.searchsorted(rows, side="right") - 1]
        for run in np.split(np.arange(len(rows)), np.flatnonzero((np.diff(rows) != 1) | (np.diff(starts) > 0)) + 1):
            yield np.arange(max(rows[run[0]] - self._context, starts[run[0]]), rows[run[-1]] + 1), run

    def _cells(self, rows: np.ndarray) -> np.ndarray:
        """These rows as numbers, or as objects if a column has words."""
        values = self.data.values[rows]
        cells = values.astype(object) if self.data.levels else values
        for column, words in self.data.levels.items():
            missing = np.isnan(values[:, column])
            cells[missing, column], cells[~missing, column] = None, words[values[~missing, column].astype(int)]
        return cells

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        distinct, slots = np.unique(rows, return_inverse=True)  # idle slots repeat one row
        calls = [(self._cells(passed), places) for passed, places in self._calls(distinct)]
        space.marks["rows"] = calls, slots.reshape(rows.shape), distinct

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.load(rows, space)
        calls, slots, distinct = space.marks["rows"]
        densities, name = np.zeros((len(distinct), self.states)), type(self.emission).__name__
        for x, places in calls:
            if len(x) > self.skip:
                found = np.array(self.emission.log_density(x))
                if found.shape != (len(x), self.states):
                    raise InputError(f"{name}.log_density gave the shape {found.shape}, not {(len(x), self.states)}")
                if self.skip:
                    found[: self.skip] = found[self._is_empty(x)] = 0.0
                densities[places] = found[-len(places) :]
        if not (usable := (densities < np.inf).all(axis=1)).all():
            raise InputError(
                f"{name}.log_density gave NaN or infinity for {self.data.locate(distinct[usable.argmin()])}"
            )
        out[:] = densities[slots].transpose(0, 2, 1)

    @staticmethod
    def _is_empty(x: np.ndarray) -> np.ndarray:
        return np.asarray(((x != x) | np.equal(x, np.array(None))).all(axis=1))

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        calls, slots, distinct = space.marks["rows"]
        by_row = np.column_stack(
            [np.bincount(slots.ravel(), weights[:, k].ravel(), len(distinct)) for k in range(self.states)]
        )
        for x, places in calls:
            own = np.pad(by_row[places], [(len(x) - len(places), 0), (0, 0)])
            for name, value in self.emission.statistics(x, own).items():
                statistics[name] = np.asarray(statistics.get(name, 0.0) + value, dtype=float)
