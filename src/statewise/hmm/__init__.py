"""The estimator. It checks what it is given and delegates the work."""

from statewise.hmm.estimator import HMM

__all__ = ["HMM"]
