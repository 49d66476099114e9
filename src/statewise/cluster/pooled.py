"""`Pooled`: a model for each unit, shrunk towards the fleet's."""

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import clone

from statewise.chain import Chain
from statewise.data import Data, Labels, Sequences
from statewise.data.stack import Stack
from statewise.emissions import Emission
from statewise.engine import Expectation
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.hmm import HMM, PerRow
from statewise.learn.batch import Batch, Parameters
from statewise.learn.comparing import score_with_lags
from statewise.learn.labels import names_array
from statewise.learn.problem import require_agreement
from statewise.model import UnfittedError
from statewise.priors import Rules
from statewise.storage import Stored
from statewise.stream.online import plus
from statewise.validation import Lengths

Units: TypeAlias = Sequence[Hashable] | np.ndarray | None

_STRENGTHS = 3.0 ** np.arange(10, 0, -1)  # rows, from all but complete pooling to all but none
_HELD_OUT = 3  # the last of so many parts of each sequence judges a strength
_MOST_JUDGES = 100  # units; more hardly change the choice of two numbers
_MOST_STEPS, _WARM_STEPS = 30, 2  # of EM for a unit: from the fleet's parameters, and from those of the last strength
_SETTLED = 0.01  # nats; a step that changes a unit's likelihood by less is the last
_CLEAR_LOSS = 3.0  # nats held out; once so much is lost, weaker pooling is not tried


class _Unit(NamedTuple):
    """One unit's rows, and pseudo-rows that are like the fleet's."""

    batch: Batch
    fleet: Expectation  # a row's worth
    chain_rows: float
    emission_rows: float

    def pooled(self, own: Expectation) -> Expectation:
        counts = plus(own.counts, self.fleet.counts, self.chain_rows)
        return Expectation(own.scores, counts, plus(own.statistics, self.fleet.statistics, self.emission_rows))

    def fitted(self, parameters: Parameters, rules: Rules, steps: int) -> Parameters:
        """EM from these parameters, until the unit's likelihood has settled."""
        last = -np.inf
        for _ in range(steps):
            own = self.batch.e_step(parameters, rules)
            if abs(own.scores.sum() - last) < _SETTLED:
                break
            parameters, last = parameters.updated(self.pooled(own), rules), own.scores.sum()
        return parameters


def _per_row(batch: Batch, parameters: Parameters, rules: Rules) -> Expectation:
    scores, counts, statistics = batch.e_step(parameters, rules)
    return Expectation(scores, plus({}, counts, 1 / batch.rows), plus({}, statistics, 1 / batch.rows))


def _rows_of(data: Sequences, places: Sequence[int]) -> np.ndarray:
    return np.concatenate([np.arange(data.offsets[place], data.offsets[place + 1]) for place in places])


def _part(batch: Batch, places: Sequence[int], like: Parameters) -> Batch:
    """Some of a batch's sequences, with their labels."""
    labels = batch.labels and batch.labels.take(_rows_of(batch.data, places))
    return Batch(batch.data.take(np.array(places)), like, labels, batch.n_jobs)


def _heads(batch: Batch, like: Parameters) -> Batch:
    """The sequences without their held-out ends."""
    data = batch.data
    lengths = data.lengths - data.lengths // _HELD_OUT
    offsets = np.append(0, np.cumsum(lengths))
    rows = np.arange(offsets[-1]) + np.repeat(data.offsets[:-1] - offsets[:-1], lengths)
    time, extra = (
        None if data.time is None else data.time.gather(rows),
        None if data.extra is None else data.extra[rows],
    )
    stack = Stack(data.values[rows], offsets, data.levels, columns=data.columns, time=time, extra=extra)
    return Batch(Sequences.of(stack), like, batch.labels and batch.labels.take(rows), batch.n_jobs)


def _best_strengths(batch: Batch, units: list[list[int]], fleet: Parameters, rules: Rules) -> tuple[float, float]:
    """The chain's and the emission's pseudo-rows under which units best predict the ends of their sequences."""
    heads, units = _heads(batch, fleet), units[:: -(-len(units) // _MOST_JUDGES)]
    typical = _per_row(heads, fleet, rules)
    pairs = [(_part(heads, places, fleet), _part(batch, places, fleet)) for places in units]
    strengths, found = [_STRENGTHS[0]] * 2, [fleet] * len(units)
    for part in (1, 0):  # the emission first, since the states must be right before their transitions can be
        best, tried, models = -np.inf, list(strengths), found
        for tried[part] in _STRENGTHS:  # each fit starts from the last, so few steps do
            models = [
                _Unit(head, typical, *tried).fitted(model, rules, _WARM_STEPS)
                for (head, _), model in zip(pairs, models, strict=True)
            ]
            score = sum(
                whole.score(model) - head.score(model) for (head, whole), model in zip(pairs, models, strict=True)
            )
            if score > best:
                best, strengths, found = score, list(tried), models
            elif score < best - _CLEAR_LOSS:
                break
    return float(strengths[0]), float(strengths[1])


class Pooled(Stored, BaseEstimator, tag="Pooled"):
    """A model for each unit, such as a machine or a patient, shrunk towards that of the fleet (partial pooling).

    Each unit is fitted to its own rows, and to pseudo-rows that are like the fleet's. How many is learned, for the
    chain and for the emission. A state means the same in every unit.

    Parameters
    ----------
    model : HMM, optional
        What to fit; by default `HMM()`.

    Attributes
    ----------
    model_ : HMM
        The fleet's model, which also answers for a new unit.
    units_ : list
        The units' names.
    strengths_ : dict
        The pseudo-rows for the "chain" and for the "emission". A unit with so many rows is half its own.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> runs = [np.arange(300) // 20 % 2 * 9 + offset + rng.normal(size=300) for offset in (-1, 0, 1)]
    >>> pooled = sw.Pooled(sw.HMM(2)).fit(runs, units=["a", "b", "c"])
    >>> pooled.model_for("c").emission_.means.round()
    array([[ 1.],
           [10.]])
    """

    model_: HMM
    units_: list[Any]
    strengths_: dict[str, float]
    chains_: list[Chain]
    emissions_: list[Emission]

    def __init__(self, model: HMM | None = None) -> None:
        self.model = model

    def fit(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None, units: Units = None) -> Self:
        """Fit the fleet's model, learn how far to shrink, and fit each unit's.

        Parameters
        ----------
        X, y, lengths
            As for `HMM.fit`.
        units : list, optional
            The unit of each sequence. By default the sequences' names, from `by` or their files, else their places.

        Returns
        -------
        Pooled
            This model.
        """
        if self.model is not None and not isinstance(self.model, HMM):
            raise InputError(f"model must be a statewise.HMM, not {self.model!r:.200}")
        model = (HMM() if self.model is None else clone(self.model)).fit(X, y, lengths=lengths)
        view = model.view()
        batch, fleet = view.batch(X, y, lengths), view.parameters
        members, rules = _members(batch.data, units), view.rules(batch)
        if len(members) < 2:
            raise InputError("X has one unit, so there is nothing to pool: divide the rows with by, or give a list")
        with single_threaded_blas():
            strengths, typical = (
                _best_strengths(batch, list(members.values()), fleet, rules),
                _per_row(batch, fleet, rules),
            )
            found = [
                _Unit(_part(batch, places, fleet), typical, *strengths).fitted(fleet, rules, _MOST_STEPS)
                for places in members.values()
            ]
        self.model_, self.units_ = model, list(members)
        self.strengths_ = dict(zip(("chain", "emission"), strengths, strict=True))
        self.chains_, self.emissions_ = [each.chain for each in found], [each.emission for each in found]
        return self

    def model_for(self, unit: Hashable) -> HMM:
        """Make a unit's model, which can do all that any HMM can.

        Parameters
        ----------
        unit : name
            One of `units_`. Any other gets the fleet's parameters.

        Returns
        -------
        HMM
        """
        model = copy.copy(self._fitted())
        model.reset(self.model_.reading())
        model.chain_, model.emission_ = self._parameters().get(unit, self.model_.view().parameters)
        model.states_ = self.model_.states_
        return copy.deepcopy(model)

    def predict(self, X: Data, *, lengths: Lengths = None, units: Units = None) -> PerRow:
        """Find the most likely path of each sequence by Viterbi, under its unit's model.

        Parameters
        ----------
        X, lengths, units
            As for `fit`. Sequences with no names need `units`, unless they are as many as the numbered units.

        Returns
        -------
        ndarray of shape (rows,), or a list of them
        """
        names = names_array(self._fitted().states_)
        return self._by_row(X, lengths, units, lambda batch, parameters: names[batch.path(parameters)[1]])

    def predict_proba(self, X: Data, *, lengths: Lengths = None, units: Units = None) -> PerRow:
        """Compute each row's state probabilities by forward-backward, under its unit's model.

        Parameters
        ----------
        X, lengths, units
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, states), or a list of them
        """
        return self._by_row(X, lengths, units, Batch.smoothed)

    def score(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None, units: Units = None) -> float:
        """Compute the log-likelihood, with each sequence under its unit's model.

        Parameters
        ----------
        X, lengths, units
            As for `predict`.
        y : ignored
            Here for scikit-learn.

        Returns
        -------
        float
        """
        data = self._fitted().view().sequences(X, lengths)
        _, batches, parameters = zip(*self._by_unit(data, units), strict=True)
        return sum(map(score_with_lags, batches, parameters))

    def _fitted(self) -> HMM:
        if "model_" not in vars(self):
            raise UnfittedError("this pooled model is not fitted: call fit")
        return self.model_

    def _parameters(self) -> dict[Hashable, Parameters]:
        return dict(zip(self.units_, map(Parameters, self.chains_, self.emissions_), strict=True))

    def _by_unit(self, data: Sequences, units: Units) -> Iterator[tuple[list[int], Batch, Parameters]]:
        if units is None and data.names is None and self.units_ != list(range(len(data))):
            raise InputError("the sequences of X have no names: say whose each one is, with units=[...]")
        view, known = self.model_.view(), self._parameters()
        for unit, places in _members(data, units).items():
            parameters = known.get(unit, view.parameters)
            yield places, Batch(data.take(np.array(places)), parameters, None, view.n_jobs), parameters

    def _by_row(
        self, X: Data, lengths: Lengths, units: Units, answer: Callable[[Batch, Parameters], np.ndarray]
    ) -> PerRow:
        data = self._fitted().view().sequences(X, lengths)
        parts = [(_rows_of(data, places), answer(batch, own)) for places, batch, own in self._by_unit(data, units)]
        rows, answers = map(np.concatenate, zip(*parts, strict=True))
        return data.restore(answers[np.argsort(rows)])

    def _check_restored(self) -> None:
        if "model_" in vars(self):
            states = len(self.model_.view().chain.owners)
            for chain, emission in self._parameters().values():
                if not isinstance(chain, Chain) or not isinstance(emission, Emission) or len(chain.owners) != states:
                    raise InputError("each unit needs a chain and an emission, with the states of the fleet's")
                require_agreement(Parameters(chain, emission))


def _members(data: Sequences, units: Units) -> dict[Hashable, list[int]]:
    """The places of each unit's sequences."""
    if units is not None and (isinstance(units, str) or not np.iterable(units) or len(units) != len(data)):
        raise InputError(f"units must be a list with a name for each of the {len(data):,} sequences")
    members: dict[Hashable, list[int]] = {}
    for place, name in enumerate((data.names or range(len(data))) if units is None else units):
        members.setdefault(name.item() if isinstance(name, np.generic) else name, []).append(place)
    return members
