"""Measures of a segmentation against labels, which may cover only some rows."""

from statewise.metrics.alarming import Alarms
from statewise.metrics.measures import Evaluation, accuracy, alarms, evaluate, f1, match_states, oscillations, switches
from statewise.metrics.switching import Switches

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
