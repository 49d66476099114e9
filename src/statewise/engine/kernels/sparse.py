"""The forward, backward and Viterbi recursions for a list of edges, at a cost per edge and with no underflow.

A probability is a mantissa and a power of two, each a double: the range of logarithms without their cost.
`edges` is (first, source, factor, power, emits). The edges into node j are first[j] to first[j + 1], and weigh
factor × 2^power (for Viterbi, `factor` is the log), or what `varying[t]` says unless that is empty. Nodes past the
states are junctions, which a path passes through between two steps. State j emits as the emission's state emits[j].
Other shared arguments are as for dense chains. `kept` holds all steps, or with a single row is scratch.
"""

from typing import Any

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels.functions import LN2, exp_split, log, power_of_two, split
from statewise.engine.kernels.lanes import Value, any_lane, filled_like, load, maximum, minimum, store, where


@inline
def _factor(edges: Any, varying: np.ndarray, t: int, edge: int, like: Value) -> Value:
    return load(varying, (t, edge)) if len(varying) else filled_like(like, edges[2][edge])


@inline
def _inflow(nodes: np.ndarray, node: int, edges: Any, varying: np.ndarray, t: int, terms: Any) -> tuple[Value, Value]:
    """The probability that flows into `node`, as (mantissa, exponent), with each edge's share of the mantissa."""
    first, source, _, power, _ = edges
    top = filled_like(load(nodes, (0, 0)), -np.inf)
    for edge in range(first[node], first[node + 1]):
        top = maximum(load(nodes, (source[edge], 1)) + power[edge], top)
    total = filled_like(top, 0.0)
    for edge in range(first[node], first[node + 1]):
        scale = power_of_two(load(nodes, (source[edge], 1)) + power[edge] - top)
        term = load(nodes, (source[edge], 0)) * _factor(edges, varying, t, edge, top) * scale
        if terms is not None:
            store(terms, (edge - first[node],), term)
        total += term
    return total, top


@kernel
def forward(
    block: np.ndarray,
    spans: Any,
    edges: Any,
    varying: np.ndarray,
    message: np.ndarray,
    exits: np.ndarray,
    scores: np.ndarray,
    row_scores: np.ndarray,
    kept: np.ndarray,
    scratch: Any,
) -> None:
    """Filter into `kept` (steps, nodes, 2). With `row_scores`, also turn `block` into filtered probabilities."""
    steps, own, total = spans
    emits, (prior, densities) = edges[4], scratch
    states, keep = len(emits), int(len(kept) > 1)
    for group in range(len(own)):
        length, last = load(own, (group,)) - 1.0, load(total, (group,)) - 1.0
        score, powers = filled_like(length, 0.0), filled_like(length, 0.0)
        for j in range(states):
            mantissa, exponent = exp_split(load(message, (group, j)))
            store(prior, (j, 0), mantissa)
            store(prior, (j, 1), exponent)
        for t in range(steps[group], steps[group + 1]):
            nodes, step = kept[t * keep], t - steps[group]
            for k in range(len(densities)):
                mantissa, exponent = exp_split(load(block, (t, k)))
                store(densities, (k, 0), mantissa)
                store(densities, (k, 1), exponent)
            top = filled_like(length, -np.inf)
            for j in range(states):
                mantissa, exponent = split(load(prior, (j, 0)) * load(densities, (emits[j], 0)))
                exponent += load(prior, (j, 1)) + load(densities, (emits[j], 1))
                store(nodes, (j, 0), mantissa)
                store(nodes, (j, 1), exponent)
                top = maximum(exponent, top)
            for j in range(states):
                store(nodes, (j, 1), maximum(load(nodes, (j, 1)) - top, -np.inf))
            powers += where(length >= step, top, 0.0)

            leaving = t == steps[group + 1] - 1 or any_lane((length == step) | (last == step))
            if leaving or len(row_scores):  # the exponents keep the range, so only results need to sum to 1
                mass = filled_like(length, 0.0)
                for j in range(states):
                    mass += load(nodes, (j, 0)) * power_of_two(load(nodes, (j, 1)))
                log_mass, scale = log(mass), where(mass > 0.0, 1.0 / mass, 0.0)
                score += where(length >= step, log_mass, 0.0)
                for j in range(states):
                    store(nodes, (j, 0), load(nodes, (j, 0)) * scale)
                if len(row_scores):
                    store(row_scores, (t,), top * LN2 + log_mass)
                    for k in range(len(densities)):
                        store(block, (t, k), 0.0)
                    for j in range(states):
                        value = load(nodes, (j, 0)) * power_of_two(load(nodes, (j, 1)))
                        store(block, (t, emits[j]), minimum(load(block, (t, emits[j])) + value, 1.0))

            for j in range(len(nodes) - 1, -1, -1):  # junctions first
                mantissa, exponent = _inflow(nodes, j, edges, varying, t, None)
                target = prior if j < states else nodes
                store(target, (j, 0), mantissa)
                store(target, (j, 1), exponent)
            if leaving and len(exits):
                for j in range(states):
                    value = log(load(prior, (j, 0))) + load(prior, (j, 1)) * LN2
                    store(message, (group, j), value)
                    store(exits, (group, j), where(length == step, value, load(exits, (group, j))))
        store(scores, (group,), load(scores, (group,)) + (score + powers * LN2))


@kernel
def backward(
    kept: np.ndarray,
    spans: Any,
    edges: Any,
    varying: np.ndarray,
    later: np.ndarray,
    passed: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    scratch: Any,
) -> None:
    """As for dense chains, with `weights` per emission. Adds each edge's probability to `counts` (steps or 1, edges)."""
    steps, own, total = spans
    first, source, _, _, emits = edges
    smoothed, terms = scratch
    states, keep = len(emits), int(len(counts) > 1)
    for group in range(len(own)):
        length, last = load(own, (group,)), load(total, (group,)) - 1.0
        for t in range(steps[group + 1] - 1, steps[group] - 1, -1):
            nodes, step = kept[t], t - steps[group]
            counted, ending = where(length > step, 1.0, 0.0), any_lane(last == step)
            for j in range(len(nodes)):
                store(smoothed, (j,), 0.0)
            for j in range(len(nodes)):  # junctions last
                mass, _ = _inflow(nodes, j, edges, varying, t, terms)
                arriving = load(later, (group, j)) if j < states else load(smoothed, (j,))
                ratio = where(mass > 0.0, arriving / mass, 0.0)
                for edge in range(first[j], first[j + 1]):
                    flow = load(terms, (edge - first[j],)) * ratio
                    store(smoothed, (source[edge],), load(smoothed, (source[edge],)) + flow)
                    store(counts, (t * keep, edge), load(counts, (t * keep, edge)) + flow * counted)
            for k in range(weights.shape[1]):
                store(weights, (t, k), 0.0)
            for j in range(states):
                value = load(smoothed, (j,))
                if ending:
                    value = where(last == step, load(nodes, (j, 0)) * power_of_two(load(nodes, (j, 1))), value)
                store(later, (group, j), value)
                store(weights, (t, emits[j]), minimum(load(weights, (t, emits[j])) + value * counted, 1.0))
            if len(passed) and any_lane(length == step):
                for j in range(states):
                    store(passed, (group, j), where(length == step, load(later, (group, j)), load(passed, (group, j))))


@kernel
def viterbi(
    block: np.ndarray,
    spans: Any,
    edges: Any,
    varying: np.ndarray,
    message: np.ndarray,
    exits: np.ndarray,
    scores: np.ndarray,
    kept: np.ndarray,
) -> None:
    """Put each node's best score, less the step's best, in `kept` (steps, nodes, 1), and add to `scores`."""
    steps, own, _ = spans
    first, source, _, _, emits = edges
    states, keep = len(emits), int(len(kept) > 1)
    for group in range(len(own)):
        length, prior = load(own, (group,)), message[group]
        peaks = filled_like(length, 0.0)
        for t in range(steps[group], steps[group + 1]):
            nodes, step = kept[t * keep], t - steps[group]
            peak = filled_like(length, -np.inf)
            for j in range(states):
                value = load(prior, (j,)) + load(block, (t, emits[j]))
                store(nodes, (j, 0), value)
                peak = maximum(value, peak)
            peaks += where(length > step, peak, 0.0)
            for j in range(states):
                store(nodes, (j, 0), load(nodes, (j, 0)) - peak)
            for j in range(len(nodes) - 1, -1, -1):
                best = filled_like(length, -np.inf)
                for edge in range(first[j], first[j + 1]):
                    best = maximum(load(nodes, (source[edge], 0)) + _factor(edges, varying, t, edge, best), best)
                if j < states:
                    store(prior, (j,), best)
                else:
                    store(nodes, (j, 0), best)
            if len(exits) and any_lane(length == step + 1):
                for j in range(states):
                    store(exits, (group, j), where(length == step + 1, load(prior, (j,)), load(exits, (group, j))))
        store(scores, (group,), load(scores, (group,)) + peaks)


@inline
def _choose(values: np.ndarray, powers: np.ndarray, count: int, uniform: float) -> tuple[int, float]:
    """The best of `count` log values if `uniform` is negative; else a draw, and what is left of the uniform."""
    chosen = 0
    if uniform < 0:
        for i in range(1, count):
            chosen = i if values[i] > values[chosen] else chosen
        return chosen, uniform
    top, mass = -np.inf, 0.0
    for i in range(count):
        top = max(top, powers[i])
    for i in range(count):
        values[i] *= power_of_two(powers[i] - top)
        mass += values[i]
    left = uniform * mass
    for i in range(count):
        if values[i] > 0:
            chosen = i
            if left < values[i]:
                break
            left -= values[i]
    return chosen, left / values[chosen]


@kernel
def backtrack(
    kept: np.ndarray,
    spans: Any,
    edges: Any,
    varying: np.ndarray,
    uniforms: np.ndarray,
    later: np.ndarray,
    path: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """As for dense chains, but lane by lane, so every array has an axis of lanes, of length 1 for scalars."""
    steps, _, total = spans
    first, source, factor, power, emits = edges
    values, powers, states, drawing = scratch[0], scratch[1], len(emits), len(uniforms) > 0
    for group in range(len(total)):
        for t in range(steps[group + 1] - 1, steps[group] - 1, -1):
            for lane in range(path.shape[1]):
                node, remaining = int(later[group, lane]), total[group, lane] - 1 - (t - steps[group])
                uniform = uniforms[t, lane] if drawing else -1.0
                if remaining == 0:
                    for j in range(states):
                        values[j], powers[j] = kept[t, j, 0, lane], kept[t, j, -1, lane]
                    node, _ = _choose(values, powers, states, uniform)
                while remaining > 0:
                    begin, count = first[node], first[node + 1] - first[node]
                    for i in range(count):
                        weight = varying[t, begin + i, lane] if len(varying) else factor[begin + i]
                        value = kept[t, source[begin + i], 0, lane]
                        values[i] = value * weight if drawing else value + weight
                        powers[i] = kept[t, source[begin + i], -1, lane] + power[begin + i]
                    chosen, uniform = _choose(values, powers, count, uniform)
                    node = source[begin + chosen] if count else 0  # no way in: the sequence is impossible
                    if node < states:
                        break
                later[group, lane] = path[t, lane] = node
