"""Results that take more than one pass of the engine: segments, forecasts, ranked paths and summaries."""
