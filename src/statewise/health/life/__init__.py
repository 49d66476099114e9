"""Remaining life: a mixture of left-right chains, corrected and calibrated on units that it has not seen."""

from statewise.health.life.prognoser import Prognoser

__all__ = ["Prognoser"]
