"""One module per command: `run`, and `EXAMPLES` of what may follow its name."""
