"""When and where a command reads its files a piece at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from statewise.cli.messages import note
from statewise.cli.options.lists import items, single
from statewise.errors import InputError, import_extra
from statewise.limits import check_memory

if TYPE_CHECKING:
    from distributed import Client

    from statewise.cli.options.reading import Reading
    from statewise.hmm import HMM
    from statewise.out_of_core import Scan

_BYTES_PER_CELL = 64  # to read a table whole: its bytes, the frame, the numbers, and the answers
_SECONDS_TO_CONNECT = 10
_SAMPLED_ROWS = 40_000  # to tell the columns' roles by
_NOT_FOR_SCANS = (
    "encoding",
    "separator",
    "decimal",
    "missing",
    "header",
    "sheet",
    "dayfirst",
    "transposed",
    "step",
    "hold",
)


@Parameter(name="*", group=Group("Large data", sort_key=4))
@dataclass(frozen=True, kw_only=True)
class Large:
    """For Parquet files.

    Args:
        scan: Read the files a piece at a time. By default that is done if they would not fit in memory.
        joined: Scan the files as parts of one table, so that a sequence may go on into the next.
        scheduler: Scan on the Dask cluster at this address, whose workers see the files at the same paths.
    """

    scan: Annotated[bool | None, Parameter(negative="--no-scan")] = None
    joined: bool = False
    scheduler: Annotated[str | None, Parameter(metavar="ADDRESS")] = None

    @contextmanager
    def opened(self, paths: Sequence[str], reading: Reading, model: HMM | None = None) -> Iterator[Scan | None]:
        """The files as a scan, for a saved `model` if there is one; None if they are to be read whole."""
        implied = self.joined or self.scheduler is not None
        if implied and self.scan is False:
            raise InputError("--no-scan cannot go with --joined or --scheduler, which are about a scan")
        if not (implied or self.scan or (self.scan is None and _is_too_large(paths))):
            yield None
            return
        with ExitStack() as stack:
            client = None if self.scheduler is None else stack.enter_context(_connect(self.scheduler))
            yield _scan(paths, reading, model, self.joined, client)


LARGE = Large()


def _scan(paths: Sequence[str], reading: Reading, model: HMM | None, joined: bool, client: Client | None) -> Scan:
    """The scan that the flags describe, after saying what was made of the files."""
    from statewise.io.cleaning import clean
    from statewise.io.long_tables import pivot
    from statewise.io.options import Dialect, ReadOptions
    from statewise.io.parquet import Files
    from statewise.io.roles import find_roles
    from statewise.names import listed
    from statewise.out_of_core import scan

    fitted_options = ReadOptions.of(model)
    time_format = reading.time_format or fitted_options.time_format
    files, labels = Files.at(list(paths), reading.keys or fitted_options.by or ()), reading.label_column
    table = files.sample(list(files.schema), _SAMPLED_ROWS)
    reading = reading.as_fitted(model, table.frame.columns)
    reading = reading if items(reading.missing) else replace(reading, missing=())
    if unusable := [name for name in _NOT_FOR_SCANS if getattr(reading, name) not in (None, ())]:
        raise InputError(f"--{unusable[0]} does not apply to files that are read a piece at a time")
    fitted = None if model is None else model.columns_
    wanted = reading.columns_for(fitted, len(fitted)) if fitted else items(reading.columns)
    if fitted and wanted != fitted:
        raise InputError("files that are read a piece at a time must have the columns that the model was fitted on")
    table = clean(table, Dialect())
    given = reading.keys, single("--time", reading.time), wanted or None, items(reading.ignore), labels
    if wide := pivot(table, Dialect(time_format=time_format), reading.tag_column, *given):
        raise InputError(
            f"{listed([wide.tags])} names the sensor of each row, and files that are read a piece at a time need a "
            'column for each: pivot them, or give --tags "" if the values are all of one sensor'
        )
    roles = find_roles(table, *given, time_format)
    if len(roles.time) > 1:
        raise InputError(
            f"the time is spread over {listed(roles.time)}, and files that are read a piece at a time need it in one "
            "column: join them, or --ignore them to count the rows as evenly spaced"
        )
    note(f"Reading {files.rows:,} rows a piece at a time.", *table.notes)
    time, gaps, longest = next(iter(roles.time), None), not reading.no_gaps, reading.longest_gap or 0
    return scan(
        files.paths,
        roles.keys,
        roles.sensors,
        time=time,
        time_format=time_format,
        labels=labels,
        gaps=gaps,
        max_gap=longest,
        joined=joined,
        client=client,
    )


def _is_too_large(paths: Sequence[str]) -> bool:
    from statewise.io.parquet import Files
    from statewise.io.sources import expand

    if not all(file.lower().endswith(".parquet") for path in paths for file in expand(path)):
        return False
    try:
        files = Files.at(list(paths))
    except InputError:
        return False  # reading them says why
    try:
        check_memory(_BYTES_PER_CELL * files.rows * len(files.schema), "reading the files")
    except InputError:
        return True
    return False


def _connect(address: str) -> Client:
    try:
        return import_extra("distributed", "dask").Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: cannot reach a Dask scheduler at {address!r}: {error}") from error
