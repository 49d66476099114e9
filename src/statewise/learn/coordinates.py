"""A model's free parameters as one vector of real numbers, in which every point is a valid model."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, logit

from statewise.learn.batch import Parameters
from statewise.learn.constraints import declared, ties_of, with_values
from statewise.priors import Parameter, Rules

_WIDEST = 40.0  # the furthest move in a logarithm: a factor of 2e17, past which a sum of probabilities loses the entry


class Block:
    """The coordinates of one parameter: zero at its present value, and logarithmic where it must stay positive.

    A simplex moves by log-odds against its largest entry, and a covariance by a triangular factor that multiplies its own.

    Attributes
    ----------
    places : int array of the parameter's shape
        Each entry's position in the whole vector, or -1 if it has no coordinate.
    estimated : boolean array of that shape
        False for entries that are frozen or structural.
    """

    def __init__(self, name: str, parameter: Parameter, is_chain: bool, rules: Rules, first: int) -> None:
        self.name, self.parameter, self.is_chain = name, parameter, is_chain
        self.origin, self.support = np.asarray(parameter.value, float), parameter.support
        value, ties = self.origin, ties_of(name, parameter, rules.frozen, frozenset() if is_chain else rules.shared)
        self.groups, self.estimated = ties.groups, ~ties.held
        if self.support != "covariance":
            self.estimated = self.estimated & (np.asarray(parameter.least) < parameter.most)
        moves = self.estimated & np.isfinite(value)
        if self.support in ("positive", "probability", "simplex"):
            moves = moves & (value > 0) & ((value < 1) | (self.support != "probability"))
        if self.support == "simplex":
            self._loose, self._mass = moves, (value * moves).sum(axis=-1, keepdims=True)
            moves = moves & (np.arange(value.shape[-1]) != (value * moves).argmax(axis=-1, keepdims=True))
        if self.support == "covariance":
            self._factor, self._diagonal = np.linalg.cholesky(value), np.eye(value.shape[-1], dtype=bool)
            moves = moves & np.tri(value.shape[-1], dtype=bool)
        self._moves, self.places = moves, np.full(value.shape, -1)
        _, self._firsts, own = np.unique(ties.groups[moves], return_index=True, return_inverse=True)
        self.places[moves], self.span = first + own, slice(first, first + len(self._firsts))

    def by_coordinate(self, entries: np.ndarray | float) -> np.ndarray:
        """For each coordinate, the figure of its first entry."""
        return np.asarray(np.broadcast_to(entries, self.origin.shape)[self._moves][self._firsts])

    def limits(self) -> np.ndarray:
        """(2, coordinates): the least and the most of each. They allow the present value."""
        value, ends = self.origin, []
        for limit, widest in (self.parameter.least, -_WIDEST), (self.parameter.most, _WIDEST):
            with np.errstate(all="ignore"):
                match self.support:
                    case "real" | "angle":
                        end = limit - value
                    case "positive":
                        end = np.log(limit / value)
                    case "probability":
                        end = logit(limit) - logit(value)
                    case "covariance":  # a floor holds for each variance given the earlier columns
                        ratios = np.log(limit / np.einsum("...dd->...d", self._factor) ** 2) / 2
                        end = np.where(self._diagonal, ratios[..., None], np.nan)
                    case _:
                        end = np.full(value.shape, np.nan)
            is_open = ~np.isfinite(end) & (self.support not in ("real", "angle"))
            ends.append(self.by_coordinate(np.where(is_open, widest, end)))
        return np.array([np.minimum(ends[0], 0), np.maximum(ends[1], 0)])

    def _shifts(self, point: np.ndarray) -> np.ndarray:
        shifts = np.zeros(self.origin.shape)
        shifts[self._moves] = point[self.places[self._moves]]
        return shifts

    def _triangle(self, shifts: np.ndarray) -> np.ndarray:
        return np.where(self._diagonal, np.exp(shifts), shifts)

    def value(self, point: np.ndarray) -> np.ndarray:
        """The parameter at a point of the whole vector."""
        origin, shifts = self.origin, self._shifts(point)
        match self.support:
            case "positive":
                return np.asarray(origin * np.exp(shifts))
            case "probability":
                return np.where(self._moves, expit(logit(origin) + shifts), origin)
            case "simplex":
                odds = origin * self._loose * np.exp(shifts)
                total = odds.sum(axis=-1, keepdims=True)
                return np.where(self._loose, odds * self._mass / (total + (total == 0)), origin)
            case "covariance":
                factor = self._factor @ self._triangle(shifts)
                return np.where(self.estimated, factor @ factor.swapaxes(-1, -2), origin)
        return np.asarray(origin + shifts)

    def pulled_back(self, point: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The gradient in this block's coordinates, from that in the parameter's entries: the chain rule."""
        value = self.value(point)
        match self.support:
            case "positive":
                gradient = gradient * value
            case "probability":
                gradient = gradient * value * (1 - value)
            case "simplex":
                pulls = np.where(self._loose, gradient * value, 0.0)
                gradient = pulls - value * pulls.sum(axis=-1, keepdims=True) / (self._mass + (self._mass == 0))
            case "covariance":
                triangle = self._triangle(self._shifts(point))
                gradient = 2 * self._factor.swapaxes(-1, -2) @ gradient @ self._factor @ triangle
                gradient = np.where(self._diagonal, gradient * triangle, gradient)
        own = self.places[self._moves] - self.span.start
        return np.bincount(own, np.asarray(gradient)[self._moves], len(self._firsts))


class Coordinates:
    """All the blocks of a model. The vector of zeros is `origin` itself."""

    def __init__(self, origin: Parameters, rules: Rules) -> None:
        self.origin, self.size = origin, 0
        self.blocks: list[Block] = []
        for part in origin:
            for name, parameter in declared(part, rules).items():
                self.blocks.append(Block(name, parameter, part is origin.chain, rules, self.size))
                self.size = self.blocks[-1].span.stop
        self.limits = np.hstack([block.limits() for block in self.blocks])
        self.is_logarithmic = self._joined({block: block.support not in ("real", "angle") for block in self.blocks})
        sizes = {block: np.abs(block.origin).max(initial=0) or 1.0 for block in self.blocks}
        self.sizes = np.where(self.is_logarithmic, 1.0, self._joined(sizes))  # a first guess at each one's scale

    @staticmethod
    def _joined(figures: Mapping[Block, float]) -> np.ndarray:
        return np.concatenate([block.by_coordinate(figure) for block, figure in figures.items()])

    def at(self, point: np.ndarray) -> Parameters:
        """The model at a point."""
        chain, emission = self.origin
        moved = [block for block in self.blocks if point[block.span].any()]
        if of_chain := {block.name: block.value(point) for block in moved if block.is_chain}:
            chain = with_values(chain, of_chain)
        if of_emission := {block.name: block.value(point) for block in moved if not block.is_chain}:
            emission = with_values(emission, of_emission)
        return Parameters(chain, emission)
