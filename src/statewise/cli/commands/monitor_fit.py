"""`statewise monitor fit`."""

from typing import Annotated, Literal

from cyclopts import Parameter

import statewise
from statewise.cli.messages import note, progress_bar
from statewise.cli.options import READING, Files, Reading
from statewise.cli.options.lists import items
from statewise.cli.options.output import model_destination
from statewise.errors import InputError

EXAMPLES = (
    "healthy.csv --context load -o monitor.json",
    "healthy/ --false-alarm-rate 0.001 --limit heat=:80 -o monitor.json",
)


def run(
    files: Files,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"], metavar="MODEL")],
    false_alarm_rate: Annotated[float, Parameter(metavar="SHARE")] = 0.01,
    context: Annotated[tuple[str, ...], Parameter(metavar="COLUMN", show_default=False)] = (),
    limit: Annotated[tuple[str, ...], Parameter(metavar="SENSOR=LOW:HIGH", show_default=False)] = (),
    on_delay: Annotated[int, Parameter(metavar="ROWS")] = 3,
    hysteresis: Annotated[float, Parameter(metavar="SHARE")] = 0.1,
    merge: Annotated[int, Parameter(metavar="ROWS")] = 50,
    states: int | None = None,
    lags: int | None = None,
    likelihood: Literal["forward", "viterbi"] = "forward",
    reading: Reading = READING,
) -> None:
    """Learn what a healthy machine looks like.

    Args:
        output: The file for the monitor.
        false_alarm_rate: The share of healthy rows that may be in alarm.
        context: A column such as load, which explains the others and is not itself watched. It may be repeated.
        limit: A plain limit on a sensor. Either end may be left out, and the flag may be repeated.
        on_delay: The rows that the score must stay over its limit before an alarm begins.
        hysteresis: How far below its limit the score must fall to end an alarm.
        merge: Alarms with at most so many rows between them are listed as one.
        states: Score the likelihood with a model of so many states.
        lags: Let that model look so many rows back.
        likelihood: Score all paths through the states, or the best one.
    """
    path = model_destination(output, *files)
    if reading.labels:
        raise InputError("monitor fit takes no --labels: give it healthy rows only, and --ignore a column of labels")
    limits, model, given = _limits(limit), None, items(context) or None
    if states is not None or lags is not None:
        plain = statewise.Autoregressive(lags) if lags else statewise.Gaussian()
        model = statewise.HMM(states, statewise.Regression(given, lags=lags or 0) if given else plain)
    data = reading.read(files)
    with progress_bar("learning healthy behaviour"):
        monitor = statewise.Monitor(
            model,
            false_alarm_rate,
            context=given,
            limits=limits,
            on_delay=on_delay,
            hysteresis=hysteresis,
            merge=merge,
            likelihood=likelihood,
        ).fit(data)
    reading.save(monitor, path, data)
    note(*monitor.summary().splitlines(), f"Saved the monitor as {path!r}.")


def _limits(texts: tuple[str, ...]) -> dict[str, tuple[float | None, float | None]]:
    limits = {}
    for text in texts:
        sensor, _, ends = text.rpartition("=")
        try:
            low, high = (float(end) if end.strip() else None for end in ends.split(":"))
        except ValueError:
            raise InputError(f"--limit must look like heat=10:80 or heat=:80, not {text!r}") from None
        if sensor in limits:
            raise InputError(f"--limit names {sensor!r} twice: give both ends at once, as in heat=10:80")
        limits[sensor] = low, high
    return limits
