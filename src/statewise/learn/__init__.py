"""Learning parameters from data: Baum-Welch, the search for a good optimum, and model selection. `fit` is the way in."""
