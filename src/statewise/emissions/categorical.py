"""States that emit symbols."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from statewise.data import Sequences
from statewise.emissions.alphabet import MISSING, UNKNOWN, Alphabet, Coded, distinct
from statewise.emissions.base import Emission
from statewise.engine import EmissionLikelihood, Statistics, Workspace
from statewise.engine.compiler import kernel
from statewise.engine.kernels import transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.likelihood import look_up
from statewise.engine.simulation import pick
from statewise.engine.workspace import flat
from statewise.errors import InputError
from statewise.limits import check_memory
from statewise.priors import Rules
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
class Categorical(Emission):
    """One symbol per row: an integer, a string, or the tuple of several such columns.

    Args:
        symbols: the alphabet, or its size for 0, 1, 2, ... By default, the symbols of the training data, sorted.
        probabilities: (states, symbols); with `previous`, (states, previous symbol, symbols).
        previous: whether a symbol depends on the one before. A row with no known symbol before it carries no evidence.
        unseen: what a symbol outside the alphabet is. "error"; "share", an event as likely as a symbol that training saw
            just once; or "spelling", which also reads a word's shape and ending.
        novelty: (states,) the probability of a new symbol, unless that is an error.
        spellings: (states, groups of words) what "spelling" has learned.
    """

    symbols: Any = None
    probabilities: Any = None
    _: KW_ONLY
    previous: bool = False
    unseen: str = "error"
    novelty: Any = None
    spellings: Any = None

    takes_symbols = True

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

    def _with(self, alphabet: Alphabet, **changes: Any) -> Self:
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

    def encode(self, data: Sequences) -> Coded:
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

    def evidence(self, encoded: Coded, rules: Rules | None = None) -> EmissionLikelihood:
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

    def survey(self, encoded: Coded, rules: Rules, n_jobs: int | None) -> Statistics:
        self.refuse_knowledge(rules, "symbols", "towards")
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

    def prior_counts(self, rules: Rules) -> np.ndarray:
        """The prior's counts: by default one row for each distribution, spread like all the data."""
        shape = self.probabilities.shape
        return rules.once(
            ("symbols", shape), lambda: rules.prior.counts("symbols", np.broadcast_to(_pooled(rules), shape))
        )

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        counts = statistics["counts"][:-1].T.reshape(self.probabilities.shape) + self.prior_counts(rules)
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

    def log_prior(self, rules: Rules) -> float:
        return dirichlet_log_density(self.prior_counts(rules), self.probabilities)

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

    def profile(self) -> dict[str, np.ndarray]:
        probabilities = self.probabilities.mean(axis=1) if self.previous else self.probabilities
        return {"mean place in the alphabet": (probabilities @ np.arange(len(self.symbols)))[:, None]}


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
