"""scikit-learn's base classes. They have no types, which would let any attribute pass, so `estimator.pyi` gives some."""

from sklearn import base
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.utils import Tags

__all__ = ["BaseEstimator", "ClassifierMixin", "TransformerMixin"]


class BaseEstimator(base.BaseEstimator):
    """Every estimator here takes missing cells."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
