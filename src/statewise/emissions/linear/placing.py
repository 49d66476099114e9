"""Matches groups of rows to states."""

from typing import Any

from statewise.emissions.optional import HasStateMatching


def suited_states(emission: Any, *arguments: Any) -> Any:
    """The emission's `match_states`, if it has one."""
    return emission.match_states(*arguments) if isinstance(emission, HasStateMatching) else None
