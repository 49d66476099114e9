"""The command line. It holds no statistics, and imports the library only inside a command, so that help is quick."""

import errno
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from statewise.cli.messages import note, with_flags
from statewise.errors import InputError, MissingExtraError

BAD_INPUT, INTERRUPTED = 2, 130
_RARE_COLLECTIONS = 100_000  # new objects between collections; importing the library makes many, and no garbage


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default that of this process, and give its exit status."""
    if arguments is not None:
        return _run(arguments)
    gc.set_threshold(_RARE_COLLECTIONS)
    status = _run(sys.argv[1:])
    gc.freeze()  # spares the last collection, which takes longer than a small job
    return status


def _run(arguments: Sequence[str]) -> int:
    """The one place where a failure becomes a message and a status."""
    try:
        from statewise.cli.app import dispatch

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where: note(f"Warning: {message}")  # type: ignore[assignment,misc]
            dispatch(arguments)
        sys.stdout.flush()
    except (InputError, MissingExtraError) as error:
        return _refuse(with_flags(str(error)))
    except MemoryError:
        return _refuse("there is not enough memory for this job")
    except BaseException as error:
        if _comes_from(error, KeyboardInterrupt):
            return INTERRUPTED
        is_closed = _comes_from(error, BrokenPipeError) or _is_closed_pipe_on_windows(error)
        if not is_closed and not isinstance(error, OSError):
            raise
        _discard_output()
        if not is_closed:  # a reader that has all it wants is no failure
            return _refuse(str(error))
    return 0


def _is_closed_pipe_on_windows(error: BaseException) -> bool:
    """There, writing to one raises EINVAL. A bad path does too, but that error has a file name."""
    return (
        sys.platform == "win32" and isinstance(error, OSError) and (error.errno, error.filename) == (errno.EINVAL, None)
    )


def _refuse(cause: str) -> int:
    note(f"statewise: {cause}", style="red")
    return BAD_INPUT


def _discard_output() -> None:
    """Python flushes standard output as it exits, which would fail again."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _comes_from(error: BaseException | None, cause: type[BaseException]) -> bool:
    """Compiled modules wrap a Ctrl-C in an error of their own, and Rich wraps a closed pipe."""
    while error is not None and not isinstance(error, cause):
        error = error.__context__
    return error is not None
