"""What other packages see of an `HMM`: `ModelView` for its parameters, and `ModelSpec` for its arguments."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from statewise.chain import Chain, ChainArguments, build_chain
from statewise.chain.build import shown_columns
from statewise.chain.transitions import transition_range
from statewise.data import Data, Labels, Sequences, as_sequences
from statewise.data.fingerprint import Fingerprint
from statewise.emissions import Emission, Gaussian, default_emission
from statewise.engine import Labels as Allowed
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Stopping
from statewise.learn.constraints import singles_out_states
from statewise.learn.labels import RowLabels, state_names
from statewise.learn.pinned import count_pinned
from statewise.learn.problem import FitConfig, Progress, Reading, Training, anchor_of
from statewise.prepare import Step, apply_steps, fit_steps
from statewise.priors import Bounds, Prior, Rules
from statewise.priors.bounds import require_within
from statewise.priors.prior import as_prior
from statewise.validation import Lengths, is_automatic, whole_number

if TYPE_CHECKING:
    from statewise.hmm import HMM

StateName: TypeAlias = str | int | float
Stays: TypeAlias = ArrayLike | Mapping[Any, float] | None

_FEW_STATES = 20  # up to so many may outnumber the rows, as they can at the start of online EM
_USUAL_TOL = 1e-6  # nats a row


class UnfittedError(NotFittedError, InputError):
    """The model has been neither fitted nor given every parameter."""


class ModelView(NamedTuple):
    """A model's checked parameters, and how it reads data. The arrays are shared between calls: never write to them."""

    parameters: Parameters
    states: list[Any]  # their names
    columns: tuple[str, ...] | None
    steps: list[Step]
    frozen: frozenset[str]
    prior: Prior | str | None
    bounds: Bounds | None
    stays: Stays
    n_jobs: int | None
    shared: frozenset[str] = frozenset()

    @property
    def chain(self) -> Chain:
        return self.parameters.chain

    @property
    def emission(self) -> Emission:
        return self.parameters.emission

    @property
    def n_parameters(self) -> int:
        """The number of free values."""
        rules = Rules(self.states, Prior(), self.frozen, self.bounds, columns=self.columns, shared=self.shared)
        return self.parameters.count_free(rules) - count_pinned(self.chain, self.emission, rules)

    def rules(self, batch: Batch) -> Rules:
        """The rules under which the model would be fitted to this batch."""
        settings = as_prior(self.prior), self.frozen, self.bounds, self.stays, batch.rows, batch.shown.columns
        rules = Rules(self.states, *settings, anchor_of(self.emission, batch.shown), shared=self.shared)
        rules.survey = self.emission.survey(batch.encoded, rules, self.n_jobs)
        return rules

    def sequences(self, X: Data, lengths: Lengths = None) -> Sequences:
        """`X` narrowed to the model's columns, after its preparing steps."""
        chain, emission = self.parameters
        data = as_sequences(X, lengths, symbols=emission.takes_symbols, columns=self.columns)
        data = data.as_recorded() if chain.takes_times else data
        return apply_steps(self.steps, data) if self.steps else data

    def batch(self, X: Data, y: Labels | None = None, lengths: Lengths = None) -> Batch:
        """`X` and its labels, ready for forward-backward or Viterbi."""
        data = self.sequences(X, lengths)
        labels = None if y is None else RowLabels(data, y).for_states(self.states)
        return Batch(data, self.parameters, labels, self.n_jobs)


@dataclass(frozen=True)
class ModelSpec:
    """The arguments of `HMM` that say what to fit. `chain`, `emission` and `frozen` are checked, and the rest on use."""

    states: int | Sequence[StateName] | None
    emission: Emission | None
    chain: ChainArguments
    frozen: frozenset[str]
    prior: Prior | str | None
    bounds: Bounds | None
    stays: Stays
    prepare: Step | str | Sequence[Step | str] | None
    init: str | Sequence[str]
    n_init: int | str
    max_iter: int
    tol: float | str
    patience: int
    n_jobs: int | None
    shared: frozenset[str] = frozenset()

    @classmethod
    def of(cls, model: HMM) -> Self:
        """Read a model's arguments."""
        own: dict[str, Any] = {
            "chain": chain_arguments(model),
            "frozen": parameter_names("frozen", model.frozen),
            "shared": parameter_names("shared", model.shared),
            "emission": _emission(model),
        }
        return cls(**{field.name: getattr(model, field.name) for field in fields(cls)} | own)

    def given(self) -> tuple[Parameters, list[Any]]:
        """The parameters and the states' names, if the arguments hold them all."""
        if not self.chain.is_complete or self.emission is None or not self.emission.is_complete:
            of_chain = "start, transitions" if self.chain.chain is None else "the chain's"
            lacking = self.chain.lacking if self.chain.transitions is not None else None
            lacking = lacking or f"{of_chain} and the emission's parameters"
            raise UnfittedError(f"this model is not fitted: call fit, or give {lacking}")
        states = self.declared_states(self.emission) or []
        return Parameters(build_chain(self.chain, len(states)), self.emission), states

    def declared_states(self, emission: Emission) -> list[Any] | None:
        """The states that the arguments name or imply. Arguments that contradict each other are refused here."""
        count = self.chain.count_states(emission.n_states) if self.states is None else self.states
        states = None if count is None else state_names(count)
        if isinstance(self.prior, Prior):
            self.prior.require_alphabet(emission)
        causes = [name for name in ("bounds", "stays") if getattr(self, name) is not None]
        if states is not None and causes and "transitions" in self.chain.given | self.frozen:
            chain = build_chain(self.chain, len(states))
            limits = transition_range(chain.can_move, Rules(states, Prior(), bounds=self.bounds, stays=self.stays))
            try:
                if limits is not None:
                    require_within("transition", chain.transitions, limits, states, states)
            except InputError as error:
                raise InputError(f"{error} to agree with {' and '.join(causes)}") from None
        return states

    def emitted(self, data: Sequences) -> Sequences:
        """Prepared data without the columns that the transitions depend on."""
        return shown_columns(self.chain, len(self.declared_states(Gaussian()) or [0]), data)

    def training(
        self, X: Data, y: Labels | None = None, lengths: Lengths = None, progress: Progress | None = None
    ) -> Training:
        """Read and prepare the training data, and check the arguments against it."""
        data = as_sequences(X, lengths, symbols=self.emission is not None and self.emission.takes_symbols)
        if isinstance(y, str) and y in (data.columns or ()) and not isinstance(X, Sequences):  # not to be modelled
            data = Sequences(X, lengths=lengths, ignore=y)
        if self.chain.takes_times:
            data = data.as_recorded()
        reading = Reading(
            columns_=data.columns, n_features_in_=data.n_columns, steps_=[], fingerprint_=Fingerprint.of(data)
        )
        if self.prepare is not None:
            reading["steps_"], data = fit_steps(self.prepare, data)
        emission = self.emission or default_emission(data)

        row_labels = None if y is None else RowLabels(data, y)
        states, named = self.declared_states(emission), self.states is not None and not isinstance(self.states, Real)
        if row_labels is not None and (found := row_labels.names()):
            are_other_names = isinstance(found[0], bool) or not set(found) <= set(states or ())
            if states is None or (not named and are_other_names and len(found) == len(states)):
                row_labels.require_plain_names()
                states, named = state_names(found), True
        rows = int(data.part_lengths.sum())  # without those that only fill gaps in time
        if states and len(states) > max(rows, _FEW_STATES) and row_labels is None and not emission.given():
            raise InputError(f"{len(states):,} is more states than the data has rows ({rows:,})")
        labels = None if row_labels is None or states is None else row_labels.for_states(states)
        named = named or singles_out_states(self.frozen | self.shared)
        config = FitConfig(
            states or [], named, self.chain, emission, as_prior(self.prior), self.frozen, self._stopping()
        )
        settings = {name: getattr(self, name) for name in ("bounds", "stays", "init", "n_init", "n_jobs", "shared")}
        return Training(replace(config, progress=progress, **settings), data, labels, reading)

    def _stopping(self) -> Stopping:
        steps, patience = whole_number("max_iter", self.max_iter, 0), whole_number("patience", self.patience, 1)
        if is_automatic(self.tol):
            return Stopping(steps, _USUAL_TOL, patience, loosens=True)
        if not isinstance(self.tol, Real) or not float(self.tol) >= 0:
            raise InputError(f"tol must be 'auto' or a number of at least 0, not {self.tol!r}")
        return Stopping(steps, float(self.tol), patience)


def chain_arguments(model: HMM) -> ChainArguments:
    """The model's arguments that concern its chain, with sub-states by name put in the order of the states."""
    arguments = ChainArguments(*(getattr(model, field.name) for field in fields(ChainArguments)))
    if not isinstance(by_name := arguments.substates, dict):
        return arguments
    names = [] if model.states is None else state_names(model.states)
    if unknown := [name for name in by_name if name not in names]:
        raise InputError(f"substates names {unknown[0]!r}, so states must be a list of names that holds it")
    return replace(arguments, substates=[by_name.get(name, 1) for name in names] or 1)


def parameter_names(argument: str, given: object) -> frozenset[str]:
    """The argument `frozen` or `shared` as a set."""
    names = () if given is None else [given] if isinstance(given, str) else given
    if (
        not isinstance(names, Collection)
        or isinstance(names, Mapping)
        or not all(isinstance(name, str) for name in names)
    ):
        raise InputError(f"{argument} must be the names of parameters, such as 'means' or 'means[0]', not {given!r}")
    return frozenset(names)


def _emission(model: HMM) -> Emission | None:
    if model.emission is None:
        return None
    if not isinstance(model.emission, Emission):
        raise InputError(f"emission must be an object such as statewise.Gaussian(), not {model.emission!r}")
    emission = model.emission.checked()
    return model.prior.with_alphabet(emission) if isinstance(model.prior, Prior) else emission


@dataclass(frozen=True)
class LocalDecoder:
    """A model whose answer for a row rests on the rows within `margin` of it, so that pieces can be decoded apart."""

    states: list[Any]
    columns: tuple[str, ...] | None
    steps: list[Step]
    margin: int
    decode: Callable[
        [Sequences, Allowed | None], tuple[np.ndarray, np.ndarray]
    ]  # prepared rows to a path and probabilities


class Scanned:  # not an ABC, whose `isinstance` would slow every call on short data
    """Data that stays on disk, as `statewise.scan` makes. Each method stands in for the model's method of that name."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of sequences."""

    @property
    @abstractmethod
    def time_step(self) -> object:
        """The typical time from a row to the next, or None."""

    @abstractmethod
    def training(self, model: HMM, y: Labels | None, progress: Progress | None) -> Training:
        """A sample to search on. The final EM run reads all the data."""

    @abstractmethod
    def score_sequences(self, model: HMM) -> np.ndarray:
        """The log-likelihood of each sequence."""

    @abstractmethod
    def decode(self, model: HMM, y: Labels | None) -> tuple[float, Any]:
        """The best path's log-probability, and tables of its rows."""

    @abstractmethod
    def per_row(self, model: HMM | LocalDecoder, y: Labels | None, *, states: bool, probabilities: bool) -> Any:
        """Tables of each row's state on the best path, its smoothed probabilities, or both."""

    @abstractmethod
    def segments(self, model: HMM | LocalDecoder, y: Labels | None) -> Any:
        """Tables of the best path's stays."""

    def __array__(self, *arguments: object, **options: object) -> np.ndarray:
        raise InputError(
            "this needs data in memory, and a scan is not: a scan works with fit, predict, predict_proba and "
            "segments, and with an HMM's score, score_sequences and decode"
        )


def is_scan(X: object, lengths: Lengths) -> TypeGuard[Scanned]:
    """Whether `X` is a scan, with which `lengths` is refused."""
    if (found := isinstance(X, Scanned)) and lengths is not None:
        raise InputError("a scan takes no lengths: its sequences come from its files, and from by=")
    return found
