"""Saving and loading: a versioned JSON file that holds data only."""

from statewise.storage.atomic import write_atomically
from statewise.storage.document import dumps, load, loads
from statewise.storage.registry import Record, is_built_in, migration, retire
from statewise.storage.stored import Stored

__all__ = ["Record", "Stored", "dumps", "is_built_in", "load", "loads", "migration", "retire", "write_atomically"]
