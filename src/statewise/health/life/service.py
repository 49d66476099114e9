"""When to book a service: the threshold that was cheapest on lives left out, by the renewal-reward theorem."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from statewise.health.life.predictors import OFFSET
from statewise.health.life.sensors import RECENT, SPANS, TINY, check_fields
from statewise.health.life.spread import Forecast
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

_CANDIDATES = np.linspace(0, 1, 201) ** 2  # quantiles of the forecasts that are tried as thresholds


def urgency(forecast: Forecast, age: np.ndarray, life: float) -> np.ndarray:
    """The lower decile of rows left; but the median until the averages have settled, so that no jitter books a new unit."""
    return np.where(age > SPANS[RECENT] * life, forecast.deciles[:, 0], forecast.deciles[:, 1])


@dataclass(eq=False)
class Replays(Stored, tag="LifeReplays"):
    """The `urgency` that was forecast along lives, by predictors that had not seen them."""

    lives: np.ndarray  # (units,)
    ages: np.ndarray  # (units, moments)
    urgencies: np.ndarray  # (units, moments)

    def threshold(self, planned: float, unplanned: float, lead_time: int) -> float:
        """Book once the urgency falls to this: it gives the least cost for each row run."""
        lowest, offset = np.minimum.accumulate(self.urgencies, axis=1), OFFSET * np.median(self.lives)
        thresholds = np.quantile(lowest, _CANDIDATES)
        paths = list(zip(self.lives, self.ages, lowest, strict=True))
        run = [np.minimum(np.interp(-thresholds, -low, age, right=life) + lead_time, life) for life, age, low in paths]
        # A unit fails if the threshold is under its lowest forecast in time for a service. Student's t allows for the
        # next unit being worse than any of the few that were seen.
        needed = np.log([np.interp(life - lead_time - 1, age, low) + offset for life, age, low in paths])
        spread, tried = needed.std(ddof=1) * np.sqrt(1 + 1 / len(needed)) + TINY, np.log(thresholds + offset)
        risk = special.stdtr(len(needed) - 1, (needed.mean() - tried) / spread)
        risk = np.maximum(risk, np.mean(needed[:, None] > tried, axis=0))
        return float(thresholds[np.argmin((planned + (unplanned - planned) * risk) / np.mean(run, axis=0))])

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        check_fields(self, shapes, lives="units", ages="units moments", urgencies="units moments")
        require_positive(
            "its lives", np.r_[self.lives, self.ages.ravel(), self.urgencies.ravel() + 1, len(self.lives) - 1]
        )
