"""What is asked of a distribution of rows left, and the columns that answer it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statewise.errors import InputError
from statewise.health.following import Answers
from statewise.health.given import checked_chance
from statewise.health.life.histories import Step, in_own_time
from statewise.health.life.model import LifeModel
from statewise.health.life.tracking import LifePrediction, LifeTracker
from statewise.storage import Stored
from statewise.validation import numbers, whole_number


@dataclass
class LifeQuestions(Stored, tag="LifeQuestions"):
    """The options of `Prognoser.assess`, checked."""

    level: float = 0.9
    quantiles: Any = ()
    within: Any = ()
    costs: Any = None
    lead_time: Any = 0

    def __post_init__(self) -> None:
        self.quantiles, self.within = (
            numbers(name, vars(self)[name]).ravel().tolist() for name in ("quantiles", "within")
        )
        self.level = checked_chance("level", self.level)
        if not all(0 < level < 1 for level in self.quantiles):
            raise InputError(f"quantiles must lie between 0 and 1, not {self.quantiles}")
        if not all(rows >= 0 and rows.is_integer() for rows in self.within):
            raise InputError(f"within must be whole numbers of rows from 0 up, not {self.within}")
        self.lead_time = whole_number("the lead time", self.lead_time, 0)
        if self.costs is None:
            if self.lead_time:
                raise InputError("a lead time is for service advice, which needs the costs as well")
            return
        costs = numbers("costs", self.costs)
        if costs.shape != (2,) or not 0 < costs[0] < costs[1]:
            raise InputError(
                f"the costs must be those of a service, above 0, and of a failure, which is dearer; not {self.costs!r}"
            )
        self.costs = costs.tolist()

    def tracker(self, model: LifeModel) -> LifeTracker:
        """What follows units for these questions."""
        threshold = 0 if self.costs is None else model.replays.threshold(self.costs[0], self.costs[1], self.lead_time)
        return LifeTracker(model, threshold)

    def answer(self, prediction: LifePrediction, horizon: float, step: Step) -> Answers:
        """The columns for these rows."""
        levels = {"low": (1 - self.level) / 2, "high": (1 + self.level) / 2}
        levels |= {f"quantile_{level}": level for level in self.quantiles}
        lengths = {"remaining": prediction.forecast.mean}
        lengths |= {name: np.minimum(prediction.forecast.quantile(level), horizon) for name, level in levels.items()}
        columns = {"age": prediction.age.astype(np.int64)} | lengths
        columns |= {f"fails_within_{rows:.0f}": prediction.forecast.chance_within(rows) for rows in self.within}
        if self.costs is not None:
            lengths["service_in"] = prediction.wait.astype(np.int64) + self.lead_time
            columns |= {"book_now": prediction.wait == 0, "service_in": lengths["service_in"]}
        columns |= {flag: getattr(prediction, flag) for flag in ("unfamiliar", "missing_sensors", "late_start")}
        return columns | in_own_time(lengths, step)


def joined(blocks: list[Answers]) -> Answers:
    """Consecutive blocks of rows as one."""
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
