"""Is it healthy? Checks on a trailing window, learned from healthy data alone. Each is scaled so that 1 is its limit."""

from statewise.health.monitor.monitor import Monitor

__all__ = ["Monitor"]
