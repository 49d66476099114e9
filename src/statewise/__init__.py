"""Fast, exact hidden Markov models. Each name is imported on first use, so that start-up stays quick."""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "HMM": "hmm",
    "Gaussian": "emissions",
    "GaussianMixture": "emissions",
    "Autoregressive": "emissions",
    "Categorical": "emissions",
    "Emission": "emissions",
    "Sequences": "data",
    "read": "data",
    "load": "storage",
    "InputError": "errors",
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
