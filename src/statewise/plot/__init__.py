"""Matplotlib figures. Each function draws on `ax` if it is given one, and returns the axes that it drew on."""

from statewise.plot.fits import convergence, profiles, residuals, selection, stays, transitions
from statewise.plot.inputs import effects
from statewise.plot.timelines import forecast, health, probabilities, remaining_life, states

__all__ = [
    "convergence",
    "effects",
    "forecast",
    "health",
    "probabilities",
    "profiles",
    "remaining_life",
    "residuals",
    "selection",
    "states",
    "stays",
    "transitions",
]
