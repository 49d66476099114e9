"""States that emit symbols."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Self

import numpy as np

from statewise.data import Sequences
from statewise.emissions.alphabet import MISSING, UNKNOWN, Alphabet, Coded, distinct
from statewise.emissions.base import UNSET, Argument, Array, Emission, Inputs, ratio, refuse_priors
from statewise.emissions.compiled import CompiledEmission
from statewise.emissions.conjugate import Conjugate, Learner, MeanField, own_states
from statewise.emissions.optional import Residuals
from statewise.emissions.predictive import Predictive, StateForecast
from statewise.emissions.residuals import mixed_residuals, spread_residuals, symbol_tails
from statewise.engine import EmissionLikelihood, Statistics, Workspace
from statewise.engine.compiler import kernel
from statewise.engine.kernels import transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.likelihood import look_up
from statewise.engine.simulation import pick
from statewise.engine.workspace import flat
from statewise.errors import InputError
from statewise.limits import check_memory
from statewise.priors import Parameter, Rules
from statewise.priors.dirichlet import (
    concentrations,
    count_pairs,
    dirichlet_divergence,
    draw_dirichlet,
    geometric_means,
)
from statewise.priors.rules import dirichlet_log_density, normalised
from statewise.validation import Shapes, require_choice, require_distributions

_UNSEEN = {"error": (), "share": ("novelty",), "spelling": ("novelty", "spellings")}  # the parameters that each adds
_SAFE_LIKELIHOOD = 1e-200  # times the least safe move, it is still a normal number


class SymbolLikelihood(EmissionLikelihood):
    """Each row's log-densities come from `likelihoods` (kinds, states). `outcomes` is (states, places) probabilities.

    Statistics: "counts" (places + 1, states), the last being of unknown symbols.
    """

    def __init__(self, likelihoods: np.ndarray, coded: Coded, outcomes: np.ndarray, skip: int) -> None:
        self.likelihoods, self.coded, self.outcomes, self.skip = likelihoods, coded, outcomes, skip
        self.states = likelihoods.shape[1]
        self.cost = 4 * self.states

    @cached_property
    def table(self) -> np.ndarray:
        """What a row of each kind gets, flat."""
        with np.errstate(divide="ignore"):
            return flat(np.log(self.likelihoods))

    def without_logs(self) -> EmissionLikelihood | None:
        if self.likelihoods.min() < _SAFE_LIKELIHOOD and self.likelihoods[self.likelihoods < _SAFE_LIKELIHOOD].any():
            return None
        twin = SymbolLikelihood(self.likelihoods, self.coded, self.outcomes, self.skip)
        twin.table = flat(self.likelihoods)
        return twin

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        look_up(self.table, self.coded.codes, rows, out, space, add=False)

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        """The codes are all that counting needs."""

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        if "kinds" not in statistics:
            statistics["kinds"] = np.zeros(self.likelihoods.shape)
        picked = space.array("picked", WIDTH, dtype=np.int64)
        transpose.count_codes(weights, flat(self.coded.codes), rows, statistics["kinds"].reshape(-1), picked)

    def finish(self, statistics: Statistics) -> Statistics:
        by_kind, places = statistics["kinds"], self.coded.places
        counts = np.zeros((self.outcomes.shape[1] + 1, self.states))
        counts[np.maximum(places, -1)] = by_kind  # those outside the alphabet land on the last row, which is set next
        counts[-1] = by_kind[places == UNKNOWN].sum(axis=0)
        if self.coded.partial is not None:
            kinds, matches = self.coded.partial
            shares = self.outcomes.T[matches] / np.maximum(self.likelihoods[kinds], np.finfo(float).tiny)
            np.add.at(counts, matches, by_kind[kinds] * shares)
        return {"counts": counts}


@dataclass(eq=False, repr=False)
class Categorical(CompiledEmission, tag="Categorical"):
    """One symbol per row: an integer, a string, or the tuple of several such columns.

    Parameters
    ----------
    symbols : int or sequence, optional
        The alphabet, or its size for 0, 1, 2, ... By default, the symbols of the training data, sorted.
    probabilities : array-like of shape (states, symbols), optional
        With `previous`, (states, previous symbol, symbols).
    previous : bool
        Whether a symbol depends on the one before. A row with no known symbol before it is not scored.
    unseen : {"error", "share", "spelling"}
        What a symbol outside the alphabet is: an error; an event as likely as a symbol that training saw just once
        (the Good-Turing estimate); or the same, divided by a word's shape and ending.
    novelty : array-like of shape (states,), optional
        The probability of a new symbol, unless that is an error.
    spellings : array-like of shape (states, groups of words), optional
        What "spelling" has learned.

    Examples
    --------
    >>> emission = sw.Categorical(["dry", "wet"], [[0.5, 0.5], [0.1, 0.9]])
    >>> emission.log_density(["wet"]).round(2)
    array([[-0.69, -0.11]])
    """

    symbols: Argument[int | Sequence[Hashable] | np.ndarray | None, np.ndarray] = UNSET
    probabilities: Array = UNSET
    _: KW_ONLY
    previous: bool = False
    unseen: str = "error"
    novelty: Array = UNSET
    spellings: Array = UNSET

    takes_symbols = True
    has_closed_form = True

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        """The probabilities, and what `unseen` adds."""
        return ("probabilities", *_UNSEEN.get(str(self.unseen), ()))

    @property
    def history(self) -> int:
        return int(self.previous)

    @property
    def _alphabet(self) -> Alphabet:
        kept = vars(self).get("_kept")
        return kept if kept is not None and kept.symbols is self.symbols else Alphabet(self.symbols)

    def _with(self, alphabet: Alphabet, **changes: object) -> Self:
        return self.replace(symbols=alphabet.symbols, _kept=alphabet, **changes)

    def checked(self) -> Self:
        require_choice("unseen", self.unseen, _UNSEEN)
        if self.previous not in (True, False) or (self.previous and self.unseen == "spelling"):
            raise InputError("previous must be True or False, and cannot go with unseen='spelling'")
        alphabet = None if self.symbols is None else self._alphabet
        shapes = Shapes(symbols=None if alphabet is None else alphabet.size)
        probabilities = shapes.check("probabilities", self.probabilities, "states", *["symbols"] * (1 + self.history))
        if probabilities is not None:
            require_distributions("probabilities", probabilities)
            alphabet = alphabet or Alphabet(probabilities.shape[1])
        novelty = shapes.check("novelty", self.novelty, "states")
        if novelty is not None and (self.unseen == "error" or not 0 <= novelty.min() <= novelty.max() < 1):
            raise InputError("novelty must be probabilities below 1, and needs unseen='share' or 'spelling'")
        spellings = shapes.check("spellings", self.spellings, "states", "groups")
        if spellings is not None:
            require_distributions("spellings", spellings)
            if self.unseen != "spelling" or alphabet is None or alphabet.spelling.size != spellings.shape[1]:
                raise InputError("spellings must come from a fit with unseen='spelling' and the same symbols")
        values = {"probabilities": probabilities, "novelty": novelty, "spellings": spellings}
        return self.replace(**values) if alphabet is None else self._with(alphabet, **values)

    def _check_restored(self) -> None:
        checked = self.checked()
        if isinstance(self.symbols, np.ndarray):  # keep the alphabet, which is slow to check again on every call
            self.symbols, self._kept = checked.symbols, checked._alphabet

    def adapted(self, data: Sequences) -> Self:
        return self if self.symbols is not None else self._with(Alphabet.of(data))

    def _encode(self, data: Sequences) -> Coded:
        alphabet = self._alphabet
        coded = alphabet.find(data, allow_unknown=self.unseen != "error")
        if self.unseen == "spelling":
            return coded._replace(spelled=alphabet.spelling.describe(coded.found, coded.places))
        if not self.previous:
            return coded
        places = np.append(coded.places[coded.codes], MISSING)  # idle slots read row 1, even if there is none
        before = np.roll(places, 1)
        before[data.offsets[:-1]] = MISSING
        pairs = np.where((before >= 0) & (places >= 0), before * alphabet.size + places, np.minimum(places, MISSING))
        found, codes = distinct(pairs.astype(float))
        return Coded(codes, found.astype(np.int64))

    def _likelihood(self, encoded: Coded, rules: Rules | None) -> EmissionLikelihood:
        """A fit takes it as given that a symbol is known, since training data says nothing directly about new ones."""
        outcomes, places = self.probabilities.reshape(len(self.probabilities), -1), encoded.places
        likelihoods = np.ascontiguousarray(outcomes.T[np.maximum(places, 0)])
        likelihoods[places < 0] = 0.0
        blank = places < 0 if rules is not None else places == MISSING
        if encoded.partial is not None:
            np.add.at(likelihoods, encoded.partial[0], outcomes.T[encoded.partial[1]])
            blank[encoded.partial[0]] = False
        if rules is None and self.unseen == "spelling":
            likelihoods = self._alphabet.spelling.blend(likelihoods, encoded.spelled, self)
        elif rules is None and self.unseen == "share":
            likelihoods = np.where((places == UNKNOWN)[:, None], self.novelty, likelihoods * (1 - self.novelty))
        likelihoods[blank] = 1.0
        return SymbolLikelihood(likelihoods, encoded, outcomes, self.history)

    def _survey(self, encoded: Coded, rules: Rules, n_jobs: int | None) -> Statistics:
        refuse_priors(self, rules, "symbols", "towards")
        shape, known = (self._alphabet.size,) * (1 + self.history), encoded.places >= 0
        check_memory(
            8 * 8 * len(rules.states) * float(np.prod(shape)), f"fitting {' × '.join(map(str, shape))} symbols"
        )
        rows = np.bincount(encoded.codes, minlength=len(known))
        return {
            "counts": np.bincount(encoded.places[known], rows[known], int(np.prod(shape))).reshape(shape).astype(float)
        }

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        pooled = _pooled(rules)
        counts = np.append(rules.survey["counts"], 0.0)[:, None] * np.full(states, 1 / states)
        return self.replace(probabilities=np.repeat(pooled[None], states, axis=0), **self._unseen(counts, rules))

    def _prior_counts(self, rules: Rules) -> np.ndarray:
        """The prior's counts: by default one row for each distribution, spread like all the data."""
        shape = self.probabilities.shape
        return rules.once(
            ("symbols", shape), lambda: rules.prior.counts("symbols", np.broadcast_to(_pooled(rules), shape))
        )

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        counts = statistics["counts"][:-1].T.reshape(self.probabilities.shape) + self._prior_counts(rules)
        probabilities = np.ascontiguousarray(normalised(counts, self.probabilities))
        return self.replace(probabilities=probabilities, **self._unseen(statistics["counts"], rules))

    def _unseen(self, counts: np.ndarray, rules: Rules) -> dict[str, np.ndarray]:
        """Good and Turing's estimate: a state's share of rows whose symbol occurs just once, or is already unknown."""
        if self.unseen == "error":
            return {}
        size = self._alphabet.size
        once = rules.survey["counts"].reshape(-1, size).sum(axis=0) == 1
        by_symbol = counts[:-1].reshape(-1, size, counts.shape[1]).sum(axis=0)
        new, rows = by_symbol[once].sum(axis=0) + counts[-1], counts.sum(axis=0)
        novelty = (new + (new.sum() + 0.5) / (rows.sum() + 1)) / (rows + 1)
        spellings = {"spellings": self._alphabet.spelling.learn(by_symbol)} if self.unseen == "spelling" else {}
        return {"novelty": novelty, **spellings}

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """The probabilities. What `unseen` adds follows from the counts."""
        axes, symbols = ("state", *["previous"] * self.history, "symbol"), self.symbols.tolist()
        return {"probabilities": Parameter(self.probabilities, "simplex", axes, dict.fromkeys(axes[1:], symbols))}

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """The log-likelihood's derivative in each probability."""
        counts = statistics["counts"][:-1].T.reshape(self.probabilities.shape)
        return {"probabilities": ratio(counts, self.probabilities)}

    def log_prior(self, rules: Rules) -> float:
        return dirichlet_log_density(self._prior_counts(rules), self.probabilities)

    def parameter_counts(self) -> dict[str, int]:
        """What `unseen` adds follows from the counts, and is not free."""
        return {"probabilities": self.probabilities.size - self.probabilities[..., 0].size}

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Known symbols only."""
        if not self.previous:
            return np.asarray(self.symbols[pick(self.probabilities, states, rng)])
        places = np.empty(len(states), np.int64)
        first = int(pick(self.probabilities.mean(axis=1), states[:1], rng)[0])
        _pick_in_turn(
            self.probabilities.cumsum(axis=2), states.astype(np.int64), rng.random(len(states)), first, places
        )
        return np.asarray(self.symbols[places])

    @property
    def non_conjugate_settings(self) -> list[str]:
        """The settings in use that have no conjugate prior."""
        return ["previous"] * self.previous + ["unseen"] * (self.unseen != "error")

    def conjugate(self, rules: Rules) -> Conjugate:
        """The Dirichlet prior of the probabilities."""
        return _SymbolConjugate(self, rules)

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals, given each row's (rows, states) `predicted` probabilities. They stand in the first column."""
        coded, size = self._encode(data), len(self.symbols)
        found = coded.places[coded.codes[: data.n_rows]]
        before, places = np.divmod(np.maximum(found, 0), size)
        places, tables = np.where(found >= 0, places, -1), self.probabilities.reshape(len(self.probabilities), -1, size)
        errors = np.full((data.n_rows, 1), np.nan)  # symbols have no mean
        own = mixed_residuals(errors, predicted, lambda state: symbol_tails(tables[state], places, before))
        return spread_residuals(own, [0], data.n_columns)

    def predictive(self, data: Sequences, future: StateForecast, inputs: Inputs) -> Predictive:
        """The exact probability of each symbol after each sequence."""
        return _SymbolPredictive(self, data, future)

    def recalibrated(self, statistics: Statistics, rules: Rules, inertia: float) -> Self:
        """The emission itself: symbols have no gain or offset that could drift."""
        return self

    def symbol_probabilities(self) -> np.ndarray | None:
        """(states, symbols), or None if they depend on the previous symbol."""
        return None if self.previous else np.asarray(self.probabilities)

    def allowing_unseen(self) -> Self:
        """A copy that accepts a new symbol. If the probabilities are given, its probability is zero."""
        if self.unseen != "error":
            return self
        return self.replace(
            unseen="share", novelty=None if self.probabilities is None else np.zeros(len(self.probabilities))
        )

    def encoding_key(self) -> Hashable:
        """Equal for two emissions whose `encode` gives the same."""
        return repr(self.symbols.tolist()), self.unseen, self.previous, self._runs_numpy

    def shared_across(self, data: Sequences, others: Sequence[Emission]) -> Self:
        """If the alphabet is open, a copy with the symbols of `data` and of `others`, which accepts new ones too."""
        if self.symbols is not None or self.given():
            return self
        own = self.allowing_unseen().checked().adapted(data).symbols
        known = [other.symbols for other in others if isinstance(other, Categorical)]
        alike = [each for each in known if (each.ndim, each.dtype.kind) == (1, own.dtype.kind)]
        symbols = np.unique(np.concatenate([own, *alike])) if alike and own.ndim == 1 else own
        return self.allowing_unseen().replace(symbols=symbols)

    def profile(self) -> dict[str, np.ndarray]:
        probabilities = self.probabilities.mean(axis=1) if self.previous else self.probabilities
        return {"mean place in the alphabet": (probabilities @ np.arange(len(self.symbols)))[:, None]}


class _SymbolPredictive(Predictive):
    """The probability of each symbol. Integer symbols also have a `mean` and a `variance`."""

    symbol_probabilities: np.ndarray

    def __init__(self, emission: Categorical, data: Sequences, future: StateForecast) -> None:
        self.symbols, states = emission.symbols, future.probabilities
        held = len(data) * (future.steps + emission.history * len(future.shown))
        check_memory(24 * held * len(self.symbols), f"a forecast of {len(self.symbols):,} symbols")
        self.symbol_probabilities = (
            _in_turn(emission, data, future) if emission.history else states @ emission.probabilities
        )
        if self.symbols.dtype.kind in "iu" and self.symbols.ndim == 1:
            self.mean = (self.symbol_probabilities @ self.symbols)[..., None]
            self.variance = (self.symbol_probabilities * (self.symbols - self.mean) ** 2).sum(axis=2, keepdims=True)

    def quantiles(self, sequence: int, levels: np.ndarray) -> np.ndarray:
        """(levels, steps, 1) integer symbols."""
        if self.mean is None:
            raise InputError("symbols that are not integers have no interval: read the forecast's symbol_probabilities")
        order = np.argsort(self.symbols)
        running = self.symbol_probabilities[sequence][:, order[:-1]].cumsum(axis=1)
        return np.asarray(self.symbols[order][(running < levels[:, None, None]).sum(axis=2, keepdims=True)])


def _in_turn(emission: Categorical, data: Sequences, future: StateForecast) -> np.ndarray:
    """Carry the joint probability of the engine state and the symbol before. An unknown last symbol could be any."""
    coded, size = emission.replace(previous=False)._encode(data), len(emission.symbols)
    last = coded.places[coded.codes[data.offsets[1:] - 1]][:, None]
    joint, found = future.first.T[:, :, None] * np.where(last < 0, 1 / size, last == np.arange(size)), []
    for step in range(future.steps):
        for state, table in enumerate(emission.probabilities):
            joint[future.shown == state] @= table
        found.append(joint.sum(axis=0))
        joint = future.advance(step, joint)
    return np.stack(found, axis=1)


class _SymbolConjugate(Conjugate):
    """Dirichlet."""

    def __init__(self, emission: Categorical, rules: Rules) -> None:
        super().__init__(emission, rules)
        self.sums = concentrations(emission._prior_counts(rules), np.ones(emission.probabilities.shape))

    def statistics(self, encoded: Coded, offsets: np.ndarray, path: np.ndarray, n_jobs: int | None) -> Statistics:
        if encoded.partial is not None:
            raise InputError("Gibbs sampling cannot use a symbol of several columns with only some of them missing")
        by_kind, counts = np.zeros((self.states, len(encoded.places)), np.int64), np.zeros(self.sums.shape)
        count_pairs(path, encoded.codes, by_kind)
        known = encoded.places >= 0
        np.add.at(counts.T, encoded.places[known], by_kind.T[known])
        return {"counts": counts}

    def draw_parameters(self, statistics: Statistics, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {"probabilities": draw_dirichlet(self.sums + statistics["counts"], rng)}

    def without(self, statistics: Statistics, state: int) -> Statistics:
        return {"counts": statistics["counts"] * (np.arange(self.states) != state)}

    def mean_field(self, statistics: Statistics) -> MeanField:
        shapes = self.sums + statistics["counts"][:-1].T
        mean = self.emission.replace(probabilities=shapes / shapes.sum(axis=1, keepdims=True))
        expected = self.emission.replace(probabilities=geometric_means(shapes))
        return MeanField(mean, lambda coded: expected.bind(coded, self.rules), dirichlet_divergence(shapes, self.sums))

    def learner(self) -> Learner:
        return _SymbolLearner(self)


class _SymbolLearner(Learner):
    """Dirichlet-multinomial. A row is its symbol's place in the alphabet, or None if it is missing."""

    emission: Categorical

    def encode(self, row: Sequences) -> int | None:
        coded = self.emission.encode(row)
        place = int(coded.places[coded.codes[0]])
        return place if place >= 0 else None

    def empty(self, particles: int, columns: int) -> Statistics:
        shape = particles, *self.conjugate.sums.shape
        return {} if self.is_fixed else {"counts": np.zeros(shape), "totals": np.zeros(shape[:2])}

    def predict(self, swarm: Statistics, row: int | None, rng: np.random.Generator) -> np.ndarray:
        if row is None:
            return np.zeros(self.states)
        if self.is_fixed:
            with np.errstate(divide="ignore"):
                return np.asarray(np.log(self.emission.probabilities[:, row]))
        prior = self.conjugate.sums
        return np.asarray(np.log((swarm["counts"][:, :, row] + prior[:, row]) / (swarm["totals"] + prior.sum(axis=1))))

    def learn(self, swarm: Statistics, row: int | None, parents: np.ndarray, rng: np.random.Generator) -> None:
        if row is not None and not self.is_fixed:
            swarm["counts"][*own_states(swarm), row] += 1
            swarm["totals"][own_states(swarm)] += 1


@kernel
def _pick_in_turn(running: np.ndarray, states: np.ndarray, uniforms: np.ndarray, last: int, out: np.ndarray) -> None:
    """Draw each symbol by the running sums of probabilities that follow the `last` one in its row's state."""
    for row in range(len(out)):
        sums = running[states[row], last]
        last = out[row] = np.searchsorted(sums[:-1], uniforms[row] * sums[-1], side="right")


def _pooled(rules: Rules) -> np.ndarray:
    """One state's probabilities. Pairs back off to single symbols as Witten and Bell do."""
    counts = rules.survey["counts"]
    singles = counts.reshape(-1, counts.shape[-1]).sum(axis=0) + 1  # so that a symbol that was never seen is possible
    singles /= singles.sum()
    if counts.ndim == 1:
        return np.asarray(singles)
    smoothed = counts + np.maximum((counts > 0).sum(axis=1, keepdims=True), 1) * singles
    return np.asarray(smoothed / smoothed.sum(axis=1, keepdims=True))
