"""Machine health: whether a unit is healthy, how worn it is, which fault it has and how long it has left."""
