"""Choosing the number of states, the lags and other settings from the data."""

from statewise.selection.automatic import choose
from statewise.selection.grid import Selection, select

__all__ = ["Selection", "choose", "select"]
