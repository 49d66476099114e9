"""Fast, exact hidden Markov models. Each name in `__init__.pyi` is imported on first use, so that start-up is quick."""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [
    name for name in _names if name not in ("metrics", "plot", "prepare", "report", "testing")
]  # too common for import *
