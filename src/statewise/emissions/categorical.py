"""States that emit symbols."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import Emission, require_columns
from statewise.engine import Evidence, Statistics, Workspace
from statewise.engine.evidence import look_up
from statewise.engine.kernels import transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.simulation import pick
from statewise.engine.workspace import flat
from statewise.errors import InputError
from statewise.knowledge import Rules
from statewise.knowledge.given import Shapes, require_distributions
from statewise.knowledge.rules import dirichlet_log_density, normalised
from statewise.limits import check_limit


class TableEvidence(Evidence):
    """Each row's log-densities are row `codes[row]` of a table. The statistics are "counts" in the table's shape."""

    def __init__(self, table: np.ndarray, codes: np.ndarray) -> None:
        self.shape, self.table, self.codes = table.shape, flat(table), codes
        self.states = table.shape[1]
        self.cost = 4 * self.states

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        look_up(self.table, self.codes, rows, out, space, add=False)

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        """The codes are all that counting needs."""

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        if "counts" not in statistics:
            statistics["counts"] = np.zeros(self.shape)
        picked = space.array("picked", WIDTH, dtype=np.int64)
        transpose.count_codes(weights, self.codes, rows, statistics["counts"].reshape(-1), picked)


@dataclass(eq=False, repr=False)
class Categorical(Emission):
    """One symbol per row: an integer or a string.

    Args:
        symbols: the alphabet, or its size for 0, 1, 2, ... By default, the symbols of the training data, sorted.
        probabilities: (states, symbols).
    """

    symbols: Any = None
    probabilities: Any = None

    parameters = ("probabilities",)
    takes_symbols = True

    def checked(self) -> Self:
        symbols = None if self.symbols is None else _alphabet(self.symbols)
        shapes = Shapes(symbols=None if symbols is None else len(symbols))
        probabilities = shapes.check("probabilities", self.probabilities, "states", "symbols")
        if probabilities is not None:
            require_distributions("probabilities", probabilities)
            symbols = np.arange(probabilities.shape[1]) if symbols is None else symbols
        return self.replace(symbols=symbols, probabilities=probabilities)

    def adapted(self, data: Sequences) -> Self:
        if self.symbols is not None:
            return self
        require_columns(data, 1)
        data.require_finite()
        column = data.values[:, 0]
        found = np.unique(column[~np.isnan(column)])
        if not len(found):
            raise InputError("X has no symbols: every row is missing")
        if not data.levels and (found != np.round(found)).any():
            row = int(np.argmax(np.abs(column - np.round(column)) > 0))
            raise InputError(f"{data.locate(row)} holds {column[row]:g}, but a symbol is an integer or a string")
        return self.replace(symbols=_alphabet(data.levels[0][found.astype(int)] if data.levels else found.astype(int)))

    def encode(self, data: Sequences) -> np.ndarray:
        """Each row's place in the alphabet; a missing row gets the place after the last."""
        require_columns(data, 1)
        column, count = flat(data.values), len(self.symbols)
        codes: np.ndarray = np.empty(len(column), np.int32)
        plain = not data.levels and self.symbols.dtype.kind == "i" and np.array_equal(self.symbols, np.arange(count))
        if plain and transpose.to_codes(column, count, codes):
            return codes
        if data.levels:
            found = data.levels[0]
            transpose.to_codes(column, len(found), codes)
        else:
            found, codes = np.unique(column, return_inverse=True)
        places = {symbol: place for place, symbol in enumerate(self.symbols.tolist())}
        table = [places.get(symbol, -1 if symbol == symbol else count) for symbol in found.tolist()]
        encoded = np.array([*table, count], np.int32)[codes]
        if encoded.min() < 0:
            row = int(encoded.argmin())
            symbol = found.tolist()[codes[row]]
            shown = f"{symbol:.15g}" if isinstance(symbol, float) else repr(symbol)
            raise InputError(f"{data.locate(row)} holds the symbol {shown}, which is not among the model's {count:,}")
        return encoded

    def evidence(self, encoded: np.ndarray, rules: Rules | None = None) -> Evidence:
        table = np.zeros(self.probabilities.shape[::-1] + np.array([1, 0]))
        with np.errstate(divide="ignore"):
            np.log(self.probabilities.T, out=table[:-1])
        return TableEvidence(table, encoded)

    def survey(self, encoded: np.ndarray, rules: Rules, n_jobs: int | None) -> Statistics:
        return {"counts": np.bincount(encoded, minlength=len(self.symbols) + 1)[:-1].astype(float)}

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        return self.replace(probabilities=np.tile(_pooled(rules), (states, 1)))

    def imagined_counts(self, rules: Rules) -> np.ndarray:
        """The prior's counts: by default one row per state, spread like all the data."""
        shape = self.probabilities.shape
        return rules.once(
            ("symbols", shape), lambda: rules.prior.counts("symbols", np.broadcast_to(_pooled(rules), shape))
        )

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        counts = statistics["counts"][:-1].T + self.imagined_counts(rules)
        return self.replace(probabilities=normalised(counts, self.probabilities))

    def log_prior(self, rules: Rules) -> float:
        return dirichlet_log_density(self.imagined_counts(rules), self.probabilities)

    def parameter_counts(self) -> dict[str, int]:
        return {"probabilities": self.probabilities.size - len(self.probabilities)}

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(self.symbols[pick(self.probabilities, states, rng)])

    def profile(self) -> dict[str, np.ndarray]:
        places = np.arange(len(self.symbols))
        return {"mean place in the alphabet": (self.probabilities @ places)[:, None]}


def _pooled(rules: Rules) -> np.ndarray:
    counts = rules.survey["counts"] + 1  # so that a declared symbol is possible even if it was never seen
    return np.asarray(counts / counts.sum())


def _alphabet(symbols: Any) -> np.ndarray:
    check_limit("symbols", int(symbols) if isinstance(symbols, Integral) else len(symbols))
    alphabet = np.arange(int(symbols)) if isinstance(symbols, Integral) else np.array(list(symbols))
    if alphabet.dtype.kind == "O":
        alphabet = np.array(alphabet.tolist())
    if alphabet.ndim != 1 or not len(alphabet) or alphabet.dtype.kind not in "iubU":
        raise InputError("symbols must be a number of symbols, or a list of integers or of strings")
    if len(set(alphabet.tolist())) < len(alphabet):
        raise InputError("symbols lists a symbol twice")
    return alphabet
