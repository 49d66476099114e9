"""The settings of a fit, and the problem that they make together with training data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from statewise.chain import ChainArguments, build_chain
from statewise.data import Sequences
from statewise.data.fingerprint import Fingerprint
from statewise.emissions import Emission
from statewise.engine import Labels, Statistics
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Source, Stopping
from statewise.learn.checkpoints import CheckpointWriter
from statewise.learn.constraints import is_named, parsed, projected
from statewise.limits import check_memory
from statewise.priors import Bounds, Prior, Rules

if TYPE_CHECKING:
    from statewise.prepare import Step

HEAD_ROWS = 4096  # the first rows, which an emission takes its centre from

Progress = Callable[[str, int, int], None]  # a stage's name, the steps done, and the most steps that it may take


@dataclass(frozen=True)
class FitConfig:
    """The settings of a fit, from the model's arguments."""

    states: list[Any]
    named: bool  # whether the user named the states, which then keep their order
    chain: ChainArguments
    emission: Emission  # checked
    prior: Prior
    frozen: frozenset[str]
    stopping: Stopping
    bounds: Bounds | None = None
    stays: ArrayLike | Mapping[Any, float] | None = None
    init: str | Sequence[str] = "auto"
    n_init: int | str = "auto"
    n_jobs: int | None = None
    skip: int = 0  # leading rows of each sequence to leave unscored, so that models with other lags compare
    progress: Progress | None = field(default=None, repr=False)
    shared: frozenset[str] = frozenset()

    @property
    def is_complete(self) -> bool:
        """Whether every parameter is given."""
        return self.chain.is_complete and self.emission.is_complete


@dataclass(frozen=True)
class Problem:
    """A fit that is ready to run. `neutral` has the given values, and elsewhere values that treat all states alike."""

    config: FitConfig
    batch: Batch
    rules: Rules
    neutral: Parameters
    source: Source | None = None  # all the data, if `batch` is only a sample of it
    checkpoint_writer: CheckpointWriter | None = None  # saves the final run's progress

    @property
    def seeding_rules(self) -> Rules:
        """The rules for fitting a starting point: given values stay, and the weak prior keeps every probability above 0.

        An emission's parameter that is frozen but not given is fitted here, or all states would stay alike.
        """
        rules, emission = self.rules, self.config.emission
        frozen = rules.frozen - set(emission.parameters) | self.config.chain.given | set(emission.given())
        return rules.once("seeding", lambda: replace(rules, frozen=frozen, prior=replace(rules.prior, weak=True)))

    def seeded(self, path: np.ndarray, rng: np.random.Generator, batch: Batch | None = None) -> Parameters:
        """Parameters fitted to a guess at each row's emission state (-1 for none). Given values stay as they are."""
        batch, rules = batch or self.batch, self.seeding_rules
        emission = self.neutral.emission.seeded(batch.encoded, batch.data.offsets, path, rules, rng)
        chain = self.neutral.chain.seeded(path, batch.data.offsets, rules)
        return Parameters(projected(chain, self.neutral.chain, rules), projected(emission, emission, rules))


class Reading(TypedDict, total=False):
    """The fitted attributes that say how a model reads and prepares data."""

    columns_: tuple[str, ...] | None
    n_features_in_: int
    steps_: list["Step"]
    fingerprint_: Fingerprint


@dataclass(frozen=True)
class Training:
    """Prepared training data and the settings of a fit. If `config.states` is empty, the states are to be chosen."""

    config: FitConfig
    data: Sequences
    labels: Labels | None
    source: Reading
    problem_builder: Callable[[FitConfig], Problem] | None = (
        None  # builds the problem on all the data, if `data` is a sample
    )
    marks: Callable[[], list[bytes | np.ndarray]] = list  # what identifies the rest of that data, for a checkpoint
    checkpoint_writer: CheckpointWriter | None = None

    def build_full_problem(self, config: FitConfig) -> Problem:
        """The problem on all the data."""
        problem = (
            build_problem(config, self.data, self.labels)
            if self.problem_builder is None
            else self.problem_builder(config)
        )
        return replace(problem, checkpoint_writer=self.checkpoint_writer)


def build_problem(
    config: FitConfig,
    data: Sequences,
    labels: Labels | None,
    survey: Callable[[Parameters, Rules], tuple[int, Statistics]] | None = None,
) -> Problem:
    """Set up a fit. If `data` is only the first part of the training data, `survey` gives the rows and sums of all."""
    chain = build_chain(config.chain, len(config.states), data)
    states, shown = len(chain.owners), chain.split(data)[0]
    emission = config.emission.adapted(shown)
    require_agreement(Parameters(chain, emission))
    _check_constraints(config, Parameters(chain, emission))
    if data.lengths.max() <= emission.history:
        raise InputError(f"no sequence is longer than the {emission.history} lags, so there is nothing to fit")
    check_memory(8 * 40 * states**2, f"fitting {states:,} states")
    batch = Batch(data, Parameters(chain, emission), labels, config.n_jobs, skip=config.skip)

    rules = Rules(config.states, config.prior, config.frozen, config.bounds, config.stays, data.n_rows, shown.columns)
    rules.shared, rules.anchor = config.shared, anchor_of(emission, shown)
    if survey is None:
        rules.survey = emission.survey(batch.encoded, rules, config.n_jobs)
    else:
        rules.rows, rules.survey = survey(Parameters(chain, emission), rules)
    if not emission.is_complete:
        emission = emission.initial(shown, states, rules).replace(**emission.given())
    return Problem(
        config, batch, rules, Parameters(projected(chain, chain, rules), projected(emission, emission, rules))
    )


def anchor_of(emission: Emission, shown: Sequences) -> Statistics:
    """The emission's notes on the first rows of the columns that it sees."""
    return emission.anchor(Sequences.stacked(shown.cells[:HEAD_ROWS], columns=shown.columns, levels=shown.levels))


def require_agreement(parameters: Parameters) -> None:
    """Refuse an emission with another number of states than the chain needs."""
    needed, found = len(parameters.chain.owners), parameters.emission.n_states
    if found not in (None, needed):
        names = " and ".join(parameters.emission.given())
        raise InputError(
            f"the emission's {names} are for {found} states, but states, start and transitions need {needed}"
        )


def _check_constraints(config: FitConfig, parameters: Parameters) -> None:
    """Refuse names in `frozen` and `shared` that the model does not have."""
    chain, emission = parameters
    learned = (*chain.learned, *emission.parameters)
    for entry in sorted(config.frozen):
        name, index = parsed(entry)
        if name not in learned and (index or name not in vars(emission)):
            raise InputError(f"frozen names {name!r}, but the model's parameters are {', '.join(learned)}")
        if index and name not in chain.learned and not any(is_named(name, key) for key in emission.given()):
            raise InputError(f"frozen holds {entry} at its given value, so give the emission its {name}")
    for name, _ in map(parsed, sorted(config.shared)):
        if name not in emission.parameters:
            raise InputError(
                f"shared names {name!r}, but the emission's parameters are {', '.join(emission.parameters)}"
            )
