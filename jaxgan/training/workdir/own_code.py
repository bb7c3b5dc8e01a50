"""A digest of the user's own task, network, loss, term or backbone, so that a resume sees an edit.

It covers the source of the registered part, and of the user's functions, classes and constants that
the part names. So a comment, or another line of the same script or notebook, is no change.
"""

import ast
import dis
import functools
import hashlib
import inspect
import linecache
import shlex
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxgan import registry, user_code
from jaxgan.errors import UserError
from jaxgan.settings import loading

_REGISTRIES: dict[str, registry.Registry[Any]] = {
    "task": registry.TASKS,
    "model.blocks": registry.GANS,
    "model.networks": registry.TRANSLATORS,
    "loss": registry.LOSSES,
    "model.backbone": registry.BACKBONES,
}


def describe(config: ConfigDict) -> dict[str, dict[str, str]]:
    """The "digest" and the "file" of each part of the user's own, by the key that names it."""
    found = {}
    for key, (parts, name) in _named_parts(config).items():
        if name in parts.added:
            part, origin = parts.added[name]
            roots: tuple[Any, ...] = (part,)
            if isinstance(part, registry.Loss):
                roots = part.critic, part.generator
            elif isinstance(part, registry.RegisteredTerm):
                roots = part.function, part.player
            digest = hashlib.sha256("\n".join(_texts(roots, (), {})).encode()).hexdigest()
            found[key] = {"digest": digest[:12], "file": origin.file}
    return found


def digests(config: ConfigDict, code: Mapping[str, Any]) -> dict[str, str]:
    """What `describe` gave, by the name that a message gives each part."""
    return {
        f"the code of your {parts.kind} {name!r}": code[key]["digest"]
        for key, (parts, name) in _named_parts(config).items()
        if key in code
    }


def require_registered(config: ConfigDict, code: Mapping[str, Any]) -> None:
    """Names the file to import. It is never run unasked, since a workdir may be a stranger's."""
    for key, (parts, name) in _named_parts(config).items():
        if name not in parts and (file := code.get(key, {}).get("file")):
            raise UserError(
                f"This run uses the {parts.kind} {name!r}, which is not registered. Import "
                f"the file that registers it, or pass --code={shlex.quote(file)}"
            )


def _named_parts(config: ConfigDict) -> dict[str, tuple[registry.Registry[Any], str]]:
    settings = loading.flatten(config)
    named = {key: (parts, settings.get(key)) for key, parts in _REGISTRIES.items()}
    if isinstance(terms := settings.get("terms"), dict):
        named |= {f"terms.{name}": (registry.TERMS, name) for name in terms}
    return {key: (parts, name) for key, (parts, name) in named.items() if isinstance(name, str)}


def _texts(values: Iterable[Any], attributes: Iterable[str], seen: dict[int, Any]) -> Iterator[str]:
    """`attributes` are the names that the code uses, which choose among a module's members."""
    for value in values:
        if isinstance(value, int | float | str):
            yield repr(value)
        elif isinstance(value, tuple):
            yield from _texts(value, (), seen)
        elif isinstance(value, types.ModuleType):
            if user_code.is_own(getattr(value, "__file__", None) or ""):
                yield from _texts(_named(vars(value), attributes), (), seen)
        elif id(value) in seen:
            continue
        elif inspect.isfunction(value) and user_code.is_own(value.__code__.co_filename):
            seen[id(value)] = value
            yield from _texts_of_function(value, seen)
        else:
            seen[id(value)] = value
            yield from _texts(_parts(value), (), seen)


def _texts_of_function(function: types.FunctionType, seen: dict[int, Any]) -> Iterator[str]:
    codes = list(_with_nested(function.__code__))
    steps = [step for code in codes for step in dis.get_instructions(code)]
    constants = [each for code in codes for each in code.co_consts if not inspect.iscode(each)]
    yield _source(function.__code__) or repr((constants, [step.opname for step in steps]))
    outer = sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    filled = {name: cell.cell_contents for name, cell in cells.items() if cell != types.CellType()}
    used = [*_named(function.__globals__, outer), *_named(filled, filled)]
    attributes = sorted({name for code in codes for name in code.co_names})
    yield from _texts([*used, *(function.__defaults__ or ())], attributes, seen)


def _parts(value: Any) -> Iterable[Any]:
    """What a container, a class or a wrapper holds."""
    if isinstance(value, dict | list):
        return value.items() if isinstance(value, dict) else value
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, property | functools.cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if isinstance(value, staticmethod | classmethod | types.MethodType):
        return [value.__func__]
    if not inspect.isclass(value):
        return [getattr(value, "__dict__", {}).get("__wrapped__", type(value))]
    members = vars(value) if user_code.is_own_class(value) else {}
    # Python and Flax add private constants of their own, which change with their versions.
    names = [name for name, member in members.items() if name[0] != "_" or callable(member)]
    return [*(members[name] for name in names), *value.__bases__]


def _named(scope: Mapping[str, Any], names: Iterable[str]) -> list[Any]:
    """A flag, a list or a dict is taken for a program's state, unless its name is in capitals."""
    return [
        scope[name]
        for name in names
        if name in scope and (name.isupper() or not isinstance(scope[name], bool | list | dict))
    ]


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _with_nested(inner)


def _source(code: types.CodeType) -> str:
    """Without comments, docstring or layout; empty if it cannot be found."""
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
    except SyntaxError:  # A notebook's cell may hold commands that are not Python.
        return ""
    found = []
    for node in nodes:
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            found.append(node)
        elif isinstance(node, ast.FunctionDef) and _first_line(node) == code.co_firstlineno:
            node.body = node.body[ast.get_docstring(node) is not None :] or [ast.Pass()]
            return ast.unparse(node)
    return "\n".join(map(ast.unparse, found))


def _first_line(function: ast.FunctionDef) -> int:
    return function.decorator_list[0].lineno if function.decorator_list else function.lineno
