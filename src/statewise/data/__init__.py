"""Any input to `Sequences`, and results back to the caller's shape."""

from statewise.data.reader import read, read_table
from statewise.data.sequences import Sequences, as_sequences

__all__ = ["Sequences", "as_sequences", "read", "read_table"]
