"""How kernels are compiled: lazily, without the GIL, and cached on disk under a key that covers the whole engine."""

import functools
import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features

if config.DISABLE_JIT:
    raise ImportError("statewise cannot run without Numba's compiler: unset NUMBA_DISABLE_JIT")

CHECK_BOUNDS = bool(config.BOUNDSCHECK)
HOST_FEATURES = get_host_cpu_features()
CPU_FEATURES = HOST_FEATURES if config.CPU_FEATURES is None else config.CPU_FEATURES  # those that kernels may use

# Kernels allocate nothing, so reference counting is off. Only fused multiply-add is allowed: NaN and infinity matter.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False, "no_cfunc_wrapper": True}
_ENGINE = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("kernels/*.py")))
    + repr((CHECK_BOUNDS, CPU_FEATURES, _OPTIONS)).encode()
).digest()


@functools.cache
def _fingerprint(source: str) -> str:
    """Numba's own key leaves out what a kernel imports and the bounds setting, and its data files have no key at all."""
    return hashlib.sha256(_ENGINE + Path(source).read_bytes()).hexdigest()[:10]


class _Cache(FunctionCache):
    """A cache that can only save time: a full disk or a damaged file means compiling again.

    Numba numbers data files without a lock, so two processes can leave one's code under the other's argument types.
    """

    def load_overload(self, types: Any, context: Any) -> Any:
        with suppress(Exception):
            if (found := super().load_overload(types, context)).signature.args == tuple(types):
                return found

    def save_overload(self, types: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(types, compiled)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_fingerprint(function.__code__.co_filename)}"  # names the cache file
    compiled = njit(**{"nogil": True} | _OPTIONS | options)(function)
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled._cache = _Cache(function)
    return compiled


def brief(function: Callable[..., Any]) -> Any:
    """Compile a kernel that keeps the GIL, because it ends sooner than a thread could reacquire it."""
    return kernel(function, nogil=False)


def inline(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS | options)(function)


class _FirstUseNotice(event.Listener):
    """Explains the pause of the first compilation to a person at a terminal."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and str(started.data["dispatcher"].py_func.__module__).startswith("statewise."):
            self.given = True
            if sys.stderr is not None and sys.stderr.isatty():
                print("statewise: compiling for this machine; later runs load the result.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """Nothing more to say."""


event.register("numba:compile", _FirstUseNotice())
