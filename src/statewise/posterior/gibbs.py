"""The blocked Gibbs sampler: each sweep draws the path, the missing cells, then the parameters."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from statewise.data import Sequences
from statewise.emissions import Emission, HasConjugate
from statewise.emissions.conjugate import Conjugate, MissingCells
from statewise.engine import Labels, Statistics
from statewise.engine.compiler import kernel
from statewise.engine.threads import map_in_threads, single_threaded_blas
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Stopping
from statewise.learn.problem import FitConfig, Progress, build_problem
from statewise.posterior.chain_priors import ChainPrior, StickyPrior, count_moves
from statewise.priors import Prior, Rules
from statewise.priors.prior import as_prior
from statewise.validation import Seed, generator, whole_number

# SplitMix64 (Steele, Lea and Flood, 2014): each number depends on its index alone, so the loop runs in SIMD lanes.
_STRIDE, _FIRST_MIX, _SECOND_MIX = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_ONE_BITS = np.uint64(0x3FF0000000000000)  # with 52 random bits, a double in [1, 2)
Result = TypeVar("Result")

_FEWEST_DRAWS = 4  # R-hat needs two halves that can each vary


class Target(NamedTuple):
    """A posterior to draw from. All chains share it."""

    batch: Batch
    parameters: Parameters  # where chains start from, and the values of what is frozen
    rules: Rules
    chain_prior: ChainPrior
    conjugate: Conjugate
    gaps: MissingCells | None


def require_conjugate(model: HMM, job: str) -> None:
    """Refuse an `HMM` that has a part with no conjugate prior."""
    if not isinstance(model, HMM):
        raise InputError(f"{job} takes a statewise.HMM, not {type(model).__name__}")
    emission = getattr(model, "emission_", model.emission)
    if emission is not None and not isinstance(emission, HasConjugate):
        raise InputError(
            f"{job} cannot learn {type(emission).__name__} states, which have no conjugate prior; "
            "Categorical, Poisson, Gaussian and Autoregressive do"
        )
    settings = {
        str(model.spec().chain.kind): model.spec().chain.kind is not None,
        "bounds": model.bounds is not None,
        "shared parameters": bool(model.spec().shared),
        "single values frozen": any("[" in name for name in model.spec().frozen),
        "a stationary start": isinstance(model.start, str),
        **dict.fromkeys(getattr(emission, "non_conjugate_settings", ()), True),
        "a lasso prior": np.any(getattr(model.prior, "lasso", 0)),
    }
    for name, is_set in settings.items():
        if is_set:
            raise InputError(f"{job} cannot use a model with {name}, which has no conjugate prior")


def target_for(
    model: HMM, emission: Emission, states: list[Any], data: Sequences, labels: Labels | None = None
) -> Target:
    """The posterior of a model's parameters. What its prior leaves out is weak, since a flat prior has no draws."""
    prior, chain = replace(as_prior(model.prior), weak=True), model.spec().chain
    request = FitConfig(
        states, True, chain, emission, prior, model.spec().frozen, Stopping(0), stays=model.stays, n_jobs=model.n_jobs
    )
    problem = build_problem(request, data, labels)
    parameters = Parameters(getattr(model, "chain_", problem.neutral.chain), problem.neutral.emission)
    assert isinstance(parameters.emission, HasConjugate)
    conjugate = parameters.emission.conjugate(problem.rules)
    gaps = conjugate.missing_cells(data)
    return Target(
        problem.batch, parameters, problem.rules, ChainPrior(parameters.chain, problem.rules), conjugate, gaps
    )


class Gibbs:
    """A chain's state. `score` is the log-likelihood of the parameters that `path` was drawn with.

    Paths are drawn with missing cells integrated out, except where they serve as lags: then the last draw stands in.
    """

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng, self.parameters = target, rng, target.parameters
        self.batch = target.batch.fork()
        self.chain_prior: ChainPrior | StickyPrior = target.chain_prior
        self.completed, self._uniforms = self.batch.encoded, np.empty(self.batch.rows)

    def sweep(self) -> None:
        """Draw everything once. The parameters then belong with `path`."""
        self.draw_path()
        self.draw_parameters(*self.statistics(self.path))

    def draw_path(self) -> None:
        """Draw the path, then the missing cells."""
        _fill_uniforms(self.rng.integers(2**64, dtype=np.uint64), self._uniforms.view(np.uint64), self._uniforms)
        scores, self.path = self.batch.path(self.parameters, self._uniforms)
        self.score = float(scores.sum())
        if (gaps := self.target.gaps) is not None:
            self.completed = gaps.filled(self.parameters.emission, self.path, self.rng)
            if self.parameters.emission.history:
                self.batch.encoded = self.completed

    def statistics(self, path: np.ndarray) -> tuple[Statistics, Statistics]:
        """A path's counts for the chain, and its sums for the emission."""
        conjugate, gaps = self.target.conjugate, self.target.gaps
        counts = count_moves(path, self.batch.data.offsets, conjugate.states)
        if gaps is not None and gaps.idle.any():
            path = np.where(gaps.idle, -1, path)
        return counts, conjugate.statistics(self.completed, self.batch.data.offsets, path, self.batch.n_jobs)

    def draw_parameters(self, counts: Statistics, sums: Statistics) -> None:
        """Draw the chain and the emission."""
        self.parameters = Parameters(
            self.chain_prior.draw(self.parameters.chain, counts, self.rng), self.target.conjugate.draw(sums, self.rng)
        )


@kernel
def _fill_uniforms(seed: np.uint64, bits: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with numbers in [0, 1). `bits` is the same memory as unsigned integers."""
    for row in range(len(bits)):
        seed += _STRIDE
        mixed = (seed ^ (seed >> np.uint64(30))) * _FIRST_MIX
        mixed = (mixed ^ (mixed >> np.uint64(27))) * _SECOND_MIX
        bits[row] = ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(12)) | _ONE_BITS
    for row in range(len(out)):
        out[row] -= 1.0


class Schedule:
    """How many chains make how many sweeps. Each has its own random numbers, so threads do not change the result."""

    def __init__(self, draws: int, warmup: int | None, chains: int, random_state: Seed, progress: Progress | None):
        self.draws, self.chains = whole_number("draws", draws, _FEWEST_DRAWS), whole_number("chains", chains, 1)
        self.warmup = self.draws // 2 if warmup is None else whole_number("warmup", warmup, 0)
        self._rng, self._progress, self._done, self._lock = generator(random_state), progress, 0, threading.Lock()

    def run(self, chain: Callable[[int, np.random.Generator], Result], n_jobs: int | None) -> list[Result]:
        """What `chain` returns for each chain's number and generator."""
        generators = self._rng.spawn(self.chains)
        with single_threaded_blas():
            return map_in_threads(lambda index: chain(index, generators[index]), range(self.chains), n_jobs)

    def sweep(self, gibbs: Gibbs) -> None:
        """Make one more sweep, and report it."""
        gibbs.sweep()
        if self._progress is not None:
            with self._lock:
                self._done += 1
                self._progress("sampling", self._done, self.chains * (self.warmup + self.draws))


def noise_prior(emission: Emission, data: Sequences, n_jobs: int | None) -> Prior:
    """Every state's noise leans towards what the weak prior expects of a single state.

    The weak prior itself expects the states to divide the data's variance, and so pays spare ones to cut a regime up.
    """
    blank = emission.replace(**dict.fromkeys(emission.parameters))
    return target_for(HMM(n_jobs=n_jobs), blank, [0], data).conjugate.noise_prior()
