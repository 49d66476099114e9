"""`shared` and `frozen`, entry by entry: which values are tied together, which are held, and how EM keeps to that."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from statewise.chain import Chain
from statewise.emissions import Emission
from statewise.emissions.base import as_real_parameters
from statewise.engine import Expectation
from statewise.errors import InputError
from statewise.priors import Parameter, Rules
from statewise.priors.declaration import Declares

Part = TypeVar("Part", Chain, Emission)
Index = tuple[int | slice | list[int], ...]

_LEAST_WEIGHT = 1e-10  # rows; states that are all empty are pooled evenly


class Ties(NamedTuple):
    """The constraints on one parameter. Both arrays have its shape."""

    groups: np.ndarray  # entries with the same number are equal
    held: np.ndarray  # true where an entry is frozen or structural

    @property
    def is_shared(self) -> bool:
        """Whether any two entries are tied."""
        return bool((self.groups.ravel() != np.arange(self.groups.size)).any())


def declared(part: Chain | Emission, rules: Rules) -> dict[str, Parameter]:
    """The parameters as the part declares them. Those of a part that does not are taken to be real numbers."""
    return part.declare(rules) if isinstance(part, Declares) else as_real_parameters(part)


def with_values(part: Part, values: Mapping[str, np.ndarray]) -> Part:
    """An unchecked copy with these declared values."""
    return part.replace(**values) if isinstance(part, Emission) else part.with_values(values)


def parsed(entry: str) -> tuple[str, Index]:
    """The name and the index of an entry such as "coefficients[:, 0]". A bare name has the empty index."""
    name, bracket, rest = entry.partition("[")
    if not bracket:
        return name, ()

    def axis(node: ast.expr) -> int | slice | list[int]:
        if isinstance(node, ast.Slice):
            return slice(*(end and position(end) for end in (node.lower, node.upper, node.step)))
        return [position(item) for item in node.elts] if isinstance(node, ast.List) else position(node)

    def position(node: ast.expr) -> int:
        if type(value := ast.literal_eval(node)) is not int:
            raise ValueError
        return value

    try:
        match ast.parse(f"x[{rest}", mode="eval").body:
            case ast.Subscript(value=ast.Name(), slice=inner):
                return name.strip(), tuple(map(axis, inner.elts if isinstance(inner, ast.Tuple) else [inner]))
    except (SyntaxError, ValueError, TypeError):
        pass
    raise InputError(f"{entry!r} must be a parameter's name, with any index in whole numbers, such as 'means[0, :]'")


def singles_out_states(entries: frozenset[str]) -> bool:
    """Whether any entry treats the states differently, so that their order matters."""
    return any(parsed(entry)[1][:1] not in ((), (slice(None),)) for entry in entries)


def is_named(name: str, key: str) -> bool:
    """Whether `name` means the parameter `key`. A plain name such as "means" holds in each part, such as "0.means"."""
    return name in (key, key.rpartition(".")[2])


def _masks(key: str, parameter: Parameter, entries: frozenset[str], whole_axes: int) -> Iterator[np.ndarray]:
    """The values that each of the entries picks from this parameter. The last `whole_axes` cannot be divided."""
    for entry in sorted(entries):
        name, index = parsed(entry)
        if not is_named(name, key):
            continue
        mask = np.zeros(parameter.value.shape, bool)
        try:
            mask[index] = True
        except (IndexError, ValueError):
            raise InputError(f"{entry!r} lies outside {name}, whose shape is {mask.shape}") from None
        last = tuple(range(-whole_axes, 0))
        if (mask.any(axis=last) != mask.all(axis=last)).any():
            what = "covariance matrix" if whole_axes == 2 else "set of probabilities that sum to 1"
            raise InputError(f"{entry!r} picks only part of a {what}: pick all of it")
        yield mask


def ties_of(key: str, parameter: Parameter, frozen: frozenset[str], shared: frozenset[str]) -> Ties:
    """What `frozen` and `shared` say of one parameter."""
    shape, whole_axes = parameter.value.shape, {"simplex": 1, "covariance": 2}.get(parameter.support, 0)
    groups, free = np.arange(parameter.value.size).reshape(shape), np.broadcast_to(parameter.free, shape)
    for mask in _masks(key, parameter, shared, whole_axes) if parameter.axes[:1] == ("state",) else ():
        mask &= free
        first, merged = np.where(mask, groups, groups.size).min(axis=0), np.arange(groups.size)
        merged[groups[mask]] = np.broadcast_to(first, shape)[mask]
        groups = merged[groups]
    held = ~free
    for mask in _masks(key, parameter, frozen, whole_axes * (parameter.support == "covariance")):
        held = held | np.isin(groups, groups[mask])
    return Ties(groups, np.asarray(held))


def has_constraints(rules: Rules) -> bool:
    """Whether anything is shared, or frozen in part. The M-steps themselves know only of whole frozen parameters."""
    return bool(rules.shared) or any("[" in entry for entry in rules.frozen)


def _constrained(part: Chain | Emission, rules: Rules) -> dict[str, tuple[Parameter, Ties]]:
    """The parameters that are shared or frozen in part."""
    shared = rules.shared if isinstance(part, Emission) else frozenset()
    names = {parsed(entry)[0] for entry in shared | {entry for entry in rules.frozen if "[" in entry}}
    return {
        key: (parameter, ties_of(key, parameter, rules.frozen, shared))
        for key, parameter in (declared(part, rules) if names else {}).items()
        if any(is_named(name, key) for name in names)
    }


def count_constraints(part: Chain | Emission, rules: Rules) -> int:
    """How many free values are lost to `shared`, and to parameters that are frozen in part."""

    def count(parameter: Parameter, ties: Ties) -> int:
        moves = ~ties.held
        if parameter.support == "covariance":
            moves = moves & np.tri(moves.shape[-1], dtype=bool)
        if parameter.support == "simplex":
            moves = moves & (moves.cumsum(axis=-1) > 1)
        return len(np.unique(ties.groups[moves]))

    whole = frozenset(entry for entry in rules.frozen if "[" not in entry)
    return sum(
        count(parameter, ties_of(key, parameter, whole, frozenset())) - count(parameter, ties)
        for key, (parameter, ties) in _constrained(part, rules).items()
    )


def _projected(value: np.ndarray, before: np.ndarray, support: str, ties: Ties, rows: np.ndarray | None) -> np.ndarray:
    """`value` with tied entries at their mean, weighted by the states' rows, and held ones as they were `before`."""
    value = np.where(ties.held, before, value)
    if ties.is_shared:
        weights = np.ones(len(value)) if rows is None else rows + _LEAST_WEIGHT
        weights, groups = np.repeat(weights, value[0].size), ties.groups.ravel()

        def pooled(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(groups, weights * values.ravel())[groups] / np.bincount(groups, weights)[groups]
            return sums.reshape(values.shape)

        mean = np.arctan2(pooled(np.sin(value)), pooled(np.cos(value))) if support == "angle" else pooled(value)
        is_even = np.isin(ties.groups, ties.groups[value != value.ravel()[ties.groups]], invert=True)
        value = np.where(is_even, value, mean)  # values that are equal already keep every digit
    if support == "simplex" and ties.held.any():
        loose, room = (value * ~ties.held).sum(axis=-1, keepdims=True), 1 - (value * ties.held).sum(-1, keepdims=True)
        value = np.where(
            ties.held | (loose == 0), np.where(loose == 0, before, value), value * room / (loose + (loose == 0))
        )
    return np.asarray(value)


def projected(part: Part, before: Part, rules: Rules) -> Part:
    """The nearest copy of `part` that keeps the constraints. Frozen entries come from `before`."""
    if not has_constraints(rules):
        return part
    old = _constrained(before, rules)
    new = declared(part, rules) if old else {}
    values = {key: _projected(new[key].value, was.value, was.support, ties, None) for key, (was, ties) in old.items()}
    return with_values(part, values) if values else part


def constrained_m_step(chain: Chain, emission: Emission, expected: Expectation, rules: Rules) -> tuple[Chain, Emission]:
    """An M-step that keeps the constraints. It is close to the best one; quasi-Newton steps then make the fit exact.

    Each constrained parameter in turn is projected and then frozen, and the others are fitted again around it.
    """
    states, moves = len(chain.owners), expected.counts.get("moves", np.empty(0))
    rows = moves.sum(axis=0) + expected.counts["start"] if moves.shape == (states, states) else None
    fitted, frozen = emission.updated(expected.statistics, rules), rules.frozen
    found = rules.once(("constrained", states), lambda: _constrained(emission, rules))
    for key in sorted(found, key=lambda key: found[key][0].support != "real"):  # spreads depend on locations
        parameter, ties = found[key]
        value = _projected(fitted.given()[key], emission.given()[key], parameter.support, ties, rows)
        fitted, frozen = fitted.replace(**{key: value}), frozen | {key}
        if parameter.support == "real":
            stage = rules.once(("stage", frozen), lambda: replace(rules, frozen=frozen))  # noqa: B023
            fitted = fitted.updated(expected.statistics, stage)
    return projected(chain.maximise(expected.counts, rules), chain, rules), fitted
