"""Bayesian fits: Gibbs sampling, the sticky HDP, variational Bayes, and a particle filter that learns."""

from statewise.posterior.hdp import StickyHDP
from statewise.posterior.particles import ParticleFilter
from statewise.posterior.result import Posterior
from statewise.posterior.sampling import sample_posterior
from statewise.posterior.variational import VariationalHMM

__all__ = ["ParticleFilter", "Posterior", "StickyHDP", "VariationalHMM", "sample_posterior"]
