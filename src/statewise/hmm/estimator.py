"""`HMM`: its arguments, and the ways it learns."""

from typing import Any, Self

from statewise.engine.threads import single_threaded_blas
from statewise.hmm.answers import Answers
from statewise.hmm.fitting import checkpointed, set_fitted, training_for
from statewise.hmm.scanned import is_scanned
from statewise.learn.problem import Progress
from statewise.learn.search import solve
from statewise.validation import generator


class HMM(Answers):
    """A hidden Markov model. What is given is where a fit starts; a model with every parameter given needs no fit.

    Args:
        states: how many, or their names. By default those of the given parameters, else of the labels, else chosen.
        emission: what a state emits; by default `Gaussian()`, or `Categorical()` for one column of words.
        start: each state's probability at the first row, or "stationary". A zero stays zero.
        transitions: the probability of each next state (columns) from each state (rows). A zero stays zero.
        topology: "ergodic", "left-right", or a boolean matrix of allowed moves.
        durations: makes the model semi-Markov: a family's name, a table of P(a stay lasts 1, 2, ... rows), or `Durations`.
        order: how many earlier states the next one depends on.
        substates: how many hidden states make up each named one.
        inputs: columns of the data that the transitions depend on.
        stays: how many rows a stay typically lasts, as a hint to the fit; "auto" favours long stays if the data earns it.
        prior: "weak", None for plain maximum likelihood, or a `Prior`.
        bounds: `Bounds` on transitions, means and deviations.
        frozen: the parameters that a fit leaves alone.
        prepare: steps from `statewise.prepare`, which are fitted and saved with the model.
        init: the kinds of starting point to try in turn: one or several of "rows", "windows", "blocks", "slices",
            "flat", "plain", "labels" and "given".
        n_init: how many starting points to try; split and merge moves grow with it, and 1 means none.
        max_iter: the most EM steps in the final run.
        tol, patience: it stops when so many steps in a row each gain under `tol` nats a row; never if `tol` is 0.
            "auto" is 1e-6 up to 10,000 rows, and grows with the rows to 1e-4 at a million.
        random_state: seeds the search.
        n_jobs: threads; by default one per core. Results do not depend on it.

    Attributes:
        start_, transitions_, emission_, states_, n_parameters_: the model.
        history_: the objective, prior included, that each step of the final run started from.
        n_iter_, converged_, stop_reason_: how that run ended.
    """

    def __init__(
        self,
        states: Any = None,
        emission: Any = None,
        *,
        start: Any = None,
        transitions: Any = None,
        topology: Any = "ergodic",
        durations: Any = None,
        order: int = 1,
        substates: Any = 1,
        inputs: Any = None,
        stays: Any = None,
        prior: Any = "weak",
        bounds: Any = None,
        frozen: Any = (),
        prepare: Any = None,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 500,
        tol: float | str = "auto",
        patience: int = 2,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.states = states
        self.emission = emission
        self.start = start
        self.transitions = transitions
        self.topology = topology
        self.durations = durations
        self.order = order
        self.substates = substates
        self.inputs = inputs
        self.stays = stays
        self.prior = prior
        self.bounds = bounds
        self.frozen = frozen
        self.prepare = prepare
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.patience = patience
        self.random_state = random_state
        self.n_jobs = n_jobs
        self._chain_arguments().check()

    def fit(
        self, X: Any, y: Any = None, *, lengths: Any = None, progress: Progress | None = None, checkpoint: Any = None
    ) -> Self:
        """Learn from `X`. `y` names the state, or a set of allowed states, where it is known, and is None elsewhere.

        `progress` is called with a stage's name, its steps done, and the most that it may take.
        `checkpoint` names a file that keeps the steps done; the same call then carries on from there.
        A fit that fails leaves the model as it was.
        """
        scanned = is_scanned(X, lengths)
        training = X.training(self, y, progress) if scanned else training_for(self, X, y, lengths, progress)
        if checkpoint is None:
            rng = generator(self.random_state)
        else:
            training, rng = checkpointed(self, training, checkpoint)
        with single_threaded_blas():
            if training.request.states and not (training.request.emission.open_choices or training.request.steady):
                problem = training.posed(training.request)
                outcome = solve(problem, rng)
            else:
                from statewise.selection import choose

                problem, outcome = choose(training, rng)
        if scanned:
            outcome.facts["sequences"] = len(X)
        set_fitted(self, training.source, problem, outcome)
        return self

    def partial_fit(self, X: Any, y: Any = None, *, lengths: Any = None, **options: Any) -> Self:
        """Online EM: learn from these rows as well as all that came before."""
        from statewise.stream.online import partial_fit

        partial_fit(self, X, y, lengths, **options)
        return self

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """In a notebook, a model that has its parameters shows its summary."""
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self.summary()._repr_html_()}

    def stream(self, **options: Any) -> Any:
        """An object whose `update(row)` returns that row's filtered probabilities, in constant memory."""
        from statewise.stream import open_stream

        return open_stream(self, **options)
