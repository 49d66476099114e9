"""Format 1 kept a model's `reading_` as a plain dictionary."""

from statewise.storage import Record, migration


@migration("HMM", "Monitor", "Prognoser", "Diagnoser")
def type_read_options(old: Record) -> None:
    """Turn the dictionary into a `ReadOptions`."""
    if "reading_" in old.fitted:
        old.fitted["reading_"] = Record("ReadOptions", old.fitted["reading_"]).build()
