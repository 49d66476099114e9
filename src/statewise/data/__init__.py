"""Any input as `Sequences`, and results back in the shape of the input."""

from statewise.data.reader import read, read_table
from statewise.data.sequences import Data, Labels, Sequences, as_sequences

__all__ = ["Data", "Labels", "Sequences", "as_sequences", "read", "read_table"]
