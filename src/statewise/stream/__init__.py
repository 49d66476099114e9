"""Live data: filtering row by row, for one machine or a fleet, and learning as rows arrive."""

from statewise.stream.delayed import Decided, DelayedStream, Switch
from statewise.stream.drift import DriftingStream
from statewise.stream.live import Fleet, Stream
from statewise.stream.tracker import Filtered, Tracker

__all__ = ["Decided", "DelayedStream", "DriftingStream", "Filtered", "Fleet", "Stream", "Switch", "Tracker"]
