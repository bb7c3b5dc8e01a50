"""Finding a config file, overriding its keys, and checking the result."""

import ast
import difflib
import inspect
import pathlib
import types
from collections.abc import Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from jaxgan import files
from jaxgan.errors import UserError
from jaxgan.settings import classifier, gan, language

_TASKS = {"gan": gan, "language": language, "classifier": classifier}
MODES = ("train_and_eval", "train", "eval", "continuous_eval")

_PACKAGE = pathlib.Path(__file__).parents[1]
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Reads `FILE.py[:variant]` and sets dotted keys. Strings are parsed as the key's type."""
    file, variant = split_name(name)
    config = _run_config_file(_locate(file), variant)
    customise(config, overrides or {})
    return config.lock()


def customise(config: ConfigDict, overrides: Mapping[str, Any]) -> None:
    for key, value in overrides.items():
        override(config, key, value)
    check(config)


def split_name(name: str) -> tuple[str, str]:
    file, colon, variant = name.rpartition(":")
    return (file, variant) if colon and not variant.endswith(".py") else (name, "")


def check(config: ConfigDict) -> None:
    if config.get("task") not in _TASKS:
        raise UserError(
            f"config.task must be one of {', '.join(_TASKS)}. Start from a task's defaults, such "
            "as jaxgan.settings.gan.defaults()."
        )
    known = flatten(_TASKS[config.task].defaults())
    for key in flatten(config):
        if key not in known:
            raise _unknown_key(key, known)
    _TASKS[config.task].check(config)


def override(config: ConfigDict, key: str, value: Any) -> None:
    known = flatten(config)
    if key not in known:
        raise _unknown_key(key, known)
    kind = type(known[key])
    try:
        config.update_from_flattened_dict(
            {key: _parse(value, kind) if isinstance(value, str) else value}
        )
    except (ValueError, TypeError, KeyError, SyntaxError):
        expected = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
        raise UserError(
            f"config.{key} must be {expected.get(kind, 'a list such as a,b')}, not {value!r}."
        ) from None


def flatten(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Every value, by its dotted key."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            flat.update({f"{key}.{inner}": item for inner, item in flatten(value).items()})
        else:
            flat[key] = tuple(value) if isinstance(value, list) else value
    return flat


def from_stored(stored: Mapping[str, Any]) -> ConfigDict:
    """A config from its JSON form. Keys added since it was stored take their defaults."""
    config = _TASKS[stored["task"]].defaults()
    for key, value in flatten(stored).items():
        override(config, key, value)
    return config.lock()


def _unknown_key(key: str, known: Mapping[str, Any]) -> UserError:
    same_ending = [each for each in known if each.endswith("." + key.rpartition(".")[2])]
    similar = difflib.get_close_matches(key, known, n=2, cutoff=0.7) or same_ending
    hint = f" Did you mean {' or '.join(f'config.{each}' for each in similar)}?" if similar else ""
    return UserError(f"There is no key config.{key}.{hint} docs/config.md lists them all.")


def _parse(text: str, kind: type) -> Any:
    if kind is bool:
        return _TRUTHS[text.lower()]
    if kind is int and not text.lstrip("+-").isdigit() and float(text).is_integer():
        return int(float(text))  # Such as 1e6.
    if kind is tuple:
        bracketed = text.startswith(("(", "["))
        items = ast.literal_eval(text) if bracketed else text.split(",")
        items = [items] if isinstance(items, str) else items
        return tuple(str(item).strip() for item in items if item != "")
    return kind(text)


def _locate(file: str) -> epath.Path:
    if (path := files.absolute(file)).is_file():
        return path
    # A wheel has the configs inside the package; a checkout has them beside it.
    folder = (
        _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    )
    packaged = {each.name: each for each in sorted(folder.glob("*.py"))}
    name = file.removeprefix("./").removeprefix("configs/").removesuffix(".py") + ".py"
    if name not in packaged:
        raise UserError(f"There is no config file {file}. jaxgan has: {', '.join(packaged)}.")
    return epath.Path(packaged[name])


def _run_config_file(path: epath.Path, variant: str) -> ConfigDict:
    module = types.ModuleType(path.stem)
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        takes_variant = variant or inspect.signature(module.get_config).parameters
        config = module.get_config(variant) if takes_variant else module.get_config()
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The config file {path} failed: {error!r}") from error
    if not isinstance(config, ConfigDict):
        raise UserError(f"get_config in {path} must return a ConfigDict.")
    return config
