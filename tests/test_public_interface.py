"""Every public class, function and method has numpydoc and real types, and no package uses another's private names."""

import ast
import inspect
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

import statewise as sw

SOURCE = Path(sw.__file__).parent


def exported():
    for name in dir(sw):
        if inspect.ismodule(value := getattr(sw, name)):
            yield from ((f"{name}.{inner}", getattr(value, inner)) for inner in value.__all__)
        else:
            yield name, value


def methods(cls):
    for name, member in inspect.getmembers(cls, lambda member: inspect.isfunction(member) or inspect.ismethod(member)):
        if not name.startswith("_") and (getattr(member, "__module__", None) or "").startswith("statewise"):
            yield member


def implements_a_contract(cls):
    """Whether its methods are for the library to call, as `Emission`, `Chain` and the optional protocols describe."""
    return issubclass(cls, sw.Emission | sw.Chain) and cls not in (sw.Emission, sw.Chain)


EXPORTED = dict(exported())
CLASSES = [cls for cls in EXPORTED.values() if inspect.isclass(cls) and not implements_a_contract(cls)]
METHODS = {method.__qualname__: method for cls in CLASSES for method in methods(cls)}


def faults(public, needs_example):
    if not (text := inspect.getdoc(public)):
        yield "no docstring"
        return
    if inspect.isclass(public) and not inspect.isfunction(public.__init__):
        return
    doc, signature = NumpyDocString(text), inspect.signature(public)
    parameters = {name: each for name, each in signature.parameters.items() if name not in ("self", "cls")}
    sections = ["Parameters", "Other Parameters"] + ["Attributes"] * inspect.isclass(public)
    described = {name.strip(" *") for section in sections for entry in doc[section] for name in entry.name.split(",")}
    if missing := [name for name in parameters if name not in described]:
        yield f"not under Parameters: {missing}"
    if stale := [
        name for entry in doc["Parameters"] for name in re.findall(r"\w+", entry.name) if name not in parameters
    ]:
        yield f"not in the signature: {stale}"
    returns = not inspect.isclass(public) and signature.return_annotation not in (None, "None")
    if returns and not (doc["Returns"] or doc["Yields"]):
        yield "no Returns"
    if needs_example and ">>>" not in text:
        yield "no Examples"
    takes_any_name = public is sw.Emission.replace  # the keywords are each subclass's own parameters
    if not takes_any_name and any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        yield "**options hides its arguments"
    hints = {name: each.annotation for name, each in parameters.items()} | {"return": signature.return_annotation}
    if public is sw.load:  # it gives whatever the file holds
        del hints["return"]
    if vague := [name for name, hint in hints.items() if str(hint) in ("Any", "typing.Any")]:
        yield f"typed as Any: {vague}"


@pytest.mark.parametrize("name", [*EXPORTED, *METHODS])
def test_public_names_are_documented_and_typed(name):
    found = list(faults(EXPORTED.get(name) or METHODS[name], needs_example=name in EXPORTED))
    assert not found, "; ".join(found)


def is_private(name):
    return name.startswith("_") and not name.endswith("_") and name not in ("_asdict", "_fields", "_make", "_replace")


def is_own(owner):
    return ast.unparse(owner) in ("self", "cls", "super()")


def defined(node):
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
            return name
        case ast.Attribute(owner, name, ast.Store()) if is_own(owner):
            return name


def borrowed(node, package):
    match node:
        case ast.Attribute(owner, name) if not is_own(owner):
            return [name]
        case ast.Call(ast.Name("getattr" | "setattr" | "hasattr"), [owner, ast.Constant(name), *_]) if not is_own(
            owner
        ):
            return [name]
        case ast.ImportFrom(str(module), names) if module.split(".")[:2] != ["statewise", package]:
            return [each.name for each in names]
    return []


@cache
def nodes():
    """Each node of the source, with its package and file."""
    trees = {path.relative_to(SOURCE): ast.parse(path.read_text(encoding="utf-8")) for path in SOURCE.rglob("*.py")}
    return [(path.parts[0].removesuffix(".py"), path, node) for path, tree in trees.items() for node in ast.walk(tree)]


def test_no_package_uses_private_names_of_another():
    homes = defaultdict(set)
    for package, _, node in nodes():
        homes[defined(node)].add(package)
    found = [
        f"{path}:{node.lineno} {name}"
        for package, path, node in nodes()
        for name in borrowed(node, package)
        if is_private(name) and homes[name] and package not in homes[name]
    ]
    assert not found, "; ".join(found)


def subclasses(cls):
    return {
        inner
        for child in cls.__subclasses__()
        if child.__module__.startswith("statewise.")
        for inner in {child} | subclasses(child)
    }


def classes_asked_for(node):
    match node:
        case ast.Call(ast.Name("isinstance" | "issubclass"), [_, classes]):
            return ast.unparse(classes)
        case ast.Compare(ast.Call(ast.Name("type")), _, [classes]) | ast.MatchClass(classes):
            return ast.unparse(classes)
    return ""


def test_no_upper_layer_checks_for_a_kind_of_emission_or_chain():
    concrete = {cls.__name__ for cls in subclasses(sw.Emission) | subclasses(sw.Chain)}
    found = [
        f"{path}:{node.lineno}"
        for package, path, node in nodes()
        if package not in ("emissions", "chain", "migrations")
        and concrete
        & set(re.findall(r"(?<!pl\.)(?<!nw\.)\b\w+", classes_asked_for(node)))  # those have a Categorical too
    ]
    assert not found, "; ".join(found)
