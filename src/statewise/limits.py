"""The largest jobs that statewise takes on. Past them it refuses at once, with the figure."""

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


def check_limit(name: str, count: float) -> None:
    """Refuse `count` of what `name` counts if it is past the limit."""
    if count > LIMITS[name]:
        raise InputError(f"{count:,.0f} {name} is past the limit of {LIMITS[name]:,}")


def check_memory(needed: float, job: str) -> None:
    """Refuse `job` if it needs more bytes than this process can get."""
    if needed > _ALWAYS_FITS and needed > (free := _free_memory()):
        raise InputError(f"{job} needs about {needed / 1e9:,.2f} GB of memory, and {free / 1e9:,.2f} GB is free")


def _free_memory() -> int:
    import psutil

    free = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            free = min(free, cap - process.memory_info().vms)
    return max(free, 0)
