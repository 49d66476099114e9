"""The model that a command fits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

import statewise
from statewise.cli.messages import note, progress_bar
from statewise.cli.options.lists import Names, as_flag, items
from statewise.cli.parts import Part
from statewise.errors import InputError

if TYPE_CHECKING:
    from statewise.cli.options.reading import Reading
    from statewise.data import Sequences
    from statewise.hmm import HMM
    from statewise.out_of_core import Scan
    from statewise.segment import Segmenter

MODEL = Group("Model", sort_key=1)
Threads = Annotated[int | None, Parameter(help="How many threads to use; by default one per core.")]
Family = Literal[
    "gaussian", "student", "mixture", "categorical", "poisson", "negative-binomial", "multinomial", "bernoulli",
    "gamma", "beta", "von-mises", "mixed",
]  # fmt: skip
Covariance = Literal["full", "diag", "tied", "spherical"]

# Each family's class, and the options that are arguments of it.
_FAMILIES = {
    "gaussian": ("Autoregressive", ("lags", "covariance", "mean_adjusted")),
    "student": ("StudentT", ("lags", "covariance")),
    "mixture": ("GaussianMixture", ("components", "covariance")),
    "categorical": ("Categorical", ()),
    "poisson": ("Poisson", ()),
    "negative-binomial": ("NegativeBinomial", ()),
    "multinomial": ("Multinomial", ()),
    "bernoulli": ("Bernoulli", ()),
    "gamma": ("Gamma", ()),
    "beta": ("Beta", ()),
    "von-mises": ("VonMises", ()),
    "mixed": ("Mixed", ()),
}
_REGRESSIONS = {"gaussian": ("lags", "covariance"), "bernoulli": (), "poisson": (), "categorical": ()}
_SAMPLING = ("draws", "chains", "max_states")
_OF_CHAIN = ("inputs", "start_inputs", "continuous", "exact")
_FOR_REGIMES = {"design", "method", "states", "stays", "prepare", "seed", "threads"}
_NOT_FOR = {
    "em": _SAMPLING,
    "gibbs": ("max_states", *_OF_CHAIN),
    "hdp": ("states", "labels", "topology", "durations", "stays", "starts", "max_iter", *_OF_CHAIN),
}


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Design:
    """The settings of a model that `select` does not vary.

    Args:
        emission: What a state emits; by default gaussian, or categorical for words. mixed picks a family per column.
        predictors: Columns that each state regresses the others on: gaussian, bernoulli, poisson or categorical.
        mean_adjusted: With --lags, Hamilton's autoregression: each row is measured from its own state's mean.
        components: The number of Gaussians in each state of a mixture.
        topology: With left-right, states follow in order and never return.
        durations: Learn the dwell times, in this family of distributions.
        stays: A hint of the typical dwell time, in rows or as a length of time such as 10min.
        prepare: A step before the fit, such as median:5, difference, scale, pca:3 or angles:COLUMN. Repeat for more.
        starts: How many starting points the search tries.
        max_iter: The most Baum-Welch (EM) iterations in the final run.
        seed: Seeds the search.
    """

    emission: Family | None = None
    predictors: Annotated[Names, Parameter(metavar="COLUMNS")] = ()
    mean_adjusted: bool = False
    components: int | None = None
    topology: Literal["ergodic", "left-right"] = "ergodic"
    durations: Literal["negative-binomial", "poisson"] | None = None
    stays: Annotated[str | None, Parameter(metavar="ROWS|TIME")] = None
    prepare: Annotated[Names, Parameter(metavar="STEP")] = ()
    starts: int | None = None
    max_iter: int | None = None
    seed: int = 0
    threads: Threads = None

    def arguments(self, data: Sequences, lags: int | None = None, covariance: str | None = None) -> dict[str, Any]:
        """The keywords of `HMM`, except `states`. What is None is left for the library to choose."""
        steps = [statewise.prepare.from_text(text) for text in self.prepare]
        symbols = (
            isinstance(steps[-1], statewise.prepare.Quantise) if steps else len(data.levels) == data.values.shape[1]
        )
        return {
            "emission": self._emission(symbols, lags, covariance),
            "topology": self.topology,
            "durations": self.durations,
            "stays": self.stays_in_rows(data),
            "prepare": steps or None,
            "n_init": "auto" if self.starts is None else self.starts,
            "random_state": self.seed,
            "n_jobs": checked_threads(self.threads),
        } | ({} if self.max_iter is None else {"max_iter": self.max_iter})

    def adapt(self, reading: Reading) -> Reading:
        """The way to read, with the predictors among any columns that were named."""
        if not (columns := items(reading.columns)):
            return reading
        from statewise.names import folded

        absent = [name for name in items(self.predictors) if folded(name) not in map(folded, columns)]
        return replace(reading, columns=(*reading.columns, *as_flag(absent))) if absent else reading

    def stays_in_rows(self, data: Sequences) -> float | None:
        """--stays as a number."""
        from statewise.io.spans import rows_in

        try:
            return None if self.stays is None else float(self.stays)
        except ValueError:
            return rows_in("--stays", str(self.stays), data.time_step)

    def _emission(self, symbols: bool, lags: int | None, covariance: str | None) -> statewise.Emission:
        family = self.emission or ("categorical" if symbols else "gaussian" if self.components is None else "mixture")
        name, takes = _FAMILIES[family]
        regression: dict[str, object] = {}
        if self.predictors:
            if family not in _REGRESSIONS:
                raise InputError(f"--predictors does not apply to {family} states")
            name, takes = "Regression", _REGRESSIONS[family]
            lags, regression = lags or None, {"inputs": items(self.predictors), "family": family}
        elif lags == 0 and not self.mean_adjusted:
            name, lags = "Gaussian" if family == "gaussian" else name, None
        options = {"lags": lags, "covariance": covariance, "components": self.components}
        options["mean_adjusted"] = self.mean_adjusted or None
        given = {option: value for option, value in options.items() if value is not None}
        if unusable := [option for option in given if option not in takes]:
            raise InputError(f"--{unusable[0].replace('_', '-')} does not apply to {family} states")
        return getattr(statewise, name)(**given, **regression)


DESIGN = Design()


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Modelling:
    """A model to fit.

    Args:
        states: How many states, or their names. By default those of the labels, else chosen from the data.
        lags: How many earlier rows a row depends on; 0 for none. By default chosen from the data.
        covariance: The shape of each state's noise; by default full.
        inputs: Columns that the transitions depend on.
        start_inputs: Columns whose first row sets the start.
        continuous: Use a chain in continuous time, for rows at uneven times.
        exact: With --continuous, states whose entry is timed exactly, such as a failure.
        method: gibbs adds intervals by sampling the posterior; hdp, a sticky HDP, infers the number of states.
        draws: The sweeps that each chain keeps, with gibbs or hdp.
        chains: How many chains, with gibbs or hdp.
        max_states: The most states that hdp may use.
    """

    states: Annotated[Names, Parameter(metavar="N|NAMES")] = ()
    lags: int | None = None
    covariance: Covariance | None = None
    inputs: Annotated[Names, Parameter(metavar="COLUMNS")] = ()
    start_inputs: Annotated[Names, Parameter(metavar="COLUMNS")] = ()
    continuous: bool = False
    exact: Annotated[Names, Parameter(metavar="STATES")] = ()
    design: Design = DESIGN
    method: Literal["em", "gibbs", "hdp"] = "em"
    draws: int | None = None
    chains: int | None = None
    max_states: int | None = None

    def fit(
        self, data: Sequences, labels: str | None, scan: Scan | None = None, checkpoint: str | None = None
    ) -> tuple[HMM, list[Part]]:
        """The fitted model, and what else the method found. With a `scan`, `data` is only its first rows."""
        if self.method != "em" and (scan is not None or checkpoint is not None):
            raise InputError(f"--method {self.method} needs the data in memory, and takes no --checkpoint")
        given = self._given()
        if unusable := [name for name in _NOT_FOR[self.method] if name in given or (name == "labels" and labels)]:
            raise InputError(f"--{unusable[0].replace('_', '-')} does not apply to --method {self.method}")
        sampling = {name: getattr(self, name) for name in _SAMPLING if name in given}
        with progress_bar("starting") as progress:
            arguments = self.design.arguments(data, self.lags, self.covariance) | self._chain_arguments()
            model = statewise.HMM(self._states(), **arguments)
            if self.method == "em":
                model.stays = "auto" if model.stays is None and self.lags else model.stays
                return model.fit(data if scan is None else scan, labels, progress=progress, checkpoint=checkpoint), []
            if self.method == "gibbs":
                return _by_gibbs(model, data, labels, progress=progress, **sampling)
            shared = {name: getattr(model, name) for name in ("prepare", "random_state", "n_jobs")}
            fitted = statewise.StickyHDP(model.emission, **shared, **sampling).fit(data, progress=progress)
        if fitted.n_states_ == fitted.max_states:
            note("Warning: every state that was allowed is in use, so there may be more. Raise --max-states.")
        return fitted.model_, [Part("state_counts", fitted.counts_, "How many states")]

    def adapt(self, reading: Reading) -> Reading:
        """The way to read for this model. Continuous time is exact for any gap, so none is filled or ends a sequence."""
        keeps_gaps = self.continuous and reading.max_gap is None
        return self.design.adapt(replace(reading, no_gaps=True) if keeps_gaps else reading)

    @property
    def is_row_by_row(self) -> bool:
        """Whether an option was given that only an HMM has."""
        return self.method != "em" or not self._given() <= _FOR_REGIMES

    def segmenter(self, data: Sequences, labels: str | None) -> Segmenter:
        """The fitted segmenter."""
        design, steps = self.design, [statewise.prepare.from_text(text) for text in self.design.prepare] or None
        stays, threads = design.stays_in_rows(data), checked_threads(design.threads)
        model = statewise.Segmenter(
            self._states(), stays=stays, prepare=steps, random_state=design.seed, n_jobs=threads
        )
        return model.fit(data, labels)

    def row_model(self, segmenter: Segmenter, data: Sequences) -> HMM:
        """A plain HMM of a segmenter's states, for the commands that need the rows' own distribution."""
        arguments = replace(self.design, stays=None).arguments(data, lags=0)
        if data.levels and data.n_columns > len(data.levels):
            arguments["emission"] = statewise.Mixed()
        return statewise.HMM(segmenter.states_, **arguments).fit(data, segmenter.predict(data))

    def _given(self) -> set[str]:
        options = (vars(self) | vars(self.design)).items()
        return {name for name, value in options if value not in (None, (), "ergodic") and value is not False}

    def _chain_arguments(self) -> dict[str, Any]:
        inputs, start_inputs, states = items(self.inputs) or None, items(self.start_inputs) or None, self._states()
        if not self.continuous:
            if self.exact:
                raise InputError("--exact needs --continuous")
            return {"inputs": inputs, "start_inputs": start_inputs}
        names = list(range(states)) if isinstance(states, int) else states or []
        if not set(exact := [as_typed(name) for name in items(self.exact)]) <= set(names):
            raise InputError(f"--exact must name states of --states, which are {names}")
        chain = statewise.Continuous(inputs=inputs, exact=[names.index(name) for name in exact] or None)
        return {"chain": chain, "start_inputs": start_inputs}

    def _states(self) -> Any:
        states = [as_typed(name) for name in items(self.states)]
        if len(states) == 1 and not isinstance(states[0], int):
            raise InputError(f"--states takes a whole number, or names with commas between them, not {states[0]!r}")
        return states[0] if len(states) == 1 else states or None


def _by_gibbs(model: HMM, data: Sequences, labels: str | None, **schedule: Any) -> tuple[HMM, list[Part]]:
    """The posterior mean, and an interval for each value."""
    posterior = statewise.sample_posterior(model, data, labels, random_state=model.random_state, **schedule)
    if not posterior.converged:
        note("Warning: the chains have not mixed, so doubt the intervals. Raise --draws, or try fewer states.")
    if (table := posterior.summary()).width:
        import polars as pl

        table = table.with_columns(pl.col("index").cast(pl.List(pl.String)).list.join(" "))
    return posterior.model, [Part("posterior", table, "Posterior, with 90% intervals")]


def as_typed(name: str) -> int | str:
    """A state's name from the command line: a number if it spells one, as it would be in a column of labels."""
    return int(name) if name.removeprefix("-").isdecimal() else name


def checked_threads(threads: int | None) -> int | None:
    """The library's `n_jobs`."""
    if threads is not None and threads < 1:
        raise InputError(f"--threads must be 1 or more, not {threads}")
    return threads
