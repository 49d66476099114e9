"""Generalised linear states: logistic, Poisson and multinomial logistic regression on input columns."""
