"""A monitor of format 1 kept no healthy rows. Its means, forecaster and limits become a baseline and control charts.

Its level limits no longer grow with time. It has no regimes, rhythm or context until it is fitted again.
"""

from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from statewise.storage import Record, migration, retire

if TYPE_CHECKING:
    from statewise.health.monitor.checks import Checks

_WINDOW = 20.0  # rows; an EWMA of this span has the same variance as their mean
_WIDEST_LEVEL, _CONSTANT_LEVEL = 12.0, 1.6  # deviations: limits for a slow sensor, and for one that never varied
_UNSOFTENED = 1.5  # the likelihood's limit was for softly clipped surprises, which vary less

retire("Checks", "ReadingChecks", "BehaviourChecks", "Forecaster")


def _checks(record: Record) -> "Checks":
    parts = record.arguments
    old, forecaster, behaviour = (
        SimpleNamespace(**parts[name].arguments) for name in ("readings", "forecaster", "behaviour")
    )
    width, units = len(old.centre), np.where(old.scale > 0, old.scale, 1)

    def each_sensor(values: np.ndarray, unmodelled: float) -> np.ndarray:
        out = np.full(width, unmodelled)
        out[old.modelled] = values
        return out

    def error_charts(values: np.ndarray, unmodelled: float) -> np.ndarray:
        return np.concatenate([each_sensor(part, unmodelled) for part in np.split(values, 3)])

    centre = behaviour.surprise_centre[0] + behaviour.surprise_scale[0] * behaviour.evidence_centre[0]
    if parts["model"] is None:
        centre += np.linalg.slogdet(forecaster.precision)[1] / 2
    limits = behaviour.window_scale * np.repeat(behaviour.limits, [1, *[old.modelled.sum()] * 3])
    levels = np.where(np.tile(old.scale, 2) > 0, np.minimum(old.level_limits[1], _WIDEST_LEVEL), _CONSTANT_LEVEL)
    autoregression = vars(forecaster) | {"loose_precision": forecaster.precision}
    built = {
        "baseline": {
            "context": np.zeros(width, bool),
            "knots": np.empty((0, 4)),
            "slopes": np.empty((0, width)),
            "means": old.centre[None, None],
            "scales": old.scale[None, None],
            "switching": 0.0,
            "period": 1.0,
            "next_phase": 0,
        },
        "forecaster": {
            "modelled": old.modelled,
            "wanders": old.wanders,
            "step_scales": np.where(old.step_scale > 0, old.step_scale / units, 1),
            "error_scales": each_sensor(behaviour.surprise_scale[1:], 1.0),
            "relations": old.relations,
            "autoregression": Record("MonitorAutoregression", autoregression).build(),
        },
        "charts": {
            "centres": np.r_[centre, error_charts(behaviour.evidence_centre[1:], 0.0), np.zeros(2 * width)],
            "spans": np.full(1 + 5 * width, _WINDOW),
            "limits": np.r_[
                _UNSOFTENED * behaviour.surprise_scale[0] * limits[0], error_charts(limits[1:], 1.0), levels
            ],
            "room": np.zeros((2, 1 + 5 * width)),
            "pace": 0.0,
        },
        "sensors": {
            "run_limits": old.run_limits,
            "ranges": old.ranges,
            "stops": np.full((2, width), np.nan),
            "units": units,
        },
    }
    tags = "MonitorBaseline", "MonitorForecaster", "MonitorCharts", "MonitorSensorChecks"
    new = {name: Record(tag, fields).build() for (name, fields), tag in zip(built.items(), tags, strict=True)}
    alarms = {"model": parts["model"], "viterbi": parts["viterbi"], "on_delay": 1, "release": 1.0}
    checks: Checks = Record("Checks", new | alarms).build()
    return checks


@migration("Monitor")
def _monitor(old: Record) -> None:
    if "checks_" in old.fitted:
        old.arguments |= {"on_delay": 1, "hysteresis": 0.0}
        old.fitted["n_rows_"] = old.fitted["checks_"].arguments["readings"].arguments["rows"]
        old.fitted["checks_"] = _checks(old.fitted["checks_"])
        del old.fitted["widening_"], old.fitted["wandering_"]


@migration("HealthStream", "HealthFleet")
def _stream(old: Record) -> None:
    from statewise.health.monitor.baseline import Expected
    from statewise.health.monitor.kernels import HELD

    checks = old.arguments["checks"] = _checks(old.arguments["checks"])
    before, modelled = old.fitted["memory_"], checks.forecaster.modelled
    memory = checks.blank(len(before["age"])) | {
        "age": before["age"],
        "readings": before["last"],
        "inputs": before["inputs"],
    }
    memory["residuals"][:] = before["last"]
    expected = Expected(checks.baseline.means[0], checks.baseline.scales[0])
    memory["residuals"][:, :, HELD] = expected.residuals(before["last"][:, :, HELD])
    memory["errors"][:, modelled] = before["residuals"]
    # A ring held its window's values over their number. The likelihood's chart starts afresh.
    averages = np.hstack([before["evidence"].sum(axis=1)[:, 1:], before["levels"].sum(axis=1)])
    memory["charts"][:, :2, np.r_[False, np.tile(modelled, 3), np.ones(2 * checks.width, bool)]] = averages[:, None]
    old.fitted["memory_"] = memory
