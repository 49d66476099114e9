"""A label for each whole sequence, from one model per label."""

from statewise.classify.classifier import UNKNOWN, Classifier

__all__ = ["UNKNOWN", "Classifier"]
