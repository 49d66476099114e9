"""One implementation of Gaussian noise around a linear function of a row's predictors.

Plain Gaussian states have no predictors, autoregressive ones have the earlier rows, and a mixture has a state per component.
"""

from statewise.emissions.linear.likelihood import JointLikelihood, linear_likelihood
from statewise.emissions.linear.missing import NO_IMPUTATION, room_to_condition

__all__ = ["NO_IMPUTATION", "JointLikelihood", "linear_likelihood", "room_to_condition"]
