"""A label for each whole sequence, from one model per label."""

from statewise.classify.estimator import Classifier

__all__ = ["Classifier"]
