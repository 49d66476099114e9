"""When to book a service: a rule from the costs, unless replaying held-out lives shows a cheaper one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from statewise.health.life.correction import GAIN_NEEDED
from statewise.health.life.quantiles import MIDDLE, SCORES, quantile
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

KEPT = slice(0, MIDDLE + 1, 5)  # the quantiles that a replay needs
_MARGIN = 0.025  # of the typical life: the rule rests on a tail too thin to calibrate, and this is cheap cover
_AGES = np.linspace(0, 1, 51)  # fixed ages are tried at these quantiles of the lives, and shares of the shortest


class ServiceRule(NamedTuple):
    """Book when failing within `window` rows has the chance `level`, or at `age`, whichever comes first."""

    level: float
    window: float
    age: float = np.inf

    def rows_to_wait(self, quantiles: np.ndarray, age: np.ndarray, scores: np.ndarray = SCORES) -> np.ndarray:
        """Whole rows until the rule is expected to call for a booking; 0 if it does now."""
        wait = np.minimum(quantile(quantiles, self.level, scores) - self.window, self.age - age)
        return np.asarray(np.ceil(np.maximum(wait, 0)))


@dataclass(eq=False)
class HeldOutLives(Stored, tag="HeldOutLives"):
    """What was predicted along lives that ended in failure, by chains that had not seen them."""

    lives: np.ndarray  # (units,)
    ages: np.ndarray  # (units, moments)
    quantiles: np.ndarray  # (units, moments, kept levels)

    def replay(self, rule: ServiceRule, lead_time: int) -> tuple[np.ndarray, np.ndarray]:
        """Whether each unit fails before its service, and the rows that it runs."""
        due = rule._replace(age=np.inf).rows_to_wait(self.quantiles, self.ages, SCORES[KEPT]) == 0
        serviced = np.minimum(np.where(due, self.ages, np.inf).min(axis=1), max(rule.age, 1)) + lead_time
        return serviced >= self.lives, np.minimum(serviced, self.lives)

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        self.lives = shapes.check("lives", self.lives, "units")
        self.ages = shapes.check("ages", self.ages, "units", "moments")
        self.quantiles = shapes.check("quantiles", self.quantiles, "units", "moments", "levels")
        require_positive("lives and ages", np.append(self.lives, self.ages))


def service_rule(
    held_out: HeldOutLives | None, typical_life: float, planned: float, unplanned: float, lead_time: int
) -> ServiceRule:
    """By default, book once waiting a row risks more than that row of life is worth."""
    window = lead_time + 1 + _MARGIN * typical_life
    usual = ServiceRule(planned * window / typical_life / (unplanned - planned), window + 0.5)
    usual = usual._replace(level=min(usual.level, 0.5))  # a failure that is more likely than not is always acted on
    if held_out is None:
        return usual
    by_risk = [usual, *(usual._replace(level=level) for level in special.ndtr(SCORES[KEPT]))]
    ages = np.append(np.quantile(held_out.lives, _AGES, method="lower") - 1, np.floor(held_out.lives.min() * _AGES))
    by_age = [ServiceRule(0.5, -1, age - lead_time) for age in ages]  # no quantile reaches such a window
    plain, tuned, fixed = (
        _trial(rules, held_out, planned, unplanned, lead_time) for rules in ([usual], by_risk, by_age)
    )
    gains = plain.rate * (tuned.rows - plain.rows) - (tuned.costs - plain.costs)
    best = tuned if gains.mean() > GAIN_NEEDED * stats.sem(gains) else plain
    return best.rule if best.rate < fixed.rate else fixed.rule


class _Trial(NamedTuple):
    """The cheapest of some rules, and each unit's cost and rows run under the rule that the other units would choose."""

    rule: ServiceRule
    costs: np.ndarray
    rows: np.ndarray

    @property
    def rate(self) -> float:
        return float(self.costs.sum() / self.rows.sum())


def _trial(
    rules: list[ServiceRule], held_out: HeldOutLives, planned: float, unplanned: float, lead_time: int
) -> _Trial:
    fails, rows = map(np.array, zip(*(held_out.replay(rule, lead_time) for rule in rules), strict=True))
    costs = np.where(fails, unplanned, planned)  # (rules, units)
    all_costs, all_rows = costs.sum(axis=1, keepdims=True), rows.sum(axis=1, keepdims=True)
    chosen = ((all_costs - costs) / (all_rows - rows)).argmin(axis=0), np.arange(costs.shape[1])
    return _Trial(rules[(all_costs / all_rows).argmin()], costs[chosen], rows[chosen])
