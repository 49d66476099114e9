"""A particle filter that learns the parameters along with the states."""

import copy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from statewise.chain import Chain, first_order
from statewise.data import Data, Sequences
from statewise.emissions import Emission, Gaussian
from statewise.emissions.base import Encoded, require_valid
from statewise.emissions.conjugate import Learner
from statewise.emissions.linear.conjugate import NOISE_ROWS
from statewise.engine import Statistics
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.learn.batch import ImpossibleError, Parameters
from statewise.limits import check_memory
from statewise.model import UnfittedError
from statewise.posterior.alignment import exchangeable_groups
from statewise.posterior.gibbs import noise_prior, require_conjugate, target_for
from statewise.posterior.result import values_of, with_values
from statewise.priors import Prior
from statewise.storage import Stored
from statewise.stream.rows import read_row
from statewise.validation import Seed, generator, whole_number

_ESTIMATING_DRAWS = 400
_STATE_AXES = {
    "state": (),
    "log weight": (),
    "start": (1,),
    "agreement": (1,),
    "moves": (1, 2),
}  # in the filter's own arrays
_STICKY_COUNTS = 10.0  # with none, a first long regime uses up the spare states; with 30, quick switches are missed
_CLEAR_BIC = 3.0  # odds of about four to one; a few dozen rows of noise often cluster a little
_LARGEST_VALUE = 1e140  # squares, and sums of them, must stay finite


class ParticleFilter(Stored, tag="ParticleFilter"):
    """Finds the states of a stream that has no training data, in constant memory.

    Each particle is a guess at the path so far, kept as its last state and its statistics. States that the model does
    not tell apart are named in the order in which they first appear.

    Parameters
    ----------
    model : HMM
        Says how many states there are. Whatever it does not freeze is learned from its prior, which by default expects
        states that last, with noise like that of the first rows.
    particles : int
        How many.
    resample_below : float
        The particles are resampled when their effective number falls under this share of them.
    warmup : int
        The first rows, which set the prior's scale. Until they have come, `update` gives the prior's state
        probabilities; then it learns from them too. Symbols and frozen emissions need none.
    random_state : int, Generator or None
        Seeds the filter.

    Attributes
    ----------
    rows_ : int
        The rows seen.
    effective_size_ : float
        The effective number of particles after the last row, before resampling.

    Examples
    --------
    >>> live = sw.ParticleFilter(sw.HMM(2, sw.Categorical(["a", "b"])), particles=100)
    >>> live.update("a").shape
    (2,)
    """

    _chain: Chain
    _emission: Emission
    _states: list[Any]
    _is_fixed: bool
    _learner: Learner
    model: HMM
    particles: int
    resample_below: float
    warmup: int
    rows_: int
    seed_: int
    effective_size_: float

    def __init__(
        self,
        model: HMM,
        particles: int = 1000,
        *,
        resample_below: float = 0.5,
        warmup: int = 30,
        random_state: Seed = 0,
    ) -> None:
        require_conjugate(model, "ParticleFilter")
        if not isinstance(resample_below, Real) or not 0 <= resample_below <= 1:
            raise InputError(f"resample_below must lie between 0 and 1, not {resample_below!r}")
        if model.prepare is not None:
            raise InputError("ParticleFilter cannot use a model with prepare: pass it rows that are prepared already")
        self.model, self.resample_below, self.random_state = copy.deepcopy(model), resample_below, random_state
        self.particles, self.warmup = whole_number("particles", particles, 1), whole_number("warmup", warmup, 2)
        if model.__sklearn_is_fitted__():
            (self._chain, self._emission), self._states = model.view().parameters, model.view().states
        else:
            self._emission = model.spec().emission or Gaussian()
            self._states = model.spec().declared_states(self._emission) or []
            if not self._states or self._emission.open_choices or getattr(self._emission, "symbols", 0) is None:
                raise InputError("with no training data, the model must give its states, and any lags or symbols")
            self._chain = first_order(len(self._states), model.start, model.transitions, model.topology)
        self._is_fixed = self._emission.is_complete and model.spec().frozen >= set(self._emission.parameters)
        self.rows_, self.effective_size_ = 0, float(self.particles)
        self.seed_ = int(generator(random_state).integers(2**63))  # each row's numbers follow from it, so files resume
        self.columns_: tuple[str, ...] | None = getattr(model, "columns_", None)
        self.first_rows_: np.ndarray | None = None
        self.swarm_: Statistics = {}

    def update(self, row: Data | float | str | None) -> np.ndarray:
        """Take in one row. A row that is refused leaves the filter as it was.

        Parameters
        ----------
        row : array-like of shape (columns,)
            In any form that a stream takes.

        Returns
        -------
        ndarray of shape (states,)
            The row's filtered probabilities.
        """
        data = self._read(row)
        probabilities = self._step(self._learner.encode(data), self.rows_) if self.swarm_ else self._begin(data)
        self.rows_, self.columns_ = self.rows_ + 1, self.columns_ or data.columns
        return probabilities

    def estimate(self) -> HMM:
        """An ordinary `HMM` with the posterior means so far as its parameters, to within the error of 400 draws.

        Returns
        -------
        HMM
        """
        if not self.swarm_:
            raise UnfittedError(f"the filter has not begun to learn: it has seen {self.rows_} of its first rows")
        rng, swarm, draws = np.random.default_rng(self.seed_), self.swarm_, []
        for particle in _resample(np.exp(swarm["log weight"]), _ESTIMATING_DRAWS, rng):
            counts = {name: swarm[name][particle] for name in ("start", "moves")}
            chain = self._chain_prior.draw(self._chain, counts, rng)
            own, learner = {name: each[particle] for name, each in swarm.items()}, self._learner
            emission = learner.emission if learner.is_fixed else learner.conjugate.draw(own, rng)
            draws.append(values_of(Parameters(chain, emission)))
        free = draws[0].keys() - self.model.spec().frozen
        means = {name: np.mean([draw[name] for draw in draws], axis=0) for name in free}
        model = HMM(**self.model.get_params(deep=False))
        chain, emission = with_values(Parameters(self._chain, self._learner.emission), means)
        model.chain_, model.emission_ = chain.checked(), emission.checked()  # copies, which the filter does not share
        model.states_, model.columns_, model.steps_ = list(self._states), self.columns_, []
        return model

    def _read(self, row: object) -> Sequences:
        if self._emission.takes_symbols:
            return read_row(row, self.columns_)
        if row is None and self.first_rows_ is None:
            raise InputError("the first row must show how many columns there are: give NaN for each, not None")
        width = None if self.first_rows_ is None else self.first_rows_.shape[1]
        data = read_row([None] * width if row is None and width else row, self.columns_)
        data.require_numbers()
        if width not in (None, found := data.values.shape[1]):
            raise InputError(f"row {self.rows_} has {found} values, but must have {width}")
        if (np.abs(data.values) > _LARGEST_VALUE).any():
            raise InputError(f"row {self.rows_} has a value that is infinite or too large; use NaN for a missing one")
        return data

    def _begin(self, data: Sequences) -> np.ndarray:
        """Hold the latest rows until they show a scale, then make the particles and catch up."""
        require_valid(self._emission, data)
        if self._emission.takes_symbols or self._is_fixed:
            self._prepare(data.values)
            self._populate(data.values.shape[1])
            try:
                probabilities = self._step(self._learner.encode(data), self.rows_)
            except InputError:
                self.swarm_ = {}
                raise
            self.first_rows_ = data.values.copy()
            return probabilities
        wanted = self.warmup + self._emission.history
        held = np.vstack([data.values] if self.first_rows_ is None else [self.first_rows_, data.values])[-wanted:]
        if len(held) < wanted or (~np.isnan(held)).sum(axis=0).min() < 2:
            self.first_rows_ = held
            return np.asarray(self._chain.start @ np.linalg.matrix_power(self._chain.transitions, self.rows_))
        self._prepare(held)
        self._populate(held.shape[1])
        self.first_rows_, first = held, self.rows_ + 1 - len(held)
        return [self._step(row, first + index) for index, row in enumerate(held)][-1]

    def _prepare(self, first_rows: np.ndarray) -> None:
        """Work out the priors, which the model and the first rows decide."""
        model, emission = copy.copy(self.model), self._emission
        if emission.takes_symbols:
            data = Sequences.stacked(np.full(first_rows.shape, np.nan))
        elif self._is_fixed:  # no scale is used, so any will do
            data = Sequences.stacked(np.zeros((emission.history + 1, first_rows.shape[1])))
        else:
            data = Sequences.stacked(first_rows, columns=self.columns_)
        if not isinstance(model.prior, Prior):
            learns_noise = "covariances" in set(emission.parameters) - model.spec().frozen
            is_noise = learns_noise and _shows_one_regime(emission, data, len(self._states), model.n_jobs)
            prior = noise_prior(emission, data, model.n_jobs) if is_noise else Prior()
            model.prior = replace(prior, sticky=_STICKY_COUNTS) if model.stays is None else prior
        target = target_for(model, emission, self._states, data)
        self._chain_prior, self._groups = target.chain_prior, exchangeable_groups(target)
        self._learner = target.conjugate.learner()

    def _populate(self, columns: int) -> None:
        count, states = self.particles, len(self._states)
        each = sum(value.size for value in self._learner.empty(1, columns).values()) + 2 * states**2
        check_memory(8 * 8 * count * each, f"a filter of {count:,} particles")
        self.swarm_ = self._learner.empty(count, columns) | {
            "state": np.full(count, -1),
            "start": np.zeros((count, states)),
            "moves": np.zeros((count, states, states)),
            "agreement": np.zeros((count, states, states)),  # each own state's rows, by what the filter called them
            "log weight": np.full(count, -np.log(count)),
        }

    def _next_states(self) -> np.ndarray:
        """Each particle's probabilities for the next state. Of unvisited states that are alike, only the first is open."""
        swarm, prior, each = self.swarm_, self._chain_prior, np.arange(self.particles)
        if (last := swarm["state"])[0] < 0:
            weights = np.tile(self._chain.start if "start" in prior.frozen else prior.start, (self.particles, 1))
        elif "transitions" in prior.frozen:
            weights = self._chain.transitions[last]
        else:
            weights = prior.moves[last] + swarm["moves"][each, last]
        if not self._is_fixed:
            unvisited = swarm["start"] + swarm["moves"].sum(axis=1) == 0
            for state in np.flatnonzero(self._groups != np.arange(len(self._groups)))[::-1]:
                before = np.flatnonzero(self._groups[:state] == self._groups[state])[-1]
                moved = weights[:, state] * unvisited[:, before]
                weights[:, before] += moved
                weights[:, state] -= moved
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _step(self, row: Encoded, number: int) -> np.ndarray:
        """Weigh each particle with each next state, and only then resample, so that a rare switch is not lost."""
        rng, swarm, each = np.random.default_rng([self.seed_, number]), self.swarm_, np.arange(self.particles)
        with np.errstate(divide="ignore"):
            logs = swarm["log weight"][:, None] + np.log(self._next_states()) + self._learner.predict(swarm, row, rng)
        if not np.isfinite(peak := logs.max()):
            raise ImpossibleError(f"the model cannot produce row {number}: no state that a particle can reach fits")
        joint = np.exp(logs - peak)
        joint /= joint.sum()
        weights = joint.sum(axis=1)
        self.effective_size_ = float(1 / (weights @ weights))
        if self.effective_size_ < self.resample_below * self.particles:
            parents, states = np.divmod(_resample(joint.ravel(), self.particles, rng), joint.shape[1])
            swarm = self.swarm_ = {name: value[parents] for name, value in swarm.items()}
            swarm["log weight"] = np.full(self.particles, -np.log(self.particles))
        else:
            running = joint.cumsum(axis=1)
            parents, states = each, (running > rng.random((self.particles, 1)) * running[:, -1:]).argmax(axis=1)
            with np.errstate(divide="ignore"):
                swarm["log weight"] = np.log(weights)
        if swarm["state"][0] < 0:
            swarm["start"][each, states] = 1
        else:
            swarm["moves"][each, swarm["state"], states] += 1
        swarm["state"] = states
        self._learner.learn(swarm, row, parents, rng)
        swarm["agreement"][each, states] += (probabilities := joint.sum(axis=0))
        self._align()
        return np.asarray(probabilities)

    def _align(self) -> None:
        """Let each particle swap the names of two states that are alike, if it then agrees better with the others."""
        swarm, agreement = self.swarm_, self.swarm_["agreement"]
        gains = agreement - np.einsum("pkk->pk", agreement)[:, :, None]
        gains = ((gains + gains.mT) * (self._groups[:, None] == self._groups)).reshape(self.particles, -1)
        if not len(swapping := np.flatnonzero(gains.max(axis=1) > 0)):
            return
        first, second = np.divmod(gains[swapping].argmax(axis=1), len(self._groups))
        for name in swarm:
            for axis in filter(None, _STATE_AXES.get(name, [self._learner.state_axis(name)])):
                view = np.moveaxis(swarm[name], axis, 1)
                view[swapping, first], view[swapping, second] = view[swapping, second], view[swapping, first]
        last = swarm["state"][swapping]
        swarm["state"][swapping] = np.where(last == first, second, np.where(last == second, first, last))

    def _check_restored(self) -> None:
        if not self.swarm_:
            return
        saved = {name: np.asarray(value) for name, value in self.swarm_.items()}
        columns = np.asarray(self.first_rows_).shape[1]
        self._prepare(np.asarray(self.first_rows_))
        self._populate(columns)
        forms = ({name: (each.shape, each.dtype) for name, each in swarm.items()} for swarm in (saved, self.swarm_))
        if next(forms) != next(forms) or not np.isin(saved["state"], range(len(self._states))).all():
            raise InputError("the filter's particles do not match its model")
        self.swarm_ = saved


def _resample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling."""
    running = weights.cumsum()
    return np.searchsorted(running, (np.arange(count) + 1 - rng.random()) / count * running[-1])


def _shows_one_regime(emission: Emission, data: Sequences, states: int, n_jobs: int | None) -> bool:
    """Whether the rows' spread may be just noise: by BIC, no even mixture of states is clearly better than one."""
    blank = emission.replace(**dict.fromkeys(emission.parameters))

    def bic(count: int) -> float:
        even, frozen = np.full((count, count), 1 / count), ("start", "transitions")
        model = HMM(count, blank, start=even[0], transitions=even, frozen=frozen, n_jobs=n_jobs).fit(data)
        return float(model.n_parameters_ * np.log(data.n_rows) - 2 * model.score(data))

    single = bic(1) - _CLEAR_BIC
    return all(single <= bic(count) for count in range(2, min(states, data.n_rows // NOISE_ROWS) + 1))
