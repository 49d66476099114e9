"""One implementation of Gaussian noise around a linear function of a row's predictors.

Plain Gaussian states have no predictors, autoregressive ones have the earlier rows, and a mixture has a state per component.
"""
