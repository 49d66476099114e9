"""The forward step for one row of Gaussian or autoregressive states, as a single compiled call."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import typeof

from statewise.data import Sequences
from statewise.emissions import HasLinearGaussian
from statewise.emissions.linear import NO_IMPUTATION, JointLikelihood, linear_likelihood, room_to_condition
from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels import conditioning, dense, gaussian, sparse
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.recursions import Dense, recursion_for
from statewise.engine.workspace import Workspace, flat
from statewise.stream.tracker import Tracker

_MOST_WEIGHTS = 100_000  # with more, the arithmetic outweighs the cost of the general call

RowStep = Callable[[np.ndarray, np.ndarray], float]


@inline
def _begin_step(densities: Any, carried: Any, work: Any, row: np.ndarray) -> bool:
    """Find the row's log-densities, unless they are given. False if it or one of its lags is not finite."""
    states, centre = densities
    messages, recent, _, _ = carried
    design, block, message, numbers = work
    lagged, check = len(recent), 0.0
    for state in range(messages.shape[1]):
        message[0, state] = messages[0, state]
    if numbers[3]:
        numbers[3] = 0.0
        return True
    for cell in range(len(centre)):
        design[0, cell] = (recent[cell] if cell < lagged else row[cell - lagged]) - centre[cell]
        check += design[0, cell] * 0.0
    gaussian.joint_step(states, design[0], block[0])
    return bool(check == 0.0)


@inline
def _end_step(carried: Any, work: Any, row: np.ndarray, out: np.ndarray) -> float:
    """Store the new message and return the row's score, unless the row was impossible."""
    messages, recent, seen, owners = carried
    _, block, message, numbers = work
    if not numbers[2] > -np.inf:
        return np.nan
    for state in range(messages.shape[1]):
        messages[0, state] = message[0, state]
    older = len(recent) - len(row)
    for cell in range(len(recent)):
        recent[cell] = recent[cell + len(row)] if cell < older else row[cell - older]
    seen[0] += 1
    for state in range(len(owners)):
        out[owners[state]] = min(out[owners[state]] + block[0, state], 1.0)
    return numbers[2]  # type: ignore[no-any-return]


@kernel
def _dense_step(densities: Any, carried: Any, work: Any, chain: Any, row: np.ndarray, out: np.ndarray) -> float:
    if not _begin_step(densities, carried, work, row):
        return np.nan
    (_, block, message, numbers), (steps, into, predicted) = work, chain
    spans = steps, numbers[:1], numbers[:1]
    dense.forward(block, spans, into, message, message, numbers[1:2], numbers[2:3], predicted, True, False)
    return _end_step(carried, work, row, out)  # type: ignore[no-any-return]


@kernel
def _sparse_step(densities: Any, carried: Any, work: Any, chain: Any, row: np.ndarray, out: np.ndarray) -> float:
    if not _begin_step(densities, carried, work, row):
        return np.nan
    (_, block, message, numbers), (steps, moves, kept, scratch) = work, chain
    spans = steps, numbers[:1], numbers[:1]
    sparse.forward(block, spans, moves, block[:0], message, message, numbers[1:2], numbers[2:3], kept, scratch)
    return _end_step(carried, work, row, out)  # type: ignore[no-any-return]


def _typed(function: Any, *arguments: Any) -> Any:
    """The kernel compiled for these types, so that Numba need not infer them in every call."""
    return function.compile(tuple(map(typeof, arguments)))


class _MissingCellsStep:
    """The step for a row with missing cells, in a model without lags. Its kernel is loaded at the first such row."""

    def __init__(self, joint: JointLikelihood, step: RowStep, work: tuple[np.ndarray, ...]) -> None:
        self._joint, self._step, self._block, self._numbers = joint, step, work[1][0], work[3]
        self._cells, self._densities = np.empty(joint.size), np.empty((1, joint.states, WIDTH))

    @cached_property
    def _integrate(self) -> Callable[[], None]:
        states, table = self._joint.with_effects, self._joint.table._replace(cells=flat(self._cells))
        room = room_to_condition(states, len(self._cells), Workspace())
        bound = table, NO_IMPUTATION, states, np.zeros(1, np.int64), *room, self._densities, self._densities[:0]
        return partial(_typed(conditioning.marginal_densities, *bound), *bound)

    def __call__(self, row: np.ndarray, out: np.ndarray) -> float:
        cells = row.tolist()
        if self._joint.skip or any(map(math.isinf, cells)) or not any(map(math.isnan, cells)):
            return math.nan
        if all(map(math.isnan, cells)):
            self._block[:] = 0.0
        else:
            self._cells[:] = row
            self._integrate()
            self._block[:] = self._densities[0, :, 0]
        self._numbers[3] = 1.0
        return self._step(row, out)


def compiled_step(tracker: Tracker) -> tuple[RowStep, RowStep, int] | None:
    """Steps of slot 0 for a complete row and for one with missing cells, and the row's width; None for other models.

    Each takes a contiguous row of doubles, unchecked, and zeros to add the probabilities to. It returns the row's
    score, or NaN if it has changed nothing and the row needs the general route.
    """
    (chain, emission), memory = tracker.parameters, tracker.memory
    if (
        tracker.preparing_.steps
        or chain.takes_inputs
        or emission.state_history
        or not isinstance(emission, HasLinearGaussian)
    ):
        return None
    model = emission.linear_gaussian()
    states, columns, predictors = model.slopes.shape
    if states * columns * (columns + predictors) > _MOST_WEIGHTS:
        return None
    trial = Sequences.stacked(np.zeros((1, columns)))
    joint = JointLikelihood(model, trial, linear_likelihood(model, trial, None).table.centre[:columns])
    recursion = recursion_for(chain.graph(), best=False)
    memory.make_room(1, columns)

    densities = joint.joint, joint.table.centre
    carried = memory.messages, memory.recent[0].reshape(-1), memory.seen, chain.owners.astype(np.int64)
    numbers = np.array([1.0, 0.0, 0.0, 0.0])  # steps, a scratch sum, the row's score, and whether densities are given
    work = np.empty((1, joint.size)), np.empty((1, states)), np.empty((1, recursion.states)), numbers
    moves: tuple[Any, ...]
    if isinstance(recursion, Dense):
        step, moves = _dense_step, (np.arange(2), recursion.into, np.empty((1, states)))
    else:
        scratch = np.empty((recursion.states, 2)), np.empty((states, 2))
        step, moves = _sparse_step, (np.arange(2), recursion.edges, np.empty((1, recursion.nodes, 2)), scratch)
    bound = densities, carried, work, moves
    call = partial(_typed(step, *bound, numbers, numbers), *bound)
    return call, _MissingCellsStep(joint, call, work), columns
