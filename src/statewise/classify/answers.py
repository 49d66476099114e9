from statewise.classify.classifier import UNKNOWN  # noqa
