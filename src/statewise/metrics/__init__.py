"""Measures of a segmentation against labels, which may cover only some rows."""

from statewise.metrics.events import Alarms, Switches
from statewise.metrics.measures import Evaluation, accuracy, alarms, evaluate, f1, match_states, oscillations, switches

__all__ = [
    "Alarms",
    "Evaluation",
    "Switches",
    "accuracy",
    "alarms",
    "evaluate",
    "f1",
    "match_states",
    "oscillations",
    "switches",
]
