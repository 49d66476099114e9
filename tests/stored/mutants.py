"""Seeded damage to saved models. For a long run: NUMBA_BOUNDSCHECK=1 python tests/stored/mutants.py COUNT [NAME ...]"""

import json
import random
import sys
import traceback
import warnings
from math import prod
from pathlib import Path

from sklearn.exceptions import NotFittedError

import statewise as sw
from statewise.storage import loads

sys.path.insert(0, str(Path(__file__).parents[1]))
from stored.answers import NAMES, answers, content, expected

ODD_VALUES = [None, True, -1, 0, 1, 3, 10**6, 10**18, 0.5, -1e300, "text", [], [1], {}, {"$": "float", "value": "nan"}]


def places(node, path=()):
    """Each (container, key, path). An array's cells count as two places, or they would crowd out the rest."""
    keys = list(node) if isinstance(node, dict) else sorted({0, len(node) - 1}) if node else []
    for key in keys:
        if key not in ("$", "shape", "dtype"):
            yield node, key, (*path, key)
            if isinstance(node[key], dict | list):
                yield from places(node[key], (*path, key))


def mutant(text, seed):
    """The file with one value dropped, swapped, resized or retyped, and what was done."""
    document, rng = json.loads(text), random.Random(seed)
    spots = list(places(document["content"]))
    arrays = [spot for spot in spots if isinstance(spot[0][spot[1]], dict) and spot[0][spot[1]].get("$") == "array"]
    change = rng.choice(["drop", "swap", "replace", "replace", *(["resize", "resize", "retype"] if arrays else [])])
    parent, key, path = rng.choice(arrays if change in ("resize", "retype") else spots)
    value = parent[key]
    if change == "drop":
        del parent[key]
    elif change == "swap":
        other, place, _ = rng.choice(spots)
        parent[key] = json.loads(json.dumps(other[place]))
    elif change == "replace":
        parent[key] = rng.choice(ODD_VALUES)
    elif change == "retype":
        value["dtype"], cast = rng.choice([("int64", int), ("bool", bool), ("float32", float), ("U9", str)])
        value["values"] = [cast(cell if isinstance(cell, int | float) else 0) for cell in value["values"]]
    else:
        shape = value["shape"]
        axis = rng.randrange(len(shape) + 1)
        shape[axis : axis + 1] = rng.choice([[], [0], [1], [sum(shape[axis : axis + 1]) + rng.choice([0, 1, 9])]])
        value["values"] = [(value["values"] or [0])[cell % max(len(value["values"]), 1)] for cell in range(prod(shape))]
    return json.dumps(document).encode(), f"{change} {'.'.join(map(str, path))}"


def faults(name, seeds):
    """An account of each mutant that neither works nor gets an InputError."""
    text, rows = content(name), expected(name)[0]
    kind = type(loads(text))
    for seed in seeds:
        damaged, change = mutant(text, f"{name} {seed}")
        try:
            if type(model := loads(damaged)) is kind:
                answers(model, rows)
        except (sw.InputError, NotFittedError):  # a file that has lost its fit holds an unfitted model
            pass
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "statewise" in frame.filename or frame is frames[0]][-1]
            yield f"{name} {seed}: {change}: {error!r:.90} at {Path(last.filename).name}:{last.lineno}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[2:] or NAMES:
        print(name, *faults(name, range(int(sys.argv[1]))), sep="\n  ", flush=True)
