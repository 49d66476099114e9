from statewise.learn.problem import Training  # noqa


def training_for(model, X, y, lengths, progress=None):  # type: ignore
    return model.spec().training(X, y, lengths, progress)
