"""What format 1 held in plain dictionaries, for models, their streams and classifiers, is now in typed records."""

from typing import TYPE_CHECKING, Any

from statewise.storage import Record, migration

if TYPE_CHECKING:
    from statewise.stream.memory import Memory
    from statewise.stream.rows import SavedRows


def _memory(old: dict[str, Any]) -> "Memory":
    from statewise.stream.memory import Memory

    return Memory(old["log_start"], old["history"], old["messages"], old["seen"], old["recent"], old.get("beliefs", {}))


def _rows(old: dict[str, Any]) -> "SavedRows":
    from statewise.stream.rows import SavedRows

    return SavedRows(old["values"], old["columns"], old["levels"])


@migration("Tracker")
def _tracker(old: Record) -> None:
    old.fitted["memory_"] = _memory(old.fitted["memory_"])


@migration("DriftingStream")
def _drifting_stream(old: Record) -> None:
    old.fitted["before_"], old.fitted["block_"] = _memory(old.fitted["before_"]), list(map(_rows, old.fitted["block_"]))


@migration("HMM")
def _online_em(old: Record) -> None:
    from statewise.stream.online import OnlineState, Tail, WarmStart

    if (state := old.fitted.get("online_")) is None:
        return
    if (tail := state.pop("ending", None)) is not None:
        state["tail"] = Tail(_rows(tail), tail["allowed"], _memory(tail["memory"]), tail["inputs"])
    if (kept := state.pop("early", None)) is not None:
        state["warm_start"] = WarmStart(_rows(kept), kept["lengths"], kept["labels"], kept["fitted"])
    old.fitted["online_"] = OnlineState(**state)


@migration("HMM")
def _facts(old: Record) -> None:
    from statewise.analysis.checks import DataChecks
    from statewise.learn.record import FitRecord

    if (facts := old.fitted.pop("facts_", None)) is None:
        return

    def kept(*names: str) -> dict:
        return {name: facts[name] for name in names if name in facts}

    of_search = kept("rows", "sequences", "starts", "agreement", "collapsed", "chosen", "capped")
    of_data = kept("columns", "flicker", "alike", "residuals", "averages", "trending")
    old.fitted["fit_record_"] = FitRecord(
        state_rows=facts.get("state rows"), sticky=facts.get("steadied", False), **of_search
    )
    old.fitted["data_checks_"] = DataChecks(state_rows=facts.get("checked state rows"), **of_data)


@migration("HMM", "Monitor", "Prognoser", "Diagnoser")
def type_read_options(old: Record) -> None:
    """Turn the dictionary into a `ReadOptions`."""
    if "reading_" in old.fitted:
        old.fitted["reading_"] = Record("ReadOptions", old.fitted["reading_"]).build()


@migration("Classifier")
def _held_out(old: Record) -> None:
    if "held_out_" in old.fitted:
        held = old.fitted["held_out_"]
        old.fitted["held_out_"] = Record("HeldOutSequences", held).build() if held else None
