"""Emission distributions: how the rows are distributed in each state."""

from statewise.emissions.alphabet import UnknownSymbolError
from statewise.emissions.base import Emission
from statewise.emissions.categorical import Categorical
from statewise.emissions.columns import HasInputs
from statewise.emissions.conjugate import Conjugate, MeanField
from statewise.emissions.gaussian import Autoregressive, Gaussian, MeanAdjusted
from statewise.emissions.glm.emission import GeneralisedLinear
from statewise.emissions.linear.likelihood import lag_imputers
from statewise.emissions.mixed import default_emission, holds_words, text_columns
from statewise.emissions.mixture import GaussianMixture
from statewise.emissions.optional import (
    HasConjugate,
    HasDrift,
    HasLinearGaussian,
    HasParts,
    HasPredictive,
    HasResiduals,
    HasSharedSettings,
    HasStateMatching,
    HasSymbols,
    HasVariances,
    Residuals,
)
from statewise.emissions.predictive import MixturePredictive, Predictive, StateForecast

__all__ = [
    "Autoregressive", "Categorical", "Conjugate", "Emission", "Gaussian", "GaussianMixture", "GeneralisedLinear",
    "HasConjugate", "HasDrift", "HasInputs", "HasLinearGaussian", "HasParts", "HasPredictive", "HasResiduals",
    "HasSharedSettings", "HasStateMatching", "HasSymbols", "HasVariances", "MeanAdjusted", "MeanField",
    "MixturePredictive", "Predictive", "Residuals", "StateForecast", "UnknownSymbolError", "default_emission",
    "holds_words", "lag_imputers", "text_columns",
]  # fmt: skip
