"""The model file as a whole: its heading, its layout and its limits."""

import codecs
import os
from typing import Any

import msgspec

from statewise.errors import InputError
from statewise.limits import check_limit, check_memory
from statewise.storage.values import decode, encode

FORMAT = "statewise"
VERSION = 2
_SIZE = "bytes in a model file"
_BLOCK = 1 << 20  # bytes read at a time, so that an endless pipe meets the size limit
_MEMORY_PER_BYTE = 10  # "0.0," takes 4 bytes of text and about 40 as a Python float in two lists


def dumps(value: Any) -> bytes:
    """The content of a model file that holds `value`."""
    try:
        content = _lay_out({"format": FORMAT, "version": VERSION, "content": encode(value, "it")}, b"\n") + b"\n"
        check_limit(_SIZE, len(content))
    except (InputError, UnicodeEncodeError) as error:
        raise InputError(f"cannot save this {type(value).__name__}: {error}") from error
    return content


def loads(content: bytes) -> Any:
    """What the content of a model file holds."""
    try:
        return _parse(content)
    except InputError as error:
        raise InputError(f"cannot load the model: {error}") from error


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote. The file holds data only: loading runs no code from it.

    Parameters
    ----------
    path : str or Path
        The file to read.

    Returns
    -------
    object
        The model, stream or step that was saved.

    Examples
    --------
    >>> sw.HMM(3).save("model.json")
    >>> sw.load("model.json").states
    3
    """
    try:
        return _parse(_read(os.fspath(path)))
    except (InputError, OSError) as error:
        raise InputError(f"cannot load {os.fspath(path)!r}: {getattr(error, 'strerror', None) or error}") from error


def _read(path: str) -> bytes:
    content = bytearray()
    with open(path, "rb") as file:
        check_limit(_SIZE, os.fstat(file.fileno()).st_size)
        while block := file.read(_BLOCK):
            content += block
            check_limit(_SIZE, len(content))
    return bytes(content)


def _parse(content: bytes) -> Any:
    check_limit(_SIZE, len(content))
    check_memory(_MEMORY_PER_BYTE * len(content), "reading it")
    try:
        document = msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8))
    except RecursionError as error:
        raise InputError("it is past the limit on levels of nesting in a model file") from error
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"it is damaged, or is not a statewise model file ({error})") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("it is not a statewise model file")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError("it is damaged: it has no format version")
    if version > VERSION:
        raise InputError(f"it has format version {version} and this statewise reads up to {VERSION}; upgrade statewise")
    try:
        return decode(document["content"], version)
    except InputError:
        raise
    except Exception as error:  # constructors get whatever the file holds, and can fail in any way
        raise InputError(f"it is damaged ({type(error).__name__}: {error})") from error


def _lay_out(node: Any, newline: bytes) -> bytes:
    """JSON with a field to a line, and the numbers of an array together on one."""
    deeper = newline + b" "
    if isinstance(node, dict) and node:
        fields = (msgspec.json.encode(key) + b": " + _lay_out(item, deeper) for key, item in node.items())
        return b"{" + deeper + (b"," + deeper).join(fields) + newline + b"}"
    if isinstance(node, list) and node and isinstance(node[0], dict):
        return b"[" + deeper + (b"," + deeper).join(_lay_out(item, deeper) for item in node) + newline + b"]"
    return msgspec.json.encode(node)
