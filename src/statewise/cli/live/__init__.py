"""The parts of `statewise watch`. They do without Polars, whose memory a small machine cannot spare."""
