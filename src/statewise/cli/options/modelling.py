"""The model that a command fits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

import statewise
from statewise.cli.messages import progress_bar
from statewise.cli.options.lists import Names, items
from statewise.errors import InputError

if TYPE_CHECKING:
    from statewise.data import Sequences
    from statewise.hmm import HMM

MODEL = Group("Model", sort_key=1)
Threads = Annotated[int | None, Parameter(help="How many threads to use; by default one per core.")]
Family = Literal["gaussian", "student", "mixture", "categorical", "poisson", "bernoulli", "gamma", "von-mises"]
Covariance = Literal["full", "diag", "tied", "spherical"]

# Each family's class, and the options that are arguments of it.
_FAMILIES = {
    "gaussian": ("Autoregressive", ("lags", "covariance")),
    "student": ("StudentT", ("lags", "covariance")),
    "mixture": ("GaussianMixture", ("components", "covariance")),
    "categorical": ("Categorical", ()),
    "poisson": ("Poisson", ()),
    "bernoulli": ("Bernoulli", ()),
    "gamma": ("Gamma", ()),
    "von-mises": ("VonMises", ()),
}


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Design:
    """All about a model that is never chosen from the data.

    Args:
        emission: What a state emits; by default gaussian, or categorical for words.
        components: The number of Gaussians in each state of a mixture.
        topology: With left-right, states follow in order and never return.
        durations: Learn how long stays last, in this family of distributions.
        stays: How many rows a stay typically lasts, as a hint.
        prepare: A step before the fit, such as median:5, difference, scale, pca:3 or angles:COLUMN. Repeat for more.
        max_iter: The most EM steps in the final run.
        seed: Seeds the search.
    """

    emission: Family | None = None
    components: int | None = None
    topology: Literal["ergodic", "left-right"] = "ergodic"
    durations: Literal["negative-binomial", "poisson"] | None = None
    stays: Annotated[float | None, Parameter(metavar="ROWS")] = None
    prepare: Annotated[Names, Parameter(metavar="STEP")] = ()
    max_iter: int | None = None
    seed: int = 0
    threads: Threads = None

    def build(self, data: Sequences, states: Any = None, lags: int | None = None, covariance: str | None = None) -> HMM:
        """The unfitted model. What is None is left for the library to choose."""
        steps = [statewise.prepare.from_text(text) for text in self.prepare]
        symbols = isinstance(steps[-1], statewise.prepare.Quantise) if steps else bool(data.levels)
        return statewise.HMM(  # type: ignore[no-any-return]
            states,
            self._emission(symbols and (bool(steps) or data.values.shape[1] == 1), lags, covariance),
            topology=self.topology,
            durations=self.durations,
            stays=self.stays,
            prepare=steps or None,
            random_state=self.seed,
            n_jobs=checked_threads(self.threads),
            **({} if self.max_iter is None else {"max_iter": self.max_iter}),
        )

    def _emission(self, symbols: bool, lags: int | None, covariance: str | None) -> Any:
        family = self.emission or ("categorical" if symbols else "gaussian" if self.components is None else "mixture")
        name, takes = _FAMILIES[family]
        if lags == 0:
            name, lags = "Gaussian" if family == "gaussian" else name, None
        options = {"lags": lags, "covariance": covariance, "components": self.components}
        given = {option: value for option, value in options.items() if value is not None}
        if unusable := [option for option in given if option not in takes]:
            raise InputError(f"--{unusable[0]} does not apply to {family} states")
        return getattr(statewise, name)(**given)


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Modelling:
    """A model to fit.

    Args:
        states: How many states, or their names. By default those of the labels, else chosen from the data.
        lags: How many earlier rows a row depends on; 0 for none. By default chosen from the data.
        covariance: The shape of each state's noise; by default full.
    """

    states: Annotated[Names, Parameter(metavar="N|NAMES")] = ()
    lags: int | None = None
    covariance: Covariance | None = None
    design: Design = Design()

    def fit(self, data: Sequences, labels: str | None) -> HMM:
        """The fitted model, with a progress bar meanwhile."""
        with progress_bar("starting") as progress:
            model = self.design.build(data, self._states(), self.lags, self.covariance)
            return model.fit(data, labels, progress=progress)

    def _states(self) -> Any:
        states = [as_typed(name) for name in items(self.states)]
        if len(states) == 1 and not isinstance(states[0], int):
            raise InputError(f"--states takes a whole number, or names with commas between them, not {states[0]!r}")
        return states[0] if len(states) == 1 else states or None


def as_typed(name: str) -> int | str:
    """A state's name from the command line: a number if it spells one, as it would be in a column of labels."""
    return int(name) if name.removeprefix("-").isdecimal() else name


def checked_threads(threads: int | None) -> int | None:
    """The library's `n_jobs`."""
    if threads is not None and threads < 1:
        raise InputError(f"--threads must be 1 or more, not {threads}")
    return threads
