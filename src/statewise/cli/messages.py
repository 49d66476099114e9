"""Notes and progress on standard error, and text made safe for a terminal."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Control characters, and those that reverse the direction of what follows. Python and Polars both read this.
CONTROLS = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_FLAGS = {  # the library's arguments that the command line spells otherwise
    "max_iter": "--max-iter",
    "n_init": "--starts",
    "random_state": "--seed",
    "false_alarm_rate": "--false-alarm-rate",
    "lead_time": "--lead-time",
    "n": "--rows",
}
_REMEDIES = {"with stays": "with --stays", "a prepare step": "--prepare"} | {
    name: _FLAGS[name] for name in ("max_iter", "n_init")
}


def with_flags(refusal: str) -> str:
    """A refusal of one of the library's arguments, as that of the flag which set it."""
    name, must, rest = refusal.partition(" must ")
    return _FLAGS.get(name, name) + must + rest


def remedy_with_flags(remedy: str) -> str:
    """The library's advice in the command line's words."""
    return re.sub("|".join(_REMEDIES), lambda found: _REMEDIES[found[0]], remedy)


def printable(text: object) -> str:
    """Text with whatever would act on a terminal spelled out."""
    return re.sub(CONTROLS, lambda found: found[0].encode("unicode_escape").decode(), str(text))


def inert_json(json: str) -> bytes:
    """JSON with the control characters escaped that it would allow as they are."""
    if not json.isascii():
        json = re.sub(rf"(?!\n){CONTROLS}", lambda found: f"\\u{ord(found[0]):04x}", json)
    return json.encode()


def note(*lines: str, style: str = "dim") -> None:
    """Tell the person something that is not the result."""
    for line in map(printable, lines):
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            Console(file=sys.stderr).print(Text(line, style))
        else:
            print(line, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(first_stage: str) -> Iterator[Callable[[str, int, int], None] | None]:
    """The `progress` argument of a fit: a bar on a terminal, which leaves no trace, and None elsewhere."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(file=sys.stderr), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(first_stage, total=None)

        def advance(stage: str, done: int, most: int) -> None:
            # A bar that is once full stops its clock, and other stages may follow.
            bar.update(task, description=f"{printable(stage)} ({done:,})", completed=done, total=max(most, done) + 1)

        yield advance
