"""What a state emits."""

from statewise.emissions.base import Emission
from statewise.emissions.categorical import Categorical
from statewise.emissions.gaussian import Autoregressive, Gaussian
from statewise.emissions.mixture import GaussianMixture

__all__ = ["Autoregressive", "Categorical", "Emission", "Gaussian", "GaussianMixture"]
