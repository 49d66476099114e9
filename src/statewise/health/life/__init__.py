"""Remaining useful life: stages of wear, age and trends, calibrated on units that were left out."""

from statewise.health.life.prognoser import Prognoser

__all__ = ["Prognoser"]
