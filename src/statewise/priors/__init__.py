"""What is known before a fit: given parameters, priors, bounds and the data's own scale."""

from statewise.priors.bounds import Bounds
from statewise.priors.prior import Prior
from statewise.priors.rules import Rules

__all__ = ["Bounds", "Prior", "Rules"]
