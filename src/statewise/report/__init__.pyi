from .alarms import monitor
from .candidates import select
from .evaluation import evaluate
from .fleet import life
from .page import Page
from .states import segment
from .verdicts import diagnose

__all__ = ["Page", "diagnose", "evaluate", "life", "monitor", "segment", "select"]
