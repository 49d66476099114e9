"""A whole fit. Settings that were left open are chosen by BIC, growing the simplest model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.learn.baum_welch import Run, Stopping
from statewise.learn.candidates import Candidate, CandidateFits, lags_to_try
from statewise.learn.problem import Problem, Training
from statewise.learn.search import Outcome, run_final_em, solve
from statewise.learn.sticky import should_be_sticky, solve_sticky, sticky_stages
from statewise.validation import is_automatic

_MOST_STATES = 10
_MOST_COMPONENTS = 6
_PATIENCE = 2  # steps in a row that may fail to improve BIC before the choice is made
_CLEAR_GAIN = 0.25  # of BIC's charge for a state; a step that gains less may only have run EM a little further
_ROWS_PER_STATE = 3


def fit_model(training: Training, rng: np.random.Generator) -> tuple[Problem, Outcome]:
    """Choose whatever was left open, search for a good optimum, and run EM to the end on all the data."""
    config = training.config
    with single_threaded_blas():
        if config.states and not config.emission.open_choices and not is_automatic(config.stays):
            problem = training.build_full_problem(config)
            return problem, solve(problem, rng)
        if training.problem_builder is None and training.checkpoint_writer is None:
            return _choose_and_fit(training, rng)
        # Choose and search in memory. Only the final run reads the files, or writes checkpoints.
        found, outcome = _choose_and_fit(replace(training, config=replace(config, stopping=Stopping(0))), rng)
        problem = training.build_full_problem(replace(found.config, stopping=config.stopping))
        for stage in sticky_stages(problem) if outcome.record.sticky else [problem]:
            outcome = run_final_em(stage, replace(outcome, run=Run(outcome.run.parameters)))
        return problem, outcome


def _choose_and_fit(training: Training, rng: np.random.Generator) -> tuple[Problem, Outcome]:
    config, fits = training.config, CandidateFits(training, rng)
    ranges = {name: _values_to_try(name, fits) for name in config.emission.open_choices}
    most = max(1, min(_MOST_STATES, fits.data.n_rows // _ROWS_PER_STATE))
    simplest = Candidate(len(config.states) or 1, tuple((name, values[0]) for name, values in ranges.items()))
    fits.compare_after(max(ranges.get("lags", [0])[-1], fits.emission_of(simplest).history))
    best = _best_settings(fits, simplest, ranges, _PATIENCE)
    if not config.states:
        best = _best_states(fits, best, ranges, most)
    if not config.states and best.states < most and best.settings != simplest.settings:
        # Lags and components can stand in for states, and so hide them from a split.
        rival = _best_states(fits, simplest, {}, most)
        if fits.cost(rival := min(rival, rival._replace(settings=best.settings), key=fits.cost)) < fits.cost(best):
            best = _best_states(fits, _best_settings(fits, rival, ranges, 1), ranges, most)
    fits.require_fitted(best)
    solver = partial(solve_sticky, fits.solver_for(best)) if should_be_sticky(fits, best) else None
    problem, outcome = fits.refit_best(best, solver=solver)
    chosen = {name: int(value) for name, value in best.settings} | ({} if config.states else {"states": best.states})
    caps = {"states": _MOST_STATES} | {name: values[-1] for name, values in ranges.items() if len(values) > 1}
    outcome.record.chosen, outcome.record.capped = chosen, [name for name in chosen if chosen[name] == caps.get(name)]
    return problem, outcome


def _values_to_try(name: str, fits: CandidateFits) -> Sequence[int]:
    if name == "lags":
        return lags_to_try(fits.data)
    if name == "components":
        return range(1, _MOST_COMPONENTS + 1)
    raise InputError(f"the emission's {name} cannot be chosen from the data: give it a value")


def _best_states(fits: CandidateFits, best: Candidate, ranges: dict[str, Sequence[int]], most: int) -> Candidate:
    """Add states while that improves BIC. Merging a failed step back gives the smaller model another chance."""
    failures, progress = 0, fits.training.config.progress
    while failures < _PATIENCE and best.states < most:
        if progress is not None:
            progress("choosing a model", best.states, most)
        is_unsound, bic = before = fits.cost(best)
        price = fits.fitted[best].price if best in fits.fitted else 0.0
        # One state gives its splits little to go by, so their failure is checked with a search.
        rival = fits.searched(best._replace(states=2)) if failures and best.states == 1 else fits.grown(best, most)
        rival = _best_settings(fits, rival, ranges, _PATIENCE if best.states == 1 else 1)
        while fits.cost(rival) >= before and rival.states > max(best.states, 2):
            rival = fits.shrunk(rival)
        best, goal = min(best, rival, key=fits.cost), (is_unsound, bic - _CLEAR_GAIN * 2 * price)
        if fits.cost(best) >= goal or best.states == most:
            while best.states > 2 and fits.cost(rival := fits.shrunk(best)) < fits.cost(best):
                best = rival
            best = _best_settings(fits, best, ranges, _PATIENCE if best.states < most else 1)
        failures = 0 if fits.cost(best) < goal else failures + 1
    return best


def _best_settings(fits: CandidateFits, best: Candidate, ranges: dict[str, Sequence[int]], patience: int) -> Candidate:
    """The candidate with the best value of each setting, stepping down and then up from its value in `best`."""
    fits.cost(best)
    for name, values in ranges.items():
        start = best
        for direction in (-1, 1):
            place, failures = values.index(dict(start.settings)[name]) + direction, 0
            while 0 <= place < len(values) and failures < patience:
                rival = start._replace(settings=tuple((dict(start.settings) | {name: values[place]}).items()))
                best = min(best, rival, key=fits.cost)
                place, failures = place + direction, 0 if best is rival else failures + 1
    return best
