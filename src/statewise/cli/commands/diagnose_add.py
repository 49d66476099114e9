"""`statewise diagnose add`."""

import os
from dataclasses import replace
from typing import Annotated, Literal

from cyclopts import Parameter

import statewise
from statewise.cli.messages import note, progress_bar
from statewise.cli.options import READING, Files, Reading
from statewise.cli.options.output import model_destination
from statewise.cli.options.reading import load_model
from statewise.errors import InputError

EXAMPLES = (
    "faults.json inner/ --fault inner-race",
    "faults.json runs.csv --by run --labels fault --healthy normal.csv",
)


def run(
    library: str,
    files: Files,
    /,
    *,
    fault: Annotated[str | None, Parameter(metavar="NAME")] = None,
    healthy: Annotated[tuple[str, ...], Parameter(metavar="FILE", show_default=False)] = (),
    signal: Literal["auto", "vibration", "process"] | None = None,
    retune: bool = False,
    reading: Reading = READING,
) -> None:
    """Add recordings of a fault to a library, leaving its other faults as they are.

    Args:
        library: The library's file, which is made if it does not exist.
        fault: The fault in these recordings. With --labels instead, a column names each recording's fault.
        healthy: Recordings without a fault, which make "healthy" an answer. All faults are learned afresh.
        signal: Vibration is judged without its gain and offset; process data with its levels.
        retune: Choose states and lags afresh for all the faults, and learn each again.
    """
    from statewise.classify.labelled import per_sequence
    from statewise.io.options import ReadOptions

    path = model_destination(library, *files, *healthy)
    if bool(fault) == bool(reading.labels):
        raise InputError("give either --fault with a name, or --labels with the column that holds the faults")
    diagnoser = load_model(path, "Diagnoser", fitted=False) if os.path.exists(path) else statewise.Diagnoser()
    is_new, changes_signal = not diagnoser.__sklearn_is_fitted__(), signal not in (None, diagnoser.signal)
    diagnoser.set_params(signal=signal or diagnoser.signal)
    data = reading.read(files, None if is_new else diagnoser)
    read_options = ReadOptions.of(diagnoser)
    sound = replace(reading, labels=()).read(healthy, None if is_new else diagnoser, data.columns) if healthy else None
    names, truth = per_sequence(data, [fault] * len(data) if fault else reading.label_column, "fault")
    names = list(map(str, names))  # so that 7 in a column and --fault 7 are one fault
    with progress_bar("learning faults"):
        if is_new:
            diagnoser.fit(data, [names[place] for place in truth], healthy=sound)
        else:
            for place, name in enumerate(names):
                diagnoser.add(name, data.take(truth == place), healthy=sound if name == names[-1] else None)
            if retune or changes_signal:
                diagnoser.retune()
    if is_new:
        reading.save(diagnoser, path, data)
    else:
        read_options.keep_in(diagnoser)
        diagnoser.save(path)
    faults = set(diagnoser.classes_)
    note(
        f"{path!r} holds {len(faults - {'healthy'}):,} fault(s) of {diagnoser.signal_} data, with {diagnoser.states_} "
        f"state(s), {diagnoser.lags_} lag(s) and windows of {diagnoser.window_:,} rows."
        + " It can also answer 'healthy'." * ("healthy" in faults)
        + " Each recording is taken as one cycle." * bool(diagnoser.cycle_)
    )
    if len(diagnoser.classes_) > 1:
        note(f"{diagnoser.accuracy_:.1%} of held-out windows get their own fault.")
