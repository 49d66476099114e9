"""Where the pieces of a scan are worked on: in this process, or on a Dask cluster."""

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from itertools import islice
from typing import Any

from statewise.errors import InputError, import_extra

_AHEAD = 2  # tasks per thread that may be under way or waiting to be fetched, if their results are large


class LazyPiece:
    """A piece that `load(shared, item)` reads when a call in `map` needs it. A cluster then keeps it in memory."""

    def __init__(self, load: Callable[..., Any], shared: Any, item: Any) -> None:
        self.load = _Call(load, shared, item)
        self.future: Any = None  # of its value, while a worker keeps that


class ThisProcess:
    """Reads a piece each time that it is needed, so that only one is ever in memory."""

    def threads(self, n_jobs: int | None) -> int | None:
        """The threads that one task may use."""
        return n_jobs

    def map(
        self, function: Callable[..., Any], shared: Any, calls: Iterable[tuple[Any, ...]], large: bool = False
    ) -> Iterator[Any]:
        """`function(shared, *call)` for each call, in order."""
        for first, *others in calls:
            yield function(shared, first.load() if isinstance(first, LazyPiece) else first, *others)


class Cluster:
    """Each piece is read once, by a worker that keeps it. If that worker is lost, Dask has another read it again."""

    def __init__(self, client: Any) -> None:
        if not isinstance(client, import_extra("distributed", "dask").Client):
            raise InputError(f"client must be a dask.distributed.Client, not {client!r:.100}")
        self.client = client
        for address, found in client.run(version, "statewise", on_error="return").items():
            if isinstance(found, ImportError) or (isinstance(found, str) and found != version("statewise")):
                raise InputError(f"the worker at {address} needs statewise {version('statewise')} installed")

    def threads(self, n_jobs: int | None) -> int | None:
        """One, since Dask runs a task on each of a worker's threads."""
        return 1

    def map(
        self, function: Callable[..., Any], shared: Any, calls: Iterable[tuple[Any, ...]], large: bool = False
    ) -> Iterator[Any]:
        """`function(shared, *call)` for each call, in order. `large` results are asked for a few at a time."""
        calls, waiting = list(calls), deque[Any]()
        futures = (self._submit(function, shared, *call) for call in calls)
        try:
            waiting.extend(islice(futures, _AHEAD * max(sum(self.client.nthreads().values()), 1) if large else None))
            if not large:
                for future in waiting:  # in order, to raise the same error as one process would
                    if future.exception() is not None:
                        future.result()
                yield from self.client.gather(list(waiting))
                return
            while waiting:
                waiting.extend(islice(futures, 1))
                yield waiting[0].result()
                waiting.popleft()
        except BaseException:  # release the futures: Dask works on while one exists, and a traceback keeps them
            for future in waiting:
                future.release()
            for first, *_ in calls:
                if isinstance(first, LazyPiece) and first.future is not None:
                    first.future.release()
                    first.future = None
            raise

    def _submit(self, function: Callable[..., Any], shared: Any, first: Any, *others: Any) -> Any:
        if not isinstance(first, LazyPiece):
            return self.client.submit(_Call(function, shared, first, *others), key=_key("work"))
        if first.future is None:
            first.future = self.client.submit(first.load, key=_key("read"))
        return self.client.submit(_Call(function, shared, then=others), first.future, key=_key("work"))


class _Call:
    """A function with its arguments, which Dask would otherwise search for tasks and rebuild."""

    def __init__(self, function: Callable[..., Any], *first: Any, then: tuple[Any, ...] = ()) -> None:
        self.function, self.first, self.then = function, first, then

    def __call__(self, *lazy: Any) -> Any:
        return self.function(*self.first, *lazy, *self.then)


def _key(kind: str) -> str:
    return f"statewise-{kind}-{uuid.uuid4().hex}"


Workers = ThisProcess | Cluster
