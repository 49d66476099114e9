"""A library of format 1 keeps its faults' models. What is unknown now follows from the excerpts that it holds."""

from statewise.storage import Record, migration


@migration("FaultCalibration")
def _calibration(old: Record) -> None:
    old.arguments = {name: old.arguments[name] for name in ("window", "accuracy", "temperature", "rows")}


@migration("Diagnoser")
def _diagnoser(old: Record) -> object:
    if "models_" not in old.fitted:
        return None
    healthy = old.fitted.pop("healthy_")
    old.fitted |= {"cycle_": None, "time_step_": None, "discriminates_": False}
    library = old.build()
    return library if healthy is None else library.add("healthy", healthy.data)
