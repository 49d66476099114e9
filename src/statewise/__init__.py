"""Fast, exact hidden Markov models. Each name is imported on first use, so that start-up stays quick."""

import importlib
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "HMM": "hmm",
    "Sequences": "data",
    "read": "data",
    "load": "storage",
    "InputError": "errors",
    "Emission": "emissions",
    "Gaussian": "emissions",
    "GaussianMixture": "emissions",
    "Autoregressive": "emissions",
    "Categorical": "emissions",
    "Poisson": "emissions.families",
    "Bernoulli": "emissions.families",
    "Gamma": "emissions.families",
    "VonMises": "emissions.families",
    "StudentT": "emissions.student",
    "Regression": "emissions.regression",
    "Mixed": "emissions.mixed",
    "Scores": "emissions.scores",
    "Prior": "priors",
    "Bounds": "priors",
    "Durations": "chain",
    "select": "selection",
    "Stream": "stream",
    "Fleet": "stream",
    "DelayedStream": "stream",
    "DriftingStream": "stream",
    "sample_posterior": "posterior",
    "StickyHDP": "posterior",
    "ParticleFilter": "posterior",
    "Classifier": "classify",
    "Monitor": "health.monitor",
    "Wear": "health.wear",
    "Diagnoser": "health.diagnosis",
    "Prognoser": "health.life",
    "scan": "out_of_core",
}
_MODULES = ("prepare", "metrics", "plot", "testing")
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"statewise.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'statewise' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"statewise.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES]
