"""Saving and loading: a versioned JSON file that holds data only."""

from statewise.storage.atomic import write_atomically
from statewise.storage.document import dumps, load, loads
from statewise.storage.stored import Stored

__all__ = ["Stored", "dumps", "load", "loads", "write_atomically"]
