"""What is asked of each kind of saved object."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl

import statewise as sw
from statewise.storage import loads
from statewise.stream.keyed import Keyed

FOLDER = Path(__file__).parent / "files"
# Format 1 lies in the folder itself, and each later format in a folder inside: "given", "format-2/given".
NAMES = sorted(path.relative_to(FOLDER).as_posix().removesuffix(".model.gz") for path in FOLDER.rglob("*.model.gz"))


def content(name, part="model"):
    return gzip.decompress((FOLDER / f"{name}.{part}.gz").read_bytes())


def expected(name):
    saved = loads(content(name, "answers"))
    return saved["rows"], saved["answers"]


def tolerance(name, usual):
    """A monitor of format 1 is migrated to control charts: its alarms and grades must stay, and its scores be near."""
    if "segmenter" in name:  # its features are float32, whose sums differ with the processor
        return max(usual, 1e-5)
    return 0.3 if name.startswith("monitor") else usual


def answers(model, rows):
    """A list of arrays. A stream moves on past the rows."""
    return [np.asarray(answer) for answer in _ask(model, rows) if answer is not None]


def _ask(model, rows):
    match model:
        case sw.HMM() if hasattr(model, "online_") and model.online_.tail:
            return model.score_samples(rows), model.partial_fit(rows, continues=True).transitions_
        case sw.HMM():
            return model.score_samples(rows), model.predict_proba(rows), model.predict(rows)
        case sw.StickyHDP() | sw.VariationalHMM():
            return *_ask(model.model_, rows), model.n_states_
        case sw.Segmenter():
            return model.predict_proba(rows), model.predict(rows), model.filter(rows)
        case sw.Classifier() | sw.Diagnoser():
            return model.predict_proba([rows]), model.predict([rows])
        case sw.Clusterer():
            return model.predict_proba([rows]), model.predict([rows]), model.score([rows])
        case sw.Pooled():
            return model.predict_proba(rows, units=[1]), model.score(rows, units=[1]), model.score(rows, units=["new"])
        case sw.Monitor():
            return _columns(model.assess(rows))
        case sw.Wear():
            return model.filter(rows), model.rows_until("worn", rows[:5]).mean
        case sw.Prognoser():
            return _columns(model.assess(rows, every_row=True, within=5, costs=(1, 10)))
        case sw.prepare.Step():
            return [model.transform(rows)]
        case sw.ParticleFilter():
            return [model.update(row) for row in rows]
        case sw.DelayedStream():
            return model.update_many(rows)[:3]
        case sw.Stream():
            return model.update(rows.row(0, named=True)), *model.update_many(rows[1:])
        case Keyed():
            return _columns(model.update([f"pump {row % 2}" for row in range(len(rows))], rows))
    return _columns(model.update_many(rows))


def _columns(result):
    return [column.to_numpy() for column in result] if isinstance(result, pl.DataFrame) else result
