"""Aligned buffers that are reused from block to block, so that they stay in the cache and cost no page faults."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from statewise.limits import check_memory

_ALIGNMENT = 64  # bytes in a cache line, and in the widest hardware vector
_MOST_VIEWS = 512
_MOST_IDLE_BYTES = 500_000_000  # a thread gives a larger workspace back to the system


def aligned(size: int) -> np.ndarray:
    """So many bytes from the start of a cache line on."""
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % _ALIGNMENT :][:size]


class Workspace:
    """Named buffers for one thread. A buffer keeps its content until it is asked for in a larger size."""

    def __init__(self, held: list[int] | None = None) -> None:
        self.held = [0] if held is None else held  # bytes, in a list that its parts share
        self._buffers: dict[str, np.ndarray] = {}
        self._views: dict[tuple[str, tuple[int, ...]], np.ndarray] = {}
        self._parts: dict[Any, Workspace] = {}
        self.marks: dict[str, Any] = {}  # what an `EmissionLikelihood` notes about the block it last loaded

    def array(self, name: str, *shape: int, dtype: type = np.float64) -> np.ndarray:
        """The buffer `name` in this shape, not cleared. Items take 8 bytes."""
        view = self._views.get((name, shape))
        if view is None:
            size, buffer = 8 * math.prod(shape), self._buffers.get(name)
            if len(self._views) > _MOST_VIEWS:
                self._views.clear()
            if buffer is None or len(buffer) < size:
                room = size + size // 8  # blocks vary a little
                check_memory(room, "working on a block of rows")
                self.held[0] += room - (0 if buffer is None else len(buffer))
                buffer = self._buffers[name] = aligned(room)
                self._views.clear()
            view = self._views[name, shape] = buffer[:size].view(dtype).reshape(shape)
        return view

    def full(self, name: str, value: float, *shape: int) -> np.ndarray:
        """The buffer `name`, filled with `value`."""
        array = self.array(name, *shape)
        array.fill(value)
        return array

    def part(self, key: Any) -> "Workspace":
        """A workspace of its own for one of several parts that use the same names."""
        if key not in self._parts:
            self._parts[key] = Workspace(self.held)
        return self._parts[key]


class _Idle(threading.local):
    """Each thread has its own, which are still in its core's cache."""

    def __init__(self) -> None:
        self.spaces: list[Workspace] = []


_idle = _Idle()


@contextmanager
def borrowed_workspace() -> Iterator[Workspace]:
    """A workspace that nothing else uses meanwhile, not even an engine call nested in this one."""
    space = _idle.spaces.pop() if _idle.spaces else Workspace()
    try:
        yield space
    finally:
        if space.held[0] <= _MOST_IDLE_BYTES:
            _idle.spaces.append(space)


def flat(array: np.ndarray) -> np.ndarray:
    """A flat read-only view: kernels take tables in this one type, so that each compiles once."""
    view = np.ascontiguousarray(array).reshape(-1).view()
    view.flags.writeable = False
    return view
