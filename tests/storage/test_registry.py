import json
from dataclasses import dataclass

import numpy as np
import pytest

from statewise.errors import InputError
from statewise.storage import Record, Stored, dumps, loads, migration, registry, retire


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    registry._import_migrations()
    monkeypatch.setattr(registry, "_BUILT_IN", dict(registry._BUILT_IN))
    monkeypatch.setattr(registry, "_MIGRATIONS", {})


def built_in(name, tag, **fields):
    namespace = {"__module__": "statewise.somewhere", "__annotations__": fields}
    return dataclass(type(name, (Stored,), namespace, tag=tag))


def stored(tag, **arguments):
    return {"$": "object", "class": tag, "state": {"arguments": arguments, "fitted": {}}}


def opened(content, version):
    return loads(json.dumps({"format": "statewise", "version": version, "content": content}).encode())


def test_a_file_holds_the_tag_and_not_the_name():
    renamed = built_in("Renamed", "Dial", gain=float)
    assert json.loads(dumps(renamed(2.0)))["content"] == stored("Dial", gain=2.0)
    assert opened(stored("Dial", gain=2.0), 2) == renamed(2.0)


def test_two_classes_cannot_share_a_tag():
    built_in("First", "Dial")
    with pytest.raises(TypeError, match="both have the tag 'Dial'"):
        built_in("Second", "Dial")


def test_migrations_apply_to_format_1_only_and_to_subclasses():
    dial = built_in("Dial", "Dial", gain=float)
    mine = type("MyDial", (dial,), {"__module__": "mine"})

    @migration("Dial")
    def from_percent(old):
        old.arguments["gain"] /= 100

    assert opened(stored("Dial", gain=50), 1) == dial(0.5)
    assert opened(stored("MyDial", gain=50) | {"module": "mine"}, 1) == mine(0.5)
    assert opened(stored("Dial", gain=50), 2) == dial(50)


def test_a_retired_record_is_left_to_its_holder():
    dial = built_in("Dial", "Dial", gain=float)
    retire("Knob")
    migration("Panel")(lambda old: Record("Dial", {"gain": old.arguments["knob"].arguments["turn"]}).build())
    assert opened(stored("Panel", knob=stored("Knob", turn=3)), 1) == dial(3)


def test_fields_are_held_to_their_annotations():
    dial = built_in("Dial", "Dial", gain=float)
    panel = built_in("Panel", "Panel", dial=dial, scale=np.ndarray | None)
    assert loads(dumps(panel(dial(1), None))) == panel(dial(1), None)
    for wrong in (panel(1, None), panel(dial(1), [1.0])):
        with pytest.raises(InputError, match="of its Panel has the wrong type"):
            loads(dumps(wrong))
