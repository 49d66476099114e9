"""The particle filter, which shares its conjugate priors with the Gibbs sampler."""

from statewise.posterior.particles import ParticleFilter

__all__ = ["ParticleFilter"]
