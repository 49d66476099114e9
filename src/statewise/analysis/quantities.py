"""What `estimates` reports on: a model's parameters, and figures that follow from them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from statewise.chain import Chain
from statewise.chain.stationary import stationary_distribution
from statewise.errors import InputError
from statewise.learn.batch import Parameters
from statewise.learn.constraints import declared
from statewise.learn.coordinates import Block
from statewise.priors import Rules

FROZEN, AT_CENTRE = "frozen", "at the inputs' centre"


class Line(NamedTuple):
    """One line of the table: what the quantity is, and the ends of its range."""

    parameter: str
    state: str | None
    term: str | None = None
    least: float = -np.inf
    most: float = np.inf
    note: str | None = None
    is_angle: bool = False


class Quantities(NamedTuple):
    """Some lines, and the function that gives their values under any parameters."""

    lines: list[Line]
    of: Callable[[Parameters], np.ndarray]


def depends_on_inputs(chain: Chain) -> bool:
    """Whether dwell times and the stationary distribution differ with the inputs."""
    return "inputs" in chain.parameters


def parameter_quantities(blocks: list[Block], chain: Chain, rules: Rules) -> Quantities:
    """A line for each entry of each parameter, but for structural zeros and repeats of a shared or symmetric value."""
    blocks, lines, picks = sorted(blocks, key=lambda block: block.is_chain), [], []
    for block in blocks:
        shown = np.broadcast_to(block.parameter.free, block.origin.shape)
        if block.support == "covariance":
            shown = shown & np.tri(shown.shape[-1], dtype=bool)
        if block.support == "simplex":  # a lone entry is 1 by construction
            shown = shown & (shown.sum(axis=-1, keepdims=True) > 1)
        picks.append(np.flatnonzero(shown.ravel() & (block.groups.ravel() == np.arange(shown.size))))
        lines += [_line(block, int(pick), chain, rules) for pick in picks[-1]]

    def of(parameters: Parameters) -> np.ndarray:
        found = {True: declared(parameters.chain, rules), False: declared(parameters.emission, rules)}
        values = (np.ravel(found[block.is_chain][block.name].value) for block in blocks)
        return np.concatenate([value[pick] for value, pick in zip(values, picks, strict=True)])

    return Quantities(lines, of)


def _line(block: Block, pick: int, chain: Chain, rules: Rules) -> Line:
    parameter, shape = block.parameter, block.origin.shape
    index = tuple(map(int, np.unravel_index(pick, shape)))
    axes = (*parameter.axes, *["entry"] * len(shape))[: len(shape)]
    states = [str(state) for state in rules.states]
    if len(chain.owners) > len(states):  # sub-states count from 0 within their state
        within = np.arange(len(chain.owners)) - np.searchsorted(chain.owners, chain.owners)
        parts = [f"{states[owner]}/{place}" for owner, place in zip(chain.owners, within, strict=True)]
        states = parts if shape[:1] == (len(parts),) else states
    labels: Mapping[str, Sequence[object]] = {"state": states, "to": states, "column": rules.columns or ()}
    labels = {**labels, **parameter.labels}

    def word(axis: int) -> str:
        names, place = labels.get(axes[axis], ()), index[axis]
        if len(names) != shape[axis]:
            return f"{axes[axis]} {place}" if shape[axis] > 1 else ""
        is_name = isinstance(names[place], str) and axes[axis] not in ("to", "state")
        return str(names[place]) if is_name else f"{axes[axis]} {names[place]}"

    state, has_states = None, axes[:1] == ("state",) and shape[0] == len(states)
    if has_states:
        members = np.moveaxis(block.groups, 0, -1)[index[1:]] == pick
        state = None if members.all() and len(states) > 1 else ", ".join(np.array(states)[members])
    term = ", ".join(filter(None, map(word, range(has_states, len(shape))))) or None
    is_positive = block.support in ("positive", "probability", "simplex")
    least = 0.0 if is_positive or (block.support == "covariance" and index[-1] == index[-2]) else -np.inf
    most = 1.0 if block.support in ("probability", "simplex") else np.inf
    note = AT_CENTRE if block.is_chain and block.name == "transitions" and depends_on_inputs(chain) else None
    note = note if block.estimated[index] else FROZEN
    return Line(block.name.rpartition(".")[2], state, term, least, most, note, block.support == "angle")


def chain_quantities(chain: Chain, states: list[object]) -> Quantities:
    """Each state's mean dwell time and, if there is just one, the stationary distribution."""
    names = [] if depends_on_inputs(chain) or len(states) == 1 else [str(state) for state in states]
    shortest = 0.0 if chain.takes_inputs else 1.0  # a stay is at least a row, unless the chain reads the rows' times
    lasts = np.flatnonzero(np.isfinite(chain.mean_stays()[: len(names)]))
    shares = chain.occupancy() if names else None
    recurs = np.flatnonzero([] if shares is None else (shares > 0) & (shares < 1))
    lines = [Line("mean_stay", names[k], least=shortest) for k in lasts]
    lines += [Line("stationary", names[k], least=0.0, most=1.0) for k in recurs]

    def of(parameters: Parameters) -> np.ndarray:
        shares = _or_unknown(parameters.chain.occupancy() if len(recurs) else None, len(states))
        return np.append(parameters.chain.mean_stays()[lasts], shares[recurs])

    return Quantities(lines, of)


def input_grid(chain: Chain, at: Mapping[str | int, ArrayLike]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The given inputs as columns of one length, and their design. Inputs that are left out count as missing."""
    import polars as pl

    columns = list(getattr(chain, "columns", ())) if depends_on_inputs(chain) else []
    if not isinstance(at, Mapping) or not at or not set(at) <= set(columns):
        have = f"the transitions depend on {columns}" if columns else "this model's transitions have no inputs"
        raise InputError(f"at must be a dictionary from inputs to their values, and {have}")
    try:
        given = dict(zip(map(str, at), np.broadcast_arrays(*map(np.ravel, at.values())), strict=True))
    except ValueError:
        raise InputError("each input in at must have one value, or as many as the others") from None
    rows = len(next(iter(given.values())))
    frame = pl.DataFrame({name: given.get(name, np.full(rows, np.nan)) for name in map(str, columns)})
    design = chain.for_forecast().design_for(frame, rows)
    assert design is not None
    return given, design


def input_quantities(chain: Chain, states: list[object], design: np.ndarray) -> Quantities:
    """For each row of `design`: the transitions, and the dwell times and occupancy if the inputs stayed as they are."""
    names, (sources, targets) = [str(state) for state in states], np.nonzero(chain.can_move)
    if not hasattr(chain, "transitions_at") or not chain.has_geometric_dwell:
        raise InputError("at needs a chain in discrete time, without durations")
    lines = [Line("transitions", names[i], f"to {names[j]}", 0.0, 1.0) for i, j in zip(sources, targets, strict=True)]
    lines += [Line("mean_stay", name, least=1.0) for name in names]
    lines += [Line("stationary", name, least=0.0, most=1.0) for name in names]

    def of(parameters: Parameters) -> np.ndarray:
        ahead: Any = parameters.chain.for_forecast()
        matrices = ahead.transitions_at(design)
        stays = 1 / (matrices * (1 - np.eye(len(names)))).sum(axis=2)
        shares = [_or_unknown(stationary_distribution(matrix), len(names)) for matrix in matrices]
        return np.hstack([matrices[:, sources, targets], stays, shares]).ravel()

    return Quantities(lines * len(design), of)


def _or_unknown(shares: np.ndarray | None, states: int) -> np.ndarray:
    return np.full(states, np.nan) if shares is None else shares
