"""A whole fit. Settings that were left open are chosen by BIC, stepping up from the simplest model."""

from collections.abc import Sequence
from dataclasses import replace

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
_PATIENCE = 2  # steps up that may fail to improve BIC before the choice is made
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
        for rules in sticky_stages(problem) if outcome.record.sticky else [problem.rules]:
            outcome = run_final_em(replace(problem, rules=rules), replace(outcome, run=Run(outcome.run.parameters)))
        return problem, outcome


def _choose_and_fit(training: Training, rng: np.random.Generator) -> tuple[Problem, Outcome]:
    config, fits = training.config, CandidateFits(training, rng)
    ranges = {name: _values_to_try(name, fits) for name in config.emission.open_choices}
    most = max(1, min(_MOST_STATES, fits.data.n_rows // _ROWS_PER_STATE))
    counts = [len(config.states)] if config.states else list(range(1, most + 1))
    best = Candidate(counts[0], tuple((name, values[0]) for name, values in ranges.items()))
    fits.compare_after(max(ranges.get("lags", [0])[-1], fits.emission_of(best).history))
    for done, states in enumerate(counts):
        if config.progress is not None:
            config.progress("choosing a model", done, len(counts))
        rival = best._replace(states=states)
        for name, values in ranges.items():
            rival = _best_setting(fits, rival, name, values)
        best = min(best, rival, key=fits.cost)
        if states - best.states >= _PATIENCE + bool(ranges):
            break
    fits.require_fitted(best)
    problem, outcome = fits.refit_best(best, solver=solve_sticky if should_be_sticky(fits, best) else solve)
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


def _best_setting(fits: CandidateFits, start: Candidate, name: str, values: Sequence[int]) -> Candidate:
    """The candidate with the best value of one setting, stepping down and then up from its value in `start`."""
    best = start
    for direction, patience in [(-1, 1), (1, _PATIENCE)]:
        place, failures = values.index(dict(start.settings)[name]) + direction, 0
        while 0 <= place < len(values) and failures < patience:
            rival = start._replace(settings=tuple((dict(start.settings) | {name: values[place]}).items()))
            best = min(best, rival, key=fits.cost)
            place, failures = place + direction, 0 if best is rival else failures + 1
    return best
