"""Values whose bounds leave them no room, and which so are not free parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from statewise.chain import Chain
from statewise.emissions import Emission
from statewise.priors import Bounds, Rules


def count_pinned(chain: Chain, emission: Emission, rules: Rules) -> int:
    """How many means, deviations and transitions have equal bounds, beyond the parameters that are frozen."""
    bounds, count, counts = rules.bounds, 0, emission.parameter_counts()
    if bounds is None:
        return 0
    if bounds.transitions is not None and "transitions" not in rules.frozen:
        pinned = np.equal(*bounds.range_of("transitions", rules.states, rules.states)) & chain.can_move
        count += np.minimum(pinned.sum(axis=1), chain.can_move.sum(axis=1) - 1).sum()  # a row's last value follows
    for key, value in emission.given().items():
        name = key.rpartition(".")[2]
        if name not in ("means", "covariances") or {key, name} & rules.frozen:
            continue
        kind, is_shared = getattr(emission, "covariance", None), bool({key, name} & {*rules.shared, *emission.shared})
        is_spherical = name == "covariances" and (kind == "spherical" or value.ndim == 1)
        pinned = _pinned(
            bounds, "means" if name == "means" else "deviations", rules, 0 if is_spherical else value.shape[-1]
        )
        if is_spherical:
            pinned = pinned.any(axis=1, keepdims=True)
        is_matrix = counts[key] < value.size
        values = value.size // (value.shape[-1] if is_matrix else 1)  # means or variances, of all states and components
        count += pinned.any(axis=0).sum() if is_shared else round(pinned.mean() * values)
    return int(count)


def _pinned(bounds: Bounds, name: str, rules: Rules, width: int) -> np.ndarray:
    """(states, columns). Only the number of columns matters, so those that the bounds name may come in any order."""
    limits = getattr(bounds, name)
    keys = [key for key in limits if isinstance(key, tuple)] if isinstance(limits, Mapping) else []
    named: list[Any] = list(dict.fromkeys(column for _, column in keys if isinstance(column, str)))
    width = max(width, len(named), 1, *(column + 1 for _, column in keys if isinstance(column, int)))
    columns = [*range(width - len(named)), *named]
    if len(rules.columns or ()) == width and set(named) <= set(rules.columns or ()):
        columns = list(rules.columns or ())
    return np.asarray(np.equal(*bounds.range_of(name, rules.states, columns)))
