"""`statewise watch`."""

import importlib
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, cast

from cyclopts import Parameter

from statewise.cli.messages import note
from statewise.cli.options import ModelFile
from statewise.cli.options.lists import items, single
from statewise.cli.options.output import model_destination, write_all
from statewise.cli.options.reading import LINES, Lines, load_model
from statewise.errors import InputError

EXAMPLES = ("pump.json < examples/pump.csv", "pump.json --by machine --checkpoint watch.json < feed.jsonl")


def run(
    model: ModelFile,
    /,
    *,
    checkpoint: Annotated[str | None, Parameter(metavar="FILE")] = None,
    checkpoint_every: Annotated[float, Parameter(metavar="SECONDS")] = 0,
    replay: bool = False,
    lines: Lines = LINES,
) -> None:
    """Answer each row of CSV or JSON lines on standard input with a line of JSON, at once.

    Args:
        checkpoint: Keep the stream's state in this file, and resume from it if it exists.
        checkpoint_every: The least time between checkpoints. With 0, every row that was answered is in one.
        replay: The input starts again from its first row: skip the rows that the checkpoint holds.
    """
    _import_without_pandas("sklearn.base")
    from statewise.cli.watching import Watcher, add_input_columns, count_columns, word_columns
    from statewise.io.live import LineReader, arrivals
    from statewise.io.options import Dialect, ReadOptions

    if checkpoint is None and (replay or checkpoint_every):
        raise InputError("--replay and --checkpoint-every need --checkpoint")
    if not checkpoint_every >= 0:
        raise InputError(f"--checkpoint-every must be 0 seconds or more, not {checkpoint_every}")
    path = None if checkpoint is None else model_destination(checkpoint, model, "-")
    fitted = load_model(model, "HMM", "Segmenter", "Monitor", "Prognoser")
    add_input_columns(fitted)
    lines = lines.as_fitted(fitted, None)
    width = count_columns(fitted)
    reader = LineReader(
        columns=lines.columns_for(fitted.columns_, width),
        width=width,
        words=word_columns(fitted, width),
        columns_were_given=bool(lines.columns),
        given_by=lines.keys,
        time=single("--time", lines.time),
        ignore=items(lines.ignore),
        dialect=Dialect(
            lines.encoding,
            lines.separator_character,
            lines.decimal,
            missing=items(lines.missing),
            time_format=lines.time_format,
        ),
        fitted=ReadOptions.of(fitted),
        note=note,
        tags=single("--tags", lines.tags),
    )
    watcher = Watcher(fitted, model, reader, lines.longest_gap, lines.step, bool(lines.hold))
    if path is not None and os.path.exists(path):
        watcher.resume(path)
        watcher.rows_to_skip = (watcher.steps.taken if watcher.steps else watcher.rows) if replay else 0
        note(f"Resumed from {path!r}, after {watcher.rows:,} rows.")
    if sys.stdin.isatty():
        note("Waiting for rows: a header and then CSV, or JSON lines. Ctrl-D ends.")

    due, is_unsaved, stops = 0.0, False, _Stops()
    with stops.handled():
        try:
            for arrived in arrivals(cast(io.BufferedIOBase, sys.stdin.buffer), lines.encoding):
                with stops.deferred():
                    if not (answers := watcher.answer(arrived)) and not watcher.steps:
                        continue
                    # A kill between the two writes must not cost what cannot come again: a live row, or a replayed
                    # row's answer.
                    if replay:
                        write_all([answers])
                    is_unsaved = time.monotonic() < due
                    if path is not None and not is_unsaved:
                        watcher.save(path)
                        due = time.monotonic() + checkpoint_every
                    if not replay:
                        write_all([answers])
        finally:
            if path is not None and is_unsaved and not stops.is_busy:
                watcher.save(path)
    if path is None:  # else the open steps go on in the next run
        write_all([watcher.finish()])


class _Stops:
    """Ctrl-C and SIGTERM end the command only between batches of rows, where its state is whole. A second does not wait."""

    def __init__(self) -> None:
        self.is_busy = False
        self._pending: BaseException | None = None

    @contextmanager
    def handled(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        earlier = {n: signal.signal(n, self._stop) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self.is_busy = True
        yield
        self.is_busy = False
        if self._pending is not None:
            raise self._pending

    def _stop(self, number: int, frame: object) -> None:
        waits = self.is_busy and self._pending is None
        self._pending = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        if not waits:
            raise self._pending


def _import_without_pandas(module: str) -> None:
    """scikit-learn loads pandas if it is installed. That takes tens of megabytes, and nothing here uses it."""
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            importlib.import_module(module)
        finally:
            del sys.modules["pandas"]
