"""All that `watch` knows of each kind of model: what it reads, and what it says of a row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from statewise.emissions.columns import column_keys, column_places
from statewise.names import name_list

Fields = dict[str, list[Any]]  # each field of the output lines, with a value for every row of a chunk


def state_fields(stream: Any, filtered: Any) -> Fields:
    """The likeliest state given the rows so far, every state's probability, and how likely the row was."""
    states, probabilities = stream.states, filtered.probabilities
    names = name_list(states)
    return {
        "state": [states[place] for place in probabilities.argmax(axis=1).tolist()],
        "probabilities": [dict(zip(names, row, strict=True)) for row in probabilities.tolist()],
        "log_likelihood": filtered.scores.tolist(),
    }


def table_fields(stream: Any, table: Any) -> Fields:
    """The columns of a stream that answers with a table."""
    return dict(table.drop("sequence", strict=False).to_dict(as_series=False))


# By the model's public class: its stream, and that stream's answers for a chunk, to fields.
FIELDS: dict[str, Callable[[Any, Any], Fields]] = {
    "HMM": state_fields,
    "Monitor": table_fields,
    "Prognoser": table_fields,
}


def count_columns(model: Any) -> int:
    """The width of a row. A model whose parameters were given has no record of it, but can show one."""
    first = model.steps_[0] if getattr(model, "steps_", None) else model
    return int(getattr(first, "n_features_in_", 0) or np.size(model.sample(1, 0)[0]))


def text_columns(model: Any) -> frozenset[int]:
    """The places of the columns whose symbols are words."""
    if not hasattr(model, "emission_") or model.steps_:
        return frozenset()
    emission, width = model.emission_, count_columns(model)
    names = model.columns_ or getattr(emission, "columns", None)
    found: set[int] = set()
    for columns, part in getattr(emission, "parts", {range(width): emission}).items():
        if (symbols := getattr(part, "symbols", None)) is not None:
            places = column_places("the model", column_keys("the model's columns", columns), names, width)
            cells = zip(places, np.atleast_1d(symbols[0]).tolist(), strict=False)
            found |= {place for place, cell in cells if isinstance(cell, str)}
    return frozenset(found)
