"""Format 1 held the state of streams and of online EM in dictionaries. These are now typed records."""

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
