"""What is known before a fit: given parameters, priors, bounds and the data's own scale."""

from statewise.knowledge.bounds import Bounds
from statewise.knowledge.prior import Prior
from statewise.knowledge.rules import Rules

__all__ = ["Bounds", "Prior", "Rules"]
