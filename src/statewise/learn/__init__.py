"""Learning parameters from data: starting points, EM and the search for a good optimum."""
