"""Temperature scaling of the labels' probabilities, and the novelty limit for "unknown", both from held-out sequences."""

import numpy as np
from scipy.optimize import minimize_scalar

_LENGTH_POWERS = (0.0, 0.5, 1.0)  # rows are not independent, so evidence may grow more slowly than their number
_LOG_TEMPERATURES = (-8.0, 16.0)


def posterior(log_joint: np.ndarray, rows: np.ndarray, temperature: float, power: float) -> np.ndarray:
    """Log-probabilities of the labels, softened by temperature × rows^power but never sharpened. Their order stays."""
    softened = (log_joint - log_joint.max(axis=1, keepdims=True)) / np.maximum(temperature * rows**power, 1)[:, None]
    return np.asarray(softened - np.log(np.exp(softened).sum(axis=1, keepdims=True)))


def best_temperature(log_joint: np.ndarray, rows: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The temperature and power with the least log loss.

    As in Platt's method, n sequences that are all classed rightly still leave a doubt of 1 / (n + 2).
    """
    usable = np.isfinite(log_joint[np.arange(len(truth)), truth]) & (np.isfinite(log_joint).sum(axis=1) > 1)
    if not usable.any():
        return 1.0, 0.0
    log_joint, rows, own = log_joint[usable], rows[usable], np.eye(log_joint.shape[1], dtype=bool)[truth[usable]]
    doubt = 1 / (len(rows) + 2)

    def loss(log_temperature: float, power: float) -> float:
        logs = posterior(log_joint, rows, np.exp(log_temperature), power)
        return float(-np.mean((1 - doubt) * logs[own] + doubt * np.where(own, -np.inf, logs).max(axis=1)))

    found = []
    for power in _LENGTH_POWERS:
        lowest = -power * np.log(max(rows.max(), 1))  # below it nothing is softened, and the loss is flat
        best = minimize_scalar(loss, bounds=(max(lowest, _LOG_TEMPERATURES[0]), _LOG_TEMPERATURES[1]), args=(power,))
        found.append((round(best.fun, 9), power, float(np.exp(best.x))))
    _, power, temperature = min(found)
    return temperature, power


def novelty_limit(novelties: np.ndarray, rate: float) -> float:
    """The novelty that a sequence of a known label passes at this rate; with too few to tell, a wider limit."""
    ordered = np.sort(novelties[np.isfinite(novelties)])
    if len(ordered) < 2:
        return np.inf
    rank = int(np.ceil((len(ordered) + 1) * (1 - rate)))
    if rank <= len(ordered):
        return float(ordered[rank - 1])
    # Past the largest, take the tail as exponential.
    return float(ordered[-1] + np.mean(ordered - ordered[0]) * -np.log(rate * (len(ordered) + 1)))
