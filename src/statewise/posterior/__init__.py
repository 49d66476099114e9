"""Bayesian fits: Gibbs sampling, the sticky HDP, and a particle filter that learns."""

from statewise.posterior.hdp import StickyHDP
from statewise.posterior.particles import ParticleFilter
from statewise.posterior.result import Posterior
from statewise.posterior.sampling import sample_posterior

__all__ = ["ParticleFilter", "Posterior", "StickyHDP", "sample_posterior"]
