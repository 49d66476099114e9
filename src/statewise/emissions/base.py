"""The contract that every emission keeps."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from statewise.data import Sequences
from statewise.engine import EmissionLikelihood, Statistics, Workspace, tally
from statewise.errors import InputError
from statewise.priors import Rules
from statewise.storage.stored import Stored, is_built_in


class Emission(Stored, BaseEstimator):
    """What each state emits. Constructor arguments hold settings and parameters alike; a fit returns filled-in copies.

    Your own emission names its `parameters` and writes five methods in NumPy: `log_density`, `statistics`, `maximise`,
    `initial` and `sample`. The rest have defaults, which built-in emissions replace with compiled code.
    """

    parameters: tuple[str, ...] = ()  # the arguments that a fit learns; each has a first axis of states
    takes_symbols: ClassVar[bool] = False  # whether text is data, and nested lists are sequences

    def __setattr__(self, name: str, value: Any) -> None:
        """A built-in emission reads nothing but its arguments. Users' classes may keep what they like."""
        known = getattr(self, "__dataclass_fields__", None)
        if known and name not in known and not name.startswith("_") and is_built_in(type(self)):
            raise InputError(f"setting {name} would change nothing: {type(self).__name__} has only {', '.join(known)}")
        super().__setattr__(name, value)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """(rows, states) log-densities of `x` (rows, columns). Wholly missing rows are never passed."""
        raise NotImplementedError

    def statistics(self, x: np.ndarray, weights: np.ndarray) -> Statistics:
        """Named arrays that can be added over blocks of rows, given each row's (rows, states) `weights`."""
        raise NotImplementedError

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        """A copy with the best parameters for these statistics; `self.replace(...)` makes one."""
        raise NotImplementedError

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        """A copy with valid parameters for so many states, all alike: the fit then tells them apart."""
        raise NotImplementedError

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row for each item of the path `states`."""
        raise NotImplementedError

    def sample_given(self, states: np.ndarray, rng: np.random.Generator, inputs: Any) -> np.ndarray:
        """`sample`, for an emission that depends on input columns."""
        return self.sample(states, rng)

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed."""
        changed: Self = object.__new__(type(self))
        changed.__dict__.update(self.__dict__, **changes)
        return changed

    def checked(self) -> Self:
        """A copy whose given parameters are arrays that agree with each other; an `InputError` if they do not."""
        return self.replace(**{name: np.array(value, dtype=float) for name, value in self.given().items()})

    def given(self) -> dict[str, Any]:
        """The parameters that have a value."""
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
        """How many earlier rows a row's density depends on. So many first rows of a sequence carry no evidence."""
        return 0

    def parameter_counts(self) -> dict[str, int]:
        """The number of free values in each parameter."""
        return {name: int(np.size(value)) for name, value in self.given().items()}

    def take_states(self, order: np.ndarray) -> Self:
        """A copy with these states in this order; a state may come twice."""
        return self.replace(**{name: value[order] for name, value in self.given().items() if name not in self.shared})

    def profile(self) -> dict[str, np.ndarray]:
        """Named (states, columns) arrays that describe the states to a person. The first sets their standard order."""
        own = {name: value for name, value in self.given().items() if name not in self.shared}
        return {name: value.reshape(len(value), -1) for name, value in own.items()}

    def moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each state's mean and variance, (states, columns), or None. By default, the `profile`'s mean and deviation."""
        profile = self.profile()
        return (profile["mean"], profile["deviation"] ** 2) if {"mean", "deviation"} <= profile.keys() else None

    def adapted(self, data: Sequences) -> Self:
        """A copy whose settings that follow from training data, such as an alphabet, are filled in."""
        return self

    def encode(self, data: Sequences) -> Any:
        """Check the data and put it in the form that `evidence` takes. Parameters may change, but not settings."""
        data.require_numbers()
        data.require_finite()
        return data

    def require_allowed(self, data: Sequences, rows: Any = slice(None)) -> None:
        """Refuse what `encode` leaves for the evidence to find, in `rows` that no evidence will read."""

    def evidence(self, encoded: Any, rules: Rules | None = None) -> EmissionLikelihood:
        """These parameters bound to data, for the engine. `rules` come with it when statistics are wanted."""
        return _NumpyLikelihood(self, encoded)

    def anchor(self, head: Sequences) -> Statistics:
        """Notes on the first rows of the training data, kept as `rules.anchor`."""
        return {}

    def survey(self, encoded: Any, rules: Rules, n_jobs: int | None) -> Statistics:
        """Sums over the training data that set the scale of priors and floors, kept as `rules.survey`."""
        self.refuse_knowledge(rules)
        return {}

    def refuse_knowledge(self, rules: Rules, *honoured: str) -> None:
        """Refuse bounds on means and deviations, and whatever the prior says of emissions beyond the `honoured` names."""
        bounded = [name for name in ("means", "deviations") if getattr(rules.bounds, name, None) is not None]
        stated = rules.prior.emission_settings + ["towards"] * (rules.prior.towards is not None)
        refused = [f"bounds on {name}" for name in bounded]
        refused += [f"the prior's {name}" for name in stated if name not in honoured]
        if refused:
            raise InputError(f"{type(self).__name__} cannot honour {' or '.join(refused)}")

    def log_prior(self, rules: Rules) -> float:
        """The log prior of the parameters, up to a constant."""
        return 0.0

    def seeded(
        self, encoded: Any, offsets: np.ndarray, path: np.ndarray, rules: Rules, rng: np.random.Generator
    ) -> Self:
        """A copy fitted to a guess at each row's state, where -1 is no guess."""
        evidence = self.evidence(encoded, rules)
        return self.updated(tally(evidence, offsets, path, np.eye(evidence.states)), rules)

    def updated(self, statistics: Statistics, rules: Rules) -> Self:
        """`maximise`, with frozen parameters exactly as they were."""
        fitted = self.maximise(statistics, rules)
        frozen = {name: getattr(self, name) for name in self.parameters if name in rules.frozen}
        return fitted.replace(**frozen) if frozen else fitted

    def _check_restored(self) -> None:
        self.checked()


def require_columns(data: Sequences, expected: int | None) -> None:
    """Refuse data of another width than the parameters."""
    if expected is not None and data.n_columns != expected:
        raise InputError(f"X has {data.n_columns} columns, but the model has {expected}")


def require_support(data: Sequences, allowed: np.ndarray, rule: str) -> None:
    """Refuse the first cell that is not `allowed` (rows, columns), quoting the `rule` that it breaks."""
    if not allowed.all():
        row, column = divmod(int(allowed.argmin()), allowed.shape[1])
        raise InputError(f"{data.locate(row, column)} holds {data.values[row, column]:.15g}, but {rule}")


class _NumpyLikelihood(EmissionLikelihood):
    """Runs an emission's NumPy methods on one block at a time."""

    def __init__(self, emission: Emission, data: Sequences) -> None:
        self.emission, self.data, self.states = emission, data, emission.n_states or 0
        self.width = 2 * (data.values.shape[1] + self.states)
        self.cost = 50 * self.states * data.values.shape[1]

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        distinct, slots = np.unique(rows, return_inverse=True)  # idle slots repeat one row
        x = self.data.values[distinct]
        present = ~np.isnan(x).all(axis=1)
        space.marks["rows"] = x[present], present, slots.reshape(rows.shape), distinct

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.load(rows, space)
        x, present, slots, distinct = space.marks["rows"]
        densities, name = np.zeros((len(present), self.states)), type(self.emission).__name__
        if len(x):
            found = np.asarray(self.emission.log_density(x))
            if found.shape != (len(x), self.states):
                raise InputError(f"{name}.log_density gave the shape {found.shape}, not {(len(x), self.states)}")
            densities[present] = found
        if not (usable := (densities < np.inf).all(axis=1)).all():
            raise InputError(
                f"{name}.log_density gave NaN or infinity for {self.data.locate(distinct[usable.argmin()])}"
            )
        out[:] = densities[slots].transpose(0, 2, 1)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        x, present, slots, _ = space.marks["rows"]
        by_row = [np.bincount(slots.ravel(), weights[:, k].ravel(), len(present)) for k in range(self.states)]
        for name, value in self.emission.statistics(x, np.column_stack(by_row)[present]).items():
            statistics[name] = np.asarray(statistics.get(name, 0.0) + value, dtype=float)
