"""What online EM keeps of the rows that it has seen, and how that is first made."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from statewise.data import Sequences, as_sequences
from statewise.engine import Expectation, Statistics
from statewise.errors import InputError
from statewise.hmm.fitting import training_for
from statewise.knowledge import Rules
from statewise.learn.batch import Batch, Parameters
from statewise.learn.problem import pose

_SIMULATED_ROWS = 400_000  # their noise is under a hundredth of a deviation for a state with 3% of the rows
_FEWEST_SEQUENCES, _MOST_SEQUENCES = 4, 1_000
_CHAIN, _EMISSION = "chain.", "emission."


@dataclass(eq=False)
class Sums:
    """Additive statistics, each a dictionary as `flattened` makes. A model keeps these fields as `online_`."""

    anchor: Statistics  # as in `Rules`
    survey: Statistics = field(default_factory=dict)
    rows: int = 0
    weight: float = 0.0  # the rows that are not forgotten
    settled: Statistics = field(default_factory=dict)
    faded: Statistics = field(default_factory=dict)  # what forgetting has taken from `settled`
    provisional: Statistics = field(default_factory=dict)  # of the `ending`, which later rows may revise
    ending: dict[str, Any] | None = None  # what is needed to continue the last sequence
    early: dict[str, Any] | None = None  # all rows so far, while they are few


def flattened(expected: Expectation) -> Statistics:
    """An E-step's counts and statistics in one dictionary."""
    parts = (_CHAIN, expected.counts), (_EMISSION, expected.statistics)
    return {prefix + name: value for prefix, part in parts for name, value in part.items()}


def as_expectation(sums: Statistics) -> Expectation:
    """The inverse of `flattened`."""
    counts, statistics = (
        {name.removeprefix(prefix): value for name, value in sums.items() if name.startswith(prefix)}
        for prefix in (_CHAIN, _EMISSION)
    )
    return Expectation(np.zeros(0), counts, statistics)


def rules_on(model: Any, data: Sequences) -> Rules:
    """The rules that a fit to these prepared rows would have, for a model that has its parameters."""
    draft = copy.copy(model)
    draft.prepare, draft.emission, draft.states = None, model.emission_, model.states_
    return pose(training_for(draft, data, None, None).request, data, None).rules


def sums_of_fit(model: Any, parameters: Parameters) -> Sums:
    """Stand-ins for the statistics of a fit's training data: those of a long simulation, scaled to as many rows."""
    rows, sequences = model.facts_["rows"], model.facts_["sequences"]
    length = min(max(round(rows / sequences), parameters.emission.history + 2), _SIMULATED_ROWS // _FEWEST_SEQUENCES)
    (chain, emission), rng = parameters, np.random.default_rng(0)
    count = min(_SIMULATED_ROWS // length, _MOST_SEQUENCES)
    try:
        data = as_sequences([emission.sample_given(chain.sample(length, rng), rng, None) for _ in range(count)])
        data.columns = (model.steps_[-1].columns_out_ if model.steps_ else model.columns_) or None
        rules = rules_on(model, data)
        expected = Batch(data, parameters, None, model.n_jobs).expect(parameters, rules)
    except (InputError, NotImplementedError) as error:
        raise InputError(
            f"partial_fit cannot carry on from this fit, since the model cannot be simulated ({error}); "
            "give the first rows to partial_fit instead of fit"
        ) from None
    share = rows / data.n_rows
    settled = {name: share * value for name, value in flattened(expected).items()}
    settled[_CHAIN + "start"] = sequences * chain.graph().start
    return Sums(rules.anchor, {name: share * value for name, value in rules.survey.items()}, rows, float(rows), settled)
