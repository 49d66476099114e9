"""One more state, between two that a model has."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from statewise.chain import Chain
from statewise.chain.transitions import best_within, transition_range
from statewise.emissions import Emission
from statewise.errors import InputError
from statewise.learn.labels import state_names
from statewise.model import ModelView, StateName
from statewise.priors import Prior, Rules
from statewise.priors.rules import stays_by_state

_LEAST = 1e-9  # for what is allowed but was never seen: given to a new model, a zero would be structural


def arguments_with_state(
    view: ModelView, name: StateName, between: tuple[StateName, StateName], share: float
) -> dict[str, Any]:
    """The arguments of `HMM` that change with a last state, `share` of the way from one of `between` to the other."""
    pair, states, stays = list(between) if isinstance(between, tuple | list) else [], view.states, view.stays
    if len(pair) != 2 or pair[0] == pair[1] or not all(state in states for state in pair):
        raise InputError(f"between must be two of the states {states}, not {between!r}")
    if name in states:
        raise InputError(f"the model already has a state {name!r}")
    if not view.chain.is_plain:
        raise InputError(
            "add_state cannot be combined with durations, substates, inputs or an order above 1, or a chain of your own"
        )
    if not isinstance(share, Real) or not 0 <= share <= 1:
        raise InputError(f"share must be a number from 0 to 1, not {share!r}")
    ends, weights, names = (states.index(pair[0]), states.index(pair[1])), np.array([1 - share, share]), [*states, name]
    chain = _grown_chain(view.chain, ends, weights)
    if isinstance(stays, Mapping) or np.ndim(stays):  # type: ignore[arg-type]
        stays = np.asarray(stays_by_state(stays, states))
        stays = np.append(stays, weights @ stays[list(ends)])
    limits = transition_range(chain.can_move, Rules(state_names(names), Prior(), bounds=view.bounds, stays=stays))
    return {
        "states": names,
        "emission": _grown_emission(view.emission, ends, weights),
        "start": "stationary" if chain.stationary else chain.start,
        "transitions": best_within(chain.transitions, chain.transitions, limits),
        "topology": "ergodic",  # the zeros in the transitions now say what is forbidden
        "chain": None,
        "stays": stays,
    }


def _grown_emission(emission: Emission, pair: tuple[int, int], weights: np.ndarray) -> Emission:
    if isinstance(parts := getattr(emission, "parts", None), dict):
        return emission.replace(parts={key: _grown_emission(part, pair, weights) for key, part in parts.items()})
    lags = getattr(emission, "lags", None)
    model = max(pair, key=lags.__getitem__) if isinstance(lags, list) else pair[0]
    wider = emission.take_states(np.append(np.arange(emission.n_states or 0), model))
    blends = {}
    for name, values in wider.given().items():
        if name not in wider.shared:
            ends = values[list(pair)]
            if name == "directions":  # angles meet the short way round
                ends = np.unwrap(ends, axis=0)
            blends[name] = np.concatenate([values[:-1], np.tensordot(weights, ends, 1)[None]])
    return wider.replace(**blends).checked()


def _grown_chain(chain: Chain, pair: tuple[int, int], weights: np.ndarray) -> Chain:
    """The new state can be entered from wherever both of the pair can, and leads wherever both do.

    The other states' stays keep their length: it takes an even share of their moves away.
    """
    states, ends = len(chain.start), list(pair)
    loops, stay = np.eye(states, dtype=bool), np.diag(chain.transitions)
    links = chain.can_move | loops
    if not (links[pair] or links[pair[::-1]]):  # the new state is the only bridge between the two
        links[pair] = links[pair[::-1]] = True
    exits = np.maximum(chain.transitions, _LEAST) * (chain.can_move & ~loops)
    onward = np.maximum(weights @ exits[ends], _LEAST) * links[ends].all(axis=0)

    transitions = np.zeros((states + 1, states + 1))
    transitions[:-1, :-1] = exits
    even = np.maximum(exits.sum(axis=1), _LEAST) / np.maximum((exits > 0).sum(axis=1), 1)
    transitions[:-1, -1], transitions[-1, :-1] = even * links[:, ends].all(axis=1), onward
    can_stay = np.append(np.diag(chain.can_move), np.diag(chain.can_move)[ends].any())
    stay = np.clip(np.append(stay, weights @ stay[ends]), _LEAST, 1 - _LEAST) * can_stay
    totals = transitions.sum(axis=1)
    transitions *= np.divide(1 - stay, totals, out=np.zeros(states + 1), where=totals > 0)[:, None]
    np.fill_diagonal(transitions, np.where(totals > 0, stay, 1.0))

    can_start = np.append(chain.can_start, chain.can_start[ends].all())
    start = np.maximum(np.append(chain.start, weights @ chain.start[ends]), _LEAST) * can_start
    return replace(
        chain, start=start / start.sum(), transitions=transitions, can_start=can_start, can_move=transitions > 0
    )
