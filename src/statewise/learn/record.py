"""What a fit notes about itself, for `summary` to report."""

from dataclasses import dataclass, field

from statewise.storage import Stored


@dataclass
class FitRecord(Stored, tag="FitRecord"):
    """How the search went, and what became of the states. Lists by state are in the fitted model's order."""

    rows: int = 0
    sequences: int = 0
    starts: int = 0  # starting points that were compared; 0 if there was no search
    agreement: list[float] = field(default_factory=list)  # share of rows on which each runner-up has the fit's path
    state_rows: list[float] | None = None  # expected rows in each state, if the E-step's counts show them
    collapsed: list[bool] = field(default_factory=list)  # whether each state has shrunk to the variance floor
    chosen: dict[str, int] = field(default_factory=dict)  # settings that BIC chose, such as "states" and "lags"
    capped: list[str] = field(default_factory=list)  # those of them that reached the largest value tried
    sticky: bool = False  # whether the states were found under a sticky prior
    quasi_newton_steps: int = 0  # after EM
    log_likelihood: float | None = None  # of the training data, unless that was labelled, or costly to score again
    scored_rows: int = 0  # the rows that it rests on
    checksum: str | None = None  # of the parameters that it holds for
