"""Parse each file format into a table."""

import base64
import codecs
import io
import os
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from functools import partial

import numpy as np
import polars as pl
import webencodings

from statewise.errors import InputError
from statewise.io.delimited import read_delimited
from statewise.io.header import HEAD_ROWS, find_header
from statewise.io.json_tables import read_json
from statewise.io.options import Dialect, option
from statewise.io.table import Table
from statewise.limits import check_limit, check_memory, refuse_polars_after_fork
from statewise.names import listed, name_list, numbered, quoted

_JSON = re.compile(rb'\s*((\[\s*)?\{\s*"|\[\s*\[)')
_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_ODD_OFFSET = re.compile(rb"[-+]\d\d:?(?!00)\d\d\0")
_OFFSET = re.compile(r"[-+]\d")
_WORKBOOK_DAY_ZERO = date(1899, 12, 31)


def parse(content: bytes, path: str, dialect: Dialect, keys: Collection[str]) -> Table:
    """The first bytes tell the format, so that standard input and misnamed files work too."""
    if not content:
        raise InputError("the file is empty")
    for kind, (signature, reader) in _FORMATS.items():
        if re.match(signature, content, re.S):
            with _refusing_damage(kind):
                return reader(content, dialect)
    if suffix := re.search(r"\.(parquet|xlsx|np[yz]|mat|wav)$", path, re.I):
        raise InputError(f"the file is damaged, or is not a {suffix[0]} file")
    text = _as_utf8(content, dialect.encoding or "utf-8")
    if _JSON.match(text):
        with _refusing_damage("JSON"):
            return read_json(text.strip())
    return read_delimited(text, dialect, keys)


@contextmanager
def _refusing_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # none of the readers lists what it raises
        cause = str(error).partition("\n")[0]
        raise InputError(f"cannot be read as {kind}, and may be damaged: {cause!r}") from error


def _as_utf8(content: bytes, encoding: str) -> bytes:
    advice = f"if it is text, name its encoding with {option('encoding')}, such as cp1252, gb18030 or utf-16-le"
    try:
        if encoding != "utf-8" or not content.isascii():  # spares the usual file two copies
            codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
            content = webencodings.decode(content, codec, "strict")[0].encode()
    except UnicodeError as error:
        raise InputError(f"the file is not {encoding} text: {advice}") from error
    if (place := (text := content.rstrip(b"\0")).find(b"\0")) >= 0:  # a logger may pad the end of its file
        line = text.count(b"\n", 0, place) + 1
        raise InputError(f"line {line} holds a zero byte, so the file is damaged or is not {encoding} text: {advice}")
    return text


@contextmanager
def scanned_parquet(source: str | io.BytesIO) -> Iterator[pl.LazyFrame]:
    """A Parquet file, with stamps at an offset such as +05:30 in UTC. Polars panics at those unless it is told not to."""
    refuse_polars_after_fork()
    if _ODD_OFFSET.search(base64.b64decode(pl.read_parquet_metadata(source).get("ARROW:schema", ""))):
        os.environ.setdefault(_ANY_ZONE, "1")
    scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    odd = [
        name for name, dtype in scan.collect_schema().items() if _OFFSET.match(getattr(dtype, "time_zone", "") or "")
    ]
    yield scan.with_columns(pl.col(odd).dt.convert_time_zone("UTC")) if odd else scan


def _read_parquet(content: bytes, dialect: Dialect) -> Table:
    with scanned_parquet(io.BytesIO(content)) as scan:
        check_memory(16 * scan.select(pl.len()).collect().item() * len(scan.collect_schema()), "reading the file")
        return Table(scan.collect())


def _read_matlab(content: bytes, dialect: Dialect) -> Table:
    """The one array, or arrays with the same number of rows side by side. Single numbers and text are left out."""
    from scipy.io import loadmat

    if content.startswith(b"MATLAB 7.3"):
        raise InputError("it is a MATLAB 7.3 file, which is HDF5: save it again with save(..., '-v7')")
    arrays = dict(_numeric_arrays(loadmat(io.BytesIO(content), simplify_cells=True), ""))
    chosen = {name: array for name, array in arrays.items() if f"{name}.".startswith(f"{dialect.sheet or name}.")}
    if len(chosen) == 1 and (only := next(iter(chosen.values()))).ndim > 1:
        return from_array(only)
    if len({len(array) for array in chosen.values()}) != 1 or any(array.ndim > 2 for array in chosen.values()):
        held = f"the arrays {listed([*arrays])}: name one with {option('sheet')}" if arrays else "no array of numbers"
        raise InputError(f"the file holds {held}")
    columns, has_one_struct = dict[str, pl.Series](), len({path.rpartition(".")[0] for path in chosen}) == 1
    for path, array in chosen.items():
        name = path.rpartition(".")[2] if has_one_struct else path
        columns |= {name if array.ndim == 1 else f"{name}_{each.name}": each for each in from_array(array).frame}
    return Table(pl.DataFrame(columns))


def _numeric_arrays(value: object, path: str) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays within structs and cells, under names such as "run.2.speed"."""
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for name, part in value.items():
            if not str(name).startswith("__"):
                yield from _numeric_arrays(part, f"{path}.{name}".lstrip("."))
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size > 1:
        yield path, value


def _read_archive(content: bytes, dialect: Dialect) -> Table:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_memory(sum(member.file_size for member in archive.infolist()), "unpacking the file")
        if not all(name.endswith(".npy") for name in archive.namelist()):
            return _read_workbook(content, dialect)
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        name = dialect.sheet or (arrays.files[0] if len(arrays.files) == 1 else None)
        if name not in arrays.files:
            raise InputError(f"the file holds the arrays {listed(arrays.files)}: name one with {option('sheet')}")
        return from_array(arrays[name])


def _read_npy(content: bytes, dialect: Dialect) -> Table:
    return from_array(np.load(io.BytesIO(content), allow_pickle=False))


def from_array(array: np.ndarray) -> Table:
    """An array's fields, or its columns named by number from 1."""
    if array.dtype.names:
        return Table(pl.from_numpy(array))
    if not 1 <= array.ndim <= 3 or not array.size or array.dtype.kind not in "biufUS":
        raise InputError(f"an array of {array.dtype} with shape {array.shape} is not rows of numbers or symbols")
    check_limit("columns", width := array.shape[-1] if array.ndim > 1 else 1)
    check_memory(8 * array.size, "converting the array")
    cells = array.reshape(-1, width).astype(str if array.dtype.kind in "US" else np.float64, copy=False)
    starts = np.arange(0, len(cells), array.shape[1] if array.ndim == 3 else len(cells))
    return Table(pl.DataFrame(dict(zip(numbered(width), cells.T, strict=True))), starts=starts)


def _read_wav(content: bytes, dialect: Dialect) -> Table:
    from scipy.io import wavfile

    with warnings.catch_warnings():
        warnings.simplefilter("error", wavfile.WavFileWarning)  # the file is cut short
        warnings.filterwarnings("ignore", "Chunk .* not understood", wavfile.WavFileWarning)
        rate, samples = wavfile.read(io.BytesIO(content))
    if rate <= 0:
        raise InputError("the WAV file states no sampling rate")
    if samples.dtype.kind in "iu":  # full scale becomes ±1, whatever the bit depth
        samples = samples / 2.0 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
    frame = from_array(samples).frame
    return Table(frame.insert_column(0, pl.Series("seconds", np.arange(frame.height) / rate)))


def _read_workbook(content: bytes, dialect: Dialect) -> Table:
    import fastexcel

    book = fastexcel.read_excel(content)
    if dialect.sheet is not None and dialect.sheet not in book.sheet_names:
        raise InputError(f"{option('sheet')}: no sheet {quoted(dialect.sheet)} among {listed(book.sheet_names)}")
    heads = {
        name: book.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=HEAD_ROWS + (dialect.header or 0), dtypes="string"
        )
        for name in name_list(dialect.sheet) or book.sheet_names
    }
    sizes = {name: head.total_height * head.width for name, head in heads.items()}  # a cover or notes are smaller
    name = max(heads, key=lambda name: (heads[name].visible == "visible" and sizes[name] > 0, sizes[name]))
    head = heads[name]
    check_limit("columns", head.width)
    header = find_header([[cell or "" for cell in row] for row in head.to_polars().rows()], dialect)
    body = partial(book.load_sheet, name, header_row=None, skip_rows=header.first_row)
    columns = body(schema_sample_rows=None).to_polars().get_columns()
    if any(column.dtype == pl.String for column in columns):
        columns = list(map(_with_all_digits, columns, body(dtypes="float").to_polars()))
    frame = pl.DataFrame(dict(zip(header.names, map(_with_clock_readings, columns), strict=False)))
    if dialect.sheet is None and len(book.sheet_names) > 1:
        header.notes.append(
            f"Read sheet {quoted(name)} of {listed(book.sheet_names)}; {option('sheet')} picks another."
        )
    return Table(frame, np.arange(frame.height) + header.first_row + 1, notes=header.notes)


def _with_all_digits(column: pl.Series, exact: pl.Series) -> pl.Series:
    """In a column that also holds text, fastexcel spells numbers to nine decimals only."""
    if column.dtype != pl.String:
        return column
    rounded = (column.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return column.zip_with(~rounded, exact.cast(pl.String))


def _with_clock_readings(column: pl.Series) -> pl.Series:
    """Excel stores a time of day as a date-time on 31 December 1899."""
    is_clock = column.dtype == pl.Datetime and (column.dt.date() == _WORKBOOK_DAY_ZERO).all()
    return column.dt.time() if is_clock else column


_FORMATS = {
    "Parquet": (rb"PAR1[\x00-\x08\x15-\x19]", _read_parquet),
    "an Excel or .npz file": (rb"PK\x03\x04", _read_archive),
    "an Excel file": (rb"\xd0\xcf\x11\xe0", _read_workbook),
    "a .npy file": (rb"\x93NUMPY", _read_npy),
    "a MATLAB file": (rb"MATLAB \d\.\d MAT-file", _read_matlab),
    "WAV": (rb"(RIF[FX]|RF64)....WAVE", _read_wav),
}
