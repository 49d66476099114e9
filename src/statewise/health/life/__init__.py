"""Remaining useful life: a few simple predictors, weighed and calibrated on units that they have not seen."""

from statewise.health.life.prognoser import Prognoser

__all__ = ["Prognoser"]
