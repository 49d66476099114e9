"""The problem that the search runs on: a first-order chain in place of a richer one, and a sample of large data."""

from dataclasses import replace

import numpy as np

from statewise.chain import ChainArguments, build_chain
from statewise.data import Sequences
from statewise.engine import Labels
from statewise.learn.batch import Batch, Parameters
from statewise.learn.filling import affordable
from statewise.learn.problem import Problem

SAMPLE_ROWS = 20_000  # enough to rank optima, and a step on them takes milliseconds
_JUMP = 0.05  # the odds of one jump in continuous time against a stay, where the search begins
_ROWS_PER_STATE, _ROWS_PER_PARAMETER = 500, 5  # a large model gets a larger sample
_BLOCK_ROWS = 200  # many short blocks meet more of the states than a few long ones
_SURPRISE = 1.0  # nats a row below the worst block of the sample
_MOST_SURPRISES = 8
_BLOCKS_PER_LABEL, _MOST_KINDS_OF_LABEL = 4, 200  # so that rare labels are in the sample too


def take_blocks(
    data: Sequences, labels: Labels | None, begins: np.ndarray, lengths: np.ndarray
) -> tuple[Sequences, Labels | None]:
    """These stretches of rows, each as a sequence."""
    rows = np.arange(lengths.sum()) + np.repeat(begins - np.cumsum(lengths) + lengths, lengths)
    taken = Sequences.stacked(data.values[rows], lengths, data.columns, data.levels)
    return taken, None if labels is None else labels.take(rows)


def cut_blocks(data: Sequences, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The first rows and lengths of even blocks that cover each sequence."""
    blocks = -(-data.lengths // longest)
    owner = np.repeat(np.arange(len(data)), blocks)
    place = np.arange(len(owner)) - np.repeat(np.cumsum(blocks) - blocks, blocks)
    begins = data.offsets[owner] + place * data.lengths[owner] // blocks[owner]
    return begins, np.diff(begins, append=data.n_rows)


def sample_blocks(
    data: Sequences, labels: Labels | None, rows: int, history: int, whole: bool, rng: np.random.Generator
) -> tuple[Sequences, Labels | None]:
    """About so many rows, in blocks (or `whole` sequences) from all over the data, with some of every label."""
    if data.n_rows <= 1.5 * rows:
        return data, labels
    begins, lengths = cut_blocks(data, data.n_rows if whole else max(_BLOCK_ROWS, 20 * history))
    present = np.add.reduceat(~np.isnan(data.values).all(axis=1), begins, dtype=np.int64)
    useful = np.flatnonzero(present > history)
    count = int(np.ceil(rows * len(useful) / max(present[useful].sum(), 1)))
    if count >= len(useful):
        return data, labels
    chosen = [useful[((np.arange(count) + rng.random(count)) * len(useful) / count).astype(int)]]
    for code in range(0 if labels is None else min(len(labels.allowed), _MOST_KINDS_OF_LABEL)):
        if labels is not None and len(found := np.flatnonzero(labels.codes == code)):
            chosen.append(np.searchsorted(begins, rng.choice(found, _BLOCKS_PER_LABEL), side="right") - 1)
    blocks = np.unique(np.concatenate(chosen))
    return take_blocks(data, labels, begins[blocks], lengths[blocks])


def sampled(problem: Problem, rng: np.random.Generator) -> Problem:
    """The same emission under a first-order chain, on a sample of large data. It may be `problem` itself."""
    config, batch, (chain, emission) = problem.config, problem.batch, problem.neutral
    arguments, states = config.chain, len(config.states)
    is_first_order = arguments.kind == "chain" and not chain.takes_inputs and chain.graph().is_matrix
    if is_replaced := not is_first_order and arguments.kind not in (None, "substates"):
        allowed, jumps = np.asarray(chain.can_move), chain.can_jump
        topology = allowed | np.eye(states, dtype=bool) if allowed.shape == (states, states) else arguments.topology
        is_left_right = isinstance(arguments.topology, str) and arguments.topology == "left-right"
        arguments = ChainArguments(topology="left-right" if is_left_right else topology, substates=arguments.substates)
        if not is_left_right and (allowed & ~jumps & ~np.eye(len(jumps), dtype=bool)).any():
            odds = np.where(jumps, _JUMP, _JUMP**2 * allowed) + np.eye(states)  # so the search finds their order
            arguments = replace(arguments, transitions=odds / odds.sum(axis=1, keepdims=True))
        chain = build_chain(arguments, states, batch.shown)
    parameters = sum(emission.parameter_counts().values()) // batch.shown.values.shape[1]
    usual = SAMPLE_ROWS // (1 + emission.state_history)  # remembering earlier states makes each row cost far more
    rows = max(usual, _ROWS_PER_STATE * len(chain.owners), _ROWS_PER_PARAMETER * parameters)
    whole = not chain.graph().may_forget or (is_first_order and not chain.can_start.all())
    data, labels = sample_blocks(batch.shown, batch.labels, rows, max(emission.history, config.skip), whole, rng)
    data = affordable(data, emission, emission.history, rng)
    if data is batch.shown and arguments is config.chain:
        return problem
    frozen = problem.rules.frozen - ({"start", "transitions"} if is_replaced else set())
    if data.n_rows < batch.rows and not whole:  # a block may begin in any state
        arguments, frozen = replace(arguments, start=None), frozen - {"start"}
        chain = build_chain(arguments, states, data)
    neutral, rules = Parameters(chain, emission), replace(problem.rules, frozen=frozen, rows=data.n_rows)
    if rules.prior.sticky is not None:  # it must weigh as much against the sample as against all the rows
        sticky = np.asarray(rules.prior.sticky) * data.n_rows / problem.rules.rows
        rules = replace(rules, prior=replace(rules.prior, sticky=sticky))
    if is_replaced and config.chain.kind != "inputs":  # priors on transitions describe the real chain
        rules = replace(rules, prior=replace(rules.prior, start=None, transitions=None))
    batch = Batch(data, neutral, labels, config.n_jobs, skip=config.skip)
    return Problem(replace(config, chain=arguments), batch, rules, neutral)


def with_surprises(small: Problem, whole: Batch, found: Parameters) -> Problem | None:
    """The sample joined by the blocks of all the data that `found` explains far worse than any of it, if there are any."""
    sample = small.batch
    worst = (sample.inference.score(*sample.bind(found)) / sample.data.lengths).min()
    begins, lengths = cut_blocks(whole.data, max(_BLOCK_ROWS, 20 * found.emission.history))
    row_scores = whole.inference.filter(*whole.bind(found), probabilities=False)[1]
    means = np.add.reduceat(row_scores, begins) / lengths
    blocks = np.argsort(means, kind="stable")[:_MOST_SURPRISES]
    if not len(blocks := blocks[means[blocks] < worst - _SURPRISE]):
        return None
    more, labels = take_blocks(whole.data, whole.labels, begins[blocks], lengths[blocks])
    values, lengths = np.vstack([sample.data.values, more.values]), np.append(sample.data.lengths, more.lengths)
    if labels is not None and sample.labels is not None:
        labels = Labels(np.append(sample.labels.codes, labels.codes), labels.allowed)
    data = Sequences.stacked(values, lengths, more.columns, more.levels)
    return replace(small, batch=Batch(data, found, labels, sample.n_jobs, skip=small.config.skip))
