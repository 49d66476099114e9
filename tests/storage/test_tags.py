"""The tags in model files are fixed, whatever the classes are called.

Before a release, `python tests/storage/test_tags.py` adds the new ones to tags.txt.
"""

import importlib
from pathlib import Path

import pytest

import statewise as sw
from statewise.storage import Stored, registry

FILE = Path(__file__).parent / "tags.txt"
RELEASED = FILE.read_text().split()
for module in registry._library_modules():
    importlib.import_module(module)


def leaves(cls):
    children = [child for child in cls.__subclasses__() if registry.is_built_in(child)]
    return [leaf for child in children for leaf in leaves(child)] or [cls]


@pytest.mark.parametrize("tag", RELEASED)
def test_a_released_tag_still_names_a_class(tag):
    assert registry.TAGS[registry.find_class(tag, None)] == tag


def test_every_class_that_can_be_saved_states_its_tag():
    assert [cls for cls in leaves(Stored) if cls not in registry.TAGS] == []


def test_a_public_class_is_tagged_with_its_public_name():
    public = {name: getattr(module, name) for module in (sw, sw.prepare) for name in module.__all__}
    assert [name for name, cls in public.items() if registry.TAGS.get(cls, name) != name] == []


if __name__ == "__main__":
    FILE.write_text("".join(f"{tag}\n" for tag in sorted({*RELEASED, *registry._BUILT_IN})))
