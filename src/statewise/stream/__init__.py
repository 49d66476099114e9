"""Live data: filtering row by row, for one machine or a fleet, and learning as rows arrive."""

from typing import Any

from statewise.stream.live import Fleet, Stream
from statewise.stream.tracker import Filtered, Tracker

__all__ = ["Filtered", "Fleet", "Stream", "Tracker", "open_stream"]


def open_stream(model: Any, *, fleet: bool = False) -> Any:
    """The kind of stream that the options ask for."""
    return Fleet(model) if fleet else Stream(model)
