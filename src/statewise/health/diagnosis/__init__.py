"""Which fault is it? A library with one model for each."""

from statewise.health.diagnosis.diagnoser import Diagnoser

__all__ = ["Diagnoser"]
