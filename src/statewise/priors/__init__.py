"""Priors, bounds, and the rules that stay fixed through a fit."""

from statewise.priors.bounds import Bounds
from statewise.priors.declaration import Parameter
from statewise.priors.prior import Prior
from statewise.priors.rules import Rules

__all__ = ["Bounds", "Parameter", "Prior", "Rules"]
