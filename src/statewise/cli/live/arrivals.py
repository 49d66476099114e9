"""Lines of text, as soon as they arrive."""

import codecs
import io
from collections.abc import Iterator
from typing import Any

from statewise.data.options import Dialect

LONGEST_LINE = 1 << 20  # characters; the rest is dropped, so that a source that never ends its line cannot fill memory
_BYTES_AT_ONCE = 1 << 17  # a few thousand rows: enough to spread a chunk's fixed costs, and little memory


def arrivals(source: Any, encoding: str | None) -> Iterator[list[str]]:
    """All the whole lines that have come from a binary stream since the last time. It waits only if there are none."""
    Dialect(encoding)  # refuses an unknown one
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding or "utf-8")("replace"), True)
    unfinished = ""
    while block := source.read1(_BYTES_AT_ONCE):
        *lines, unfinished = (unfinished + decoder.decode(block)).split("\n")
        unfinished = unfinished[: LONGEST_LINE + 1]
        if lines:
            yield lines
    if last := unfinished + decoder.decode(b"", final=True):
        yield [last]
