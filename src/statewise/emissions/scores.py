"""The output of an outside classifier as scaled likelihoods, for the chain to smooth."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Self

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import UNSET, Array, refuse_priors, require_columns, require_support
from statewise.emissions.compiled import CompiledEmission
from statewise.engine import EmissionLikelihood, Statistics, Workspace
from statewise.engine.kernels import transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.workspace import flat
from statewise.errors import InputError
from statewise.priors import Parameter, Rules
from statewise.validation import Shapes, require_choice, require_distributions, require_positive

_ROUNDING = 0.005  # a cell's share of the slack in a row's sum: probabilities saved with two decimals pass


class _ScoreLikelihood(EmissionLikelihood):
    """Log-probabilities less the log priors. There is nothing to learn, so there are no statistics."""

    def __init__(self, table: np.ndarray, priors: np.ndarray, classes: np.ndarray) -> None:
        self.table, self.states = transpose.Table(flat(table), len(priors), 0, np.log(priors)), len(classes)
        self.classes = None if np.array_equal(classes, np.arange(len(priors))) else classes
        self.width = self.cost = len(priors)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        block = out if self.classes is None else space.array("scores", len(rows), self.width, WIDTH)
        if not transpose.gather(self.table, rows, block):
            np.putmask(block, np.isnan(block), 0.0)
        if self.classes is not None:
            block.take(self.classes, axis=1, out=out, mode="clip")

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        """Nothing to get ready."""

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        """Nothing to add."""


@dataclass(eq=False, repr=False)
class Scores(CompiledEmission, tag="Scores"):
    """Each row is a classifier's output, with a column for each state. A row with a missing cell is not scored.

    Probabilities are divided by the class priors, which the chain would otherwise count a second time. So `score` gives a
    log-likelihood ratio, against rows that are independent.

    Parameters
    ----------
    kind : {"probabilities", "log"}
        "log" takes log-probabilities and logits.
    priors : array-like of shape (columns,), optional
        Each class's share of the classifier's training data. A fit takes the mean probability.
    classes : array-like of shape (states,), optional
        The column that each state reads: by default the one with its name, else the one in its place.
    floor : float
        The least probability, so that a classifier's 0 cannot make a sequence impossible.

    Examples
    --------
    >>> emission = sw.Scores(priors=[0.5, 0.5])
    >>> emission.log_density([[0.75, 0.25]]).round(2)
    array([[ 0.41, -0.69]])
    """

    kind: str = "probabilities"
    _: KW_ONLY
    priors: Array = UNSET
    classes: Array = UNSET
    floor: float = 1e-6

    parameters = ("priors", "classes")

    @property
    def shared(self) -> tuple[str, ...]:
        return ("priors",)

    @property
    def is_complete(self) -> bool:
        return self.priors is not None

    def checked(self) -> Self:
        require_choice("kind", self.kind, ("probabilities", "log"))
        if not isinstance(self.floor, Real) or not 0 <= float(self.floor) < 1:
            raise InputError(f"floor must be a probability below 1, not {self.floor!r}")
        priors, classes = (
            Shapes().check("priors", self.priors, "columns"),
            Shapes().check("classes", self.classes, "states"),
        )
        if priors is not None:
            require_distributions("priors", priors)
            require_positive("priors", priors)
            classes = np.arange(len(priors)) if classes is None else classes
        if (
            classes is not None
            and ((classes < 0) | (classes % 1 > 0) | (classes >= (np.inf if priors is None else len(priors)))).any()
        ):
            raise InputError(f"classes must be positions of columns, not {self.classes!r}")
        return self.replace(priors=priors, classes=None if classes is None else classes.astype(np.int64))

    def _encode(self, data: Sequences) -> np.ndarray:
        """Log-probabilities; all NaN in a row that has a missing cell."""
        data.require_numbers()
        require_columns(data, None if self.priors is None else len(self.priors))
        values = data.values
        if self.kind == "log":
            require_support(data, values != np.inf, "a log-score must be below infinity")
            peaks = values.max(axis=1, keepdims=True)
            require_support(data, peaks != -np.inf, "some class in each row must be possible")
            values = values - peaks
            return np.asarray(values - np.log(np.einsum("rk->r", np.exp(values)))[:, None])
        require_support(data, ~(values < 0), "a probability is at least 0; for logs or logits use Scores('log')")
        totals = np.einsum("rk->r", values)
        if (wrong := np.abs(totals - 1) > min(_ROUNDING * values.shape[1], 0.5) + 1e-9).any():
            row = int(wrong.argmax())
            raise InputError(
                f"{data.locate(row)} sums to {totals[row]:.6g}, but Scores needs every class's probability"
            )
        table = np.maximum(values, self.floor)
        table[np.isnan(totals)] = np.nan
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(table, out=table))

    def _likelihood(self, encoded: np.ndarray, rules: Rules | None) -> EmissionLikelihood:
        return _ScoreLikelihood(encoded, self.priors, self.classes)

    def _survey(self, encoded: np.ndarray, rules: Rules, n_jobs: int | None) -> Statistics:
        refuse_priors(self, rules)
        if self.classes is not None:
            if self.classes.max() >= encoded.shape[1]:
                raise InputError(f"classes asks for column {self.classes.max()}, but X has {encoded.shape[1]} columns")
            if (named := _named_classes(rules)) and len(named) == len(self.classes) and named != self.classes.tolist():
                raise InputError(
                    f"the columns {rules.columns} are not in the order of the states: give classes={named}"
                )
        return {"probabilities": np.nansum(np.exp(encoded), axis=0)}

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        totals = rules.survey["probabilities"] + 0.5  # so that a class which never came up has a prior
        if self.classes is None and not states == len(rules.states) == len(totals):
            raise InputError(
                f"Scores has {len(totals)} columns, so give the model {len(totals)} states, not {states}; "
                "or say with classes= which column each state or sub-state reads"
            )
        return self.replace(priors=totals / totals.sum(), classes=np.array(_named_classes(rules) or range(states)))

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        return self

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """Nothing is estimated by maximum likelihood."""
        return {}

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """Empty, like `declare`."""
        return {}

    def parameter_counts(self) -> dict[str, int]:
        return {}

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The outputs of a calibrated classifier: Dirichlet, with the priors and one count for the true class."""
        draws = rng.gamma(self.priors + np.eye(len(self.priors))[self.classes[states]])
        draws = np.maximum(draws / draws.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return np.asarray(np.log(draws) if self.kind == "log" else draws)

    def profile(self) -> dict[str, np.ndarray]:
        return {"column": self.classes[:, None].astype(float), "prior": self.priors[self.classes, None]}


def _named_classes(rules: Rules) -> list[int] | None:
    """The column with each state's name, if every state has one."""
    names, columns = [str(state) for state in rules.states], rules.columns or ()
    return [columns.index(name) for name in names] if set(names) <= set(columns) else None
