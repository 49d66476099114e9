"""Format 1 held a classifier's held-out scores in a dictionary. That is now a typed record."""

from statewise.storage import Record, migration


@migration("Classifier")
def _held_out(old: Record) -> None:
    if "held_out_" in old.fitted:
        held = old.fitted["held_out_"]
        old.fitted["held_out_"] = Record("HeldOutSequences", held).build() if held else None
