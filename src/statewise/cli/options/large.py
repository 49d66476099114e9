"""When and where a command reads its files a piece at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from statewise.errors import InputError, import_extra
from statewise.limits import check_memory

if TYPE_CHECKING:
    from statewise.cli.options.reading import Reading
    from statewise.out_of_core import Scan

_BYTES_PER_CELL = 64  # to read a table whole: its bytes, the frame, the numbers, and the answers
_SECONDS_TO_CONNECT = 10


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
    def opened(self, paths: Sequence[str], reading: Reading, model: Any = None) -> Iterator[Scan | None]:
        """The files as a scan, for a saved `model` if there is one; None if they are to be read whole."""
        implied = self.joined or self.scheduler is not None
        if implied and self.scan is False:
            raise InputError("--no-scan cannot go with --joined or --scheduler, which are about a scan")
        if not (implied or self.scan or (self.scan is None and _is_too_large(paths))):
            yield None
            return
        from statewise.cli.scans import scan_for

        with ExitStack() as stack:
            client = None if self.scheduler is None else stack.enter_context(_connect(self.scheduler))
            yield scan_for(paths, reading, model, joined=self.joined, client=client)


LARGE = Large()


def _is_too_large(paths: Sequence[str]) -> bool:
    from statewise.io.sources import expand

    if not all(file.lower().endswith(".parquet") for path in paths for file in expand(path)):
        return False
    from statewise.io.parquet import Files

    try:
        files = Files.at(list(paths))
    except InputError:
        return False  # reading them says why
    try:
        check_memory(_BYTES_PER_CELL * files.rows * len(files.schema), "reading the files")
    except InputError:
        return True
    return False


def _connect(address: str) -> Any:
    try:
        return import_extra("distributed", "dask").Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: cannot reach a Dask scheduler at {address!r}: {error}") from error
