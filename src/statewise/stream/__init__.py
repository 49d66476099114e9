"""Live data: filtering row by row, for one machine or a fleet, and learning as rows arrive."""

from typing import Any

from statewise.errors import InputError
from statewise.stream.delayed import Decided, DelayedStream, Switch
from statewise.stream.drift import DriftingStream
from statewise.stream.live import Fleet, Stream
from statewise.stream.tracker import Filtered, Tracker

__all__ = [
    "Decided",
    "DelayedStream",
    "DriftingStream",
    "Filtered",
    "Fleet",
    "Stream",
    "Switch",
    "Tracker",
    "open_stream",
]

_OPTIONS = {
    Stream: set[str](),
    Fleet: {"fleet"},
    DelayedStream: {"delay", "method"},
    DriftingStream: {"refit_rows", "refit_seconds", "inertia"},
}


def open_stream(model: Any, **options: Any) -> Any:
    """A `Stream`, or the kind that the options ask for: a `Fleet`, a `DelayedStream` or a `DriftingStream`."""
    options = {name: value for name, value in options.items() if value is not None and (name != "fleet" or value)}
    for kind, names in _OPTIONS.items():
        if options.keys() <= names:
            options.pop("fleet", None)
            return kind(model, **options)
    raise InputError(
        f"stream cannot take {' with '.join(options)}: it takes fleet, or delay and method, "
        "or refit_rows, refit_seconds and inertia"
    )
