"""Each damaged file either loads into consistent sequences or gets an InputError."""

import gzip
import io
import random

import numpy as np
import polars as pl
import pytest
from scipy.io import wavfile

from statewise.data import read
from statewise.errors import InputError

TRIALS = 100
SPLICES = [
    *',;\t\n\r" .-:\0é',
    "",
    "NA",
    "inf",
    "1e999",
    "9" * 20,
    "\n\n",
    "2024-01-01",
    "12:00",
    "true",
    "^.*$",
    "Total",
]
TABLE = pl.DataFrame(
    {
        "time": [f"2024-01-31 10:00:{second:02}" for second in (0, 1, 2, 5, 6, 7, 50, 51)],
        "unit": [1, 1, 1, 1, 2, 2, 2, 2],
        "x": [0.5, 1.5, None, 2.5, -1.0, 3.0, 2.0, 1.0],
        "label": list("aabbaabb"),
    }
)


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


SAMPLES = {
    "csv": TABLE.write_csv().encode(),
    "european": TABLE.write_csv(separator=";", decimal_comma=True).replace("2024-01-31", "31.01.2024").encode(),
    "clock": TABLE.write_csv(separator="\t").replace("2024-01-31 ", "").encode(),
    "seconds": TABLE.write_csv(separator=" ", null_value="NA", quote_style="never")
    .replace("2024-01-31 10:00:", "")
    .encode(),
    "tiny": b"a,b\n1,2\n",
    "json": TABLE.write_ndjson().encode(),
    "gzip": gzip.compress(TABLE.write_csv().encode(), mtime=0),
    "parquet": written(TABLE.write_parquet),
    "excel": written(TABLE.write_excel),
    "npy": written(lambda file: np.save(file, np.eye(3))),
    "wav": written(lambda file: wavfile.write(file, 8000, np.arange(9, dtype=np.int16))),
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_damaged_files(tmp_path, kind):
    rng = random.Random(kind)
    path = tmp_path / "damaged"
    for _ in range(TRIALS):
        content = bytearray(SAMPLES[kind])
        for _ in range(rng.randint(1, 4)):
            start, splice = rng.randrange(len(content) + 1), rng.choice(SPLICES).encode()
            content[start : start + rng.choice([0, len(splice), len(splice), 12, 500])] = splice
        path.write_bytes(content)
        try:
            data = read(path)
        except InputError as error:
            assert "damaged" in str(error)
            continue
        assert data.offsets[-1] == data.n_rows and data.lengths.min() > 0
        assert not np.isinf(data.values).any()
        assert data.time is None or (len(data.time), data.time.null_count()) == (data.n_rows, 0)
