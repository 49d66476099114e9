"""scikit-learn's base classes. They have no types, which would let any attribute pass, so `estimator.pyi` gives some."""

from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin

__all__ = ["BaseEstimator", "ClassifierMixin", "TransformerMixin"]
