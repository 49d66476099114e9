"""What hmmlearn's attributes and arguments are called here, for the messages that its users meet."""

ATTRIBUTES = {
    "startprob_": "start_",
    "transmat_": "transitions_",
    "means_": "emission_.means",
    "covars_": "emission_.covariances",
    "weights_": "emission_.weights",
    "emissionprob_": "emission_.probabilities",
    "lambdas_": "emission_.rates",
}
ARGUMENTS = {
    "n_components": "states",
    "n_iter": "max_iter",
    "covariance_type": "emission=Gaussian(covariance=...)",
    "min_covar": "emission=Gaussian(min_variance=...)",
    "n_mix": "emission=GaussianMixture(components=...)",
    "n_features": "emission=Categorical(symbols=...)",
    "params": "frozen, which names what is not learned",
    "init_params": "start, transitions and the emission's own arguments: a fit starts from what is given",
    "algorithm": "predict for Viterbi, or predict_proba for each row's likeliest state",
    "verbose": "fit(X, progress=...)",
    "startprob_prior": "prior=Prior(start=...)",
    "transmat_prior": "prior=Prior(transitions=...)",
    "means_prior": "prior=Prior(means=...)",
    "covars_prior": "prior=Prior(covariances=...)",
    "emissionprob_prior": "prior=Prior(symbols=...)",
}
