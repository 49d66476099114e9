"""What online EM keeps of the rows that it has seen, and how that is first made."""

import copy
from dataclasses import dataclass, field
from typing import Any

from statewise.data import Sequences
from statewise.engine import Statistics
from statewise.learn.problem import build_problem
from statewise.priors import Rules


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


def rules_on(model: Any, data: Sequences) -> Rules:
    """The rules that a fit to these prepared rows would have, for a model that has its parameters."""
    draft = copy.copy(model)
    draft.prepare, draft.emission, draft.states = None, model.emission_, model.states_
    return build_problem(draft.spec().training(data).request, data, None).rules
