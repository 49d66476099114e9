"""`HMM`, the estimator."""

from statewise.hmm.estimator import HMM, Decoding, PerRow

__all__ = ["HMM", "Decoding", "PerRow"]
