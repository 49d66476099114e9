"""Reports: a self-contained HTML page about a result, with the finding, what to doubt, a timeline and tables."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # so that a page loads only its own tools
