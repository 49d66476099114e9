"""The largest jobs that statewise takes on. Past them it refuses at once, with the figure."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from statewise.errors import InputError

LIMITS = {
    "states": 2_000,
    "engine states": 200_000,  # after expanding durations, sub-states and higher orders
    "moves": 20_000_000,
    "mixture components": 1_000,
    "lags": 500,
    "columns": 2_000,
    "lagged columns": 5_000,  # columns × (lags + 1)
    "rows in a stay": 20_000,
    "symbols": 2_000_000,
    "bytes in a model file": 1_000_000_000,
    "levels of nesting in a model file": 64,
}
_ALWAYS_FITS = 50_000_000  # bytes; asking the system costs more than a job this small
_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_GROUP_FILES = {  # for versions 2 and 1 of Linux's control groups: the limit, the use, and the cache that can be dropped
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_polars_process: list[int] = []


def check_limit(name: str, count: float) -> None:
    """Refuse `count` of what `name` counts if it is past the limit."""
    if count > LIMITS[name]:
        raise InputError(f"{count:,.0f} {name} is past the limit of {LIMITS[name]:,}")


def check_memory(needed: float, job: str) -> None:
    """Refuse `job` if it needs more bytes than this process can get."""
    if needed > _ALWAYS_FITS and needed > (free := _free_memory()):
        raise InputError(f"{job} needs about {needed / 1e9:,.2f} GB of memory, and {free / 1e9:,.2f} GB is free")


def refuse_polars_after_fork() -> None:
    """Call before using Polars. Its threads do not survive a fork, so a child would wait for them for ever."""
    if not _polars_process:
        _polars_process.append(os.getpid())
    if _polars_process[0] != os.getpid():
        raise InputError(
            "this process was forked from one that had read a file or sorted a frame, and would hang in Polars: "
            "start workers with multiprocessing.get_context('spawn'), or use joblib"
        )


def _free_in_containers() -> Iterator[int]:
    """What is left under the limit of each control group that holds this process. psutil sees only the machine."""
    with suppress(OSError):
        for _, controller, path in (line.split(":", 2) for line in _OWN_GROUPS.read_text().splitlines()):
            group = Path(path.lstrip("/"))  # a container may have its own group mounted as the root
            for folder in (group, *group.parents) if controller in _GROUP_FILES else ():
                limit, used, cache = _GROUP_FILES[controller]
                folder = _GROUPS / controller / folder
                with suppress(OSError, ValueError):  # the limit may be "max"
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield (
                        int((folder / limit).read_text()) - int((folder / used).read_text()) + int(counts.get(cache, 0))
                    )


def _free_memory() -> int:
    import psutil

    free = min([psutil.virtual_memory().available, *_free_in_containers()])
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            free = min(free, cap - process.memory_info().vms)
    return max(free, 0)
