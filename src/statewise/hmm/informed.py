"""Where a user's knowledge meets the model itself: given values that must agree with it, and adding a state."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from statewise.chain import build_chain
from statewise.chain.transitions import best_within, transition_range
from statewise.emissions import Emission
from statewise.errors import InputError
from statewise.hmm.base import ModelBase
from statewise.learn.labels import state_names
from statewise.priors import Prior, Rules
from statewise.priors.bounds import require_within
from statewise.priors.rules import stays_by_state


class Informed(ModelBase):
    """A model with a prior, bounds and typical stays."""

    prior: Any
    bounds: Any
    stays: Any

    def add_state(self, name: Any, between: tuple[Any, Any], *, share: float = 0.5) -> Self:
        """A new model with one more state, last in order. Use it at once, or `fit` it from there.

        The state's parameters lie `share` of the way from the first state in `between` to the second.
        """
        from statewise.analysis.growing import grown

        parameters, states = self._parameters()
        pair = list(between) if isinstance(between, tuple | list) else []
        if len(pair) != 2 or pair[0] == pair[1] or not all(state in states for state in pair):
            raise InputError(f"between must be two of the states {states}, not {between!r}")
        if name in states:
            raise InputError(f"the model already has a state {name!r}")
        first, second = map(states.index, pair)
        (chain, emission), names, stays = grown(parameters, (first, second), share), [*states, name], self.stays
        if isinstance(stays, Mapping) or np.ndim(stays):
            stays = np.asarray(stays_by_state(stays, states))
            stays = np.append(stays, (1 - share) * stays[first] + share * stays[second])
        limits = transition_range(chain.can_move, Rules(state_names(names), Prior(), bounds=self.bounds, stays=stays))
        changes = {
            "states": names,
            "emission": emission,
            "start": "stationary" if chain.stationary else chain.start,
            "transitions": best_within(chain.transitions, chain.transitions, limits),
            "topology": "ergodic",  # the zeros in the transitions now say what is forbidden
            "stays": stays,
        }
        model = type(self)(**copy.deepcopy(self.get_params(deep=False) | changes))
        reading = {key: value for key, value in vars(self).items() if key in ("columns_", "n_features_in_", "steps_")}
        model.__dict__.update(copy.deepcopy(reading))
        return model

    def _checked_emission(self) -> Emission:
        """An alphabet that is left out is that of the model to shrink towards."""
        emission, other = super()._checked_emission(), getattr(self.prior, "other_emission", None)
        if type(other) is type(emission) and getattr(emission, "symbols", ()) is None:
            return emission.replace(symbols=other.symbols)
        return emission

    def _declared_states(self, emission: Emission) -> list[Any] | None:
        """With the states known, arguments that contradict each other can be refused before any work."""
        states = super()._declared_states(emission)
        if isinstance(self.prior, Prior):
            self.prior.require_alphabet(emission)
        arguments = self._chain_arguments()
        is_fixed = arguments.transitions is not None or "transitions" in self._frozen()
        if states is not None and is_fixed and (self.bounds is not None or self.stays is not None):
            chain, rules = (
                build_chain(arguments, len(states)),
                Rules(states, Prior(), bounds=self.bounds, stays=self.stays),
            )
            if (limits := transition_range(chain.can_move, rules)) is not None:
                try:
                    require_within("transition", chain.transitions, limits, states, states)
                except InputError as error:
                    causes = " and ".join(name for name in ("bounds", "stays") if getattr(self, name) is not None)
                    raise InputError(f"{error} to agree with {causes}") from None
        return states
