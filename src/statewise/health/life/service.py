"""When to book a service: a rule from the costs, unless replaying held-out lives shows a cheaper one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from statewise.health.life.correction import GAIN_NEEDED
from statewise.health.life.quantiles import MIDDLE, SCORES, quantile
from statewise.knowledge.given import Shapes, require_positive
from statewise.storage import Stored

KEPT = slice(0, MIDDLE + 1, 5)  # the quantiles that a replay needs
_MARGIN = 0.025  # of the typical life: the rule rests on a tail too thin to calibrate, and this is cheap cover
_AGES = np.linspace(0, 1, 51)  # quantiles of the lives, just before which a service at a fixed age is tried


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
class HeldOutLives(Stored):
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
    rules = [usual, *(usual._replace(level=level) for level in special.ndtr(SCORES[KEPT]))]
    # With a window that nothing can reach, age alone decides.
    rules += [ServiceRule(0.5, -1, age - lead_time - 1) for age in np.quantile(held_out.lives, _AGES, method="lower")]
    rules += [ServiceRule(0.5, -1, age - lead_time) for age in np.floor(held_out.lives.min() * _AGES[25:-1])]
    fails, rows = map(np.array, zip(*(held_out.replay(rule, lead_time) for rule in rules), strict=True))
    costs = np.where(fails, unplanned, planned)  # (rules, units)
    # Each unit is judged under the rule that the others would choose, so that choosing among many is not a gain.
    choice = ((costs.sum(axis=1, keepdims=True) - costs) / (rows.sum(axis=1, keepdims=True) - rows)).argmin(axis=0)
    rates, units = costs.sum(axis=1) / rows.sum(axis=1), np.arange(len(choice))
    gains = rates[0] * (rows[choice, units] - rows[0]) - (costs[choice, units] - costs[0])
    return rules[rates.argmin()] if gains.mean() > GAIN_NEEDED * stats.sem(gains) else usual
