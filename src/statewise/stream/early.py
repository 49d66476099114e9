"""The first rows of online EM, which are kept and fitted afresh: a start made from a few rows is never outgrown."""

from typing import Any

import numpy as np

from statewise.data import Sequences
from statewise.engine import Labels
from statewise.stream.rows import joined, packed, unpacked

ENOUGH_ROWS = 2_000  # for a search to tell a handful of states apart, and still a small part of a model's file


def extended(
    early: dict[str, Any], rows: Sequences, labels: Labels | None, states: list[Any], continues: bool
) -> dict[str, Any] | None:
    """The rows kept so far, and these. None once labels refer to states that were found without any."""
    earlier = early.get("labels", [])
    if labels is not None and earlier and not any(earlier):
        return None
    named: list[Any] = [None] * rows.n_rows
    if labels is not None:
        kinds = [None if kind.all() else frozenset(states[k] for k in np.flatnonzero(kind)) for kind in labels.allowed]
        named = [kinds[code] for code in labels.codes.tolist()]
    lengths = [*early.get("lengths", ()), *rows.lengths.tolist()]
    if continues and earlier:
        lengths[-2:] = [sum(lengths[-2:])]
    kept = packed(joined(unpacked(early), rows) if earlier else rows)
    return kept | {"lengths": lengths, "labels": earlier + named, "fitted": early.get("fitted", rows.n_rows)}


def is_due(early: dict[str, Any]) -> bool:
    """Whether to fit again. Waiting for twice the rows keeps all the fits together about as cheap as two."""
    return bool(len(early["labels"]) >= min(2 * early["fitted"], ENOUGH_ROWS))


def as_training(early: dict[str, Any]) -> tuple[Sequences, np.ndarray | None]:
    """The kept rows as `X` and `y`."""
    data = Sequences.stacked(early["values"], early["lengths"], early["columns"], early["levels"])
    return data, np.fromiter(early["labels"], object) if any(early["labels"]) else None
