"""How kernels are compiled: lazily, without the GIL, and cached on disk under a key that covers the whole engine."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core import event

CHECK_BOUNDS = bool(config.BOUNDSCHECK)

# Kernels allocate nothing, so reference counting is off. Only fused multiply-add is allowed: NaN and infinity matter.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False, "no_cfunc_wrapper": True}


def _fingerprint() -> str:
    """Numba's cache watches only a kernel's own file, and neither what it imports nor the bounds setting."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("kernels/*.py")))
    return hashlib.sha256(sources + repr((CHECK_BOUNDS, _OPTIONS)).encode()).hexdigest()[:10]


_FINGERPRINT = _fingerprint()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_FINGERPRINT}"  # names the cache file
    compiled = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled.enable_caching()
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


class _FirstUseNotice(event.Listener):
    """Explains the pause of the first compilation to a person at a terminal."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("statewise."):
            self.given = True
            if sys.stderr is not None and sys.stderr.isatty():
                print("statewise: compiling for this machine; later runs load the result.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """Nothing more to say."""


event.register("numba:compile", _FirstUseNotice())
