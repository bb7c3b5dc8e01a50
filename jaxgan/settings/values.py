"""Turning what users give for a setting into the plain values that config.json stores."""

import ast
import copy
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict, FieldReference

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class Config(ConfigDict):
    """A ConfigDict whose keys can also be set to NumPy scalars and paths."""

    @classmethod
    def of(cls, keys: ConfigDict | Mapping[str, Any]) -> "Config":
        config = cls()
        is_config = isinstance(keys, ConfigDict)
        for key, value in keys.items(preserve_field_references=True) if is_config else keys.items():  # type: ignore[call-arg]
            config[key] = value
        return config

    def __setitem__(self, key: str, value: Any) -> None:
        is_group = isinstance(value, ConfigDict | Mapping)
        super().__setitem__(key, Config.of(value) if is_group else plain(value))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        object.__setattr__(self, "_recipe", state.get("_recipe"))  # See `loading.recipe_of`.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConfigDict) and self.to_dict() == other.to_dict()


class Derived(FieldReference):
    """A setting that is computed from others, and follows them until it is itself set."""

    def __init__(self, compute: Callable[..., Any], *inputs: FieldReference) -> None:
        self._compute, self._inputs = compute, inputs
        super().__init__(None, type(self._computed()))

    def get(self) -> Any:
        given = super().get()
        return self._computed() if given is None else given

    def __deepcopy__(self, memo: dict[int, Any]) -> "Derived":
        """The copy follows the copies of its inputs."""
        copied = Derived(self._compute, *copy.deepcopy(self._inputs, memo))
        copied.set(super().get())
        return copied

    def __reduce__(self) -> tuple[Any, ...]:
        return FieldReference, (self.get(),)  # A function in a config file cannot be pickled.

    def _computed(self) -> Any:
        return self._compute(*(each.get() for each in self._inputs))


def plain(value: Any) -> Any:
    """`value` with Python's numbers for NumPy's, text for paths, and tuples for lists."""
    if isinstance(value, ConfigDict | Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        value = np.asarray(value)[()]
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(plain, value))
    if isinstance(value, np.floating):
        return float(str(value))  # So that float32's 0.001 is not stored as 0.0010000000475.
    return value.item() if isinstance(value, np.generic) else value


def parse(text: str, like: Any) -> Any:
    """`text` as a value of the type of `like`. With None, the text itself decides the type."""
    if like is None or isinstance(like, dict):
        return _literal(text)
    if isinstance(like, bool):
        return _TRUTHS[text.lower()]
    if isinstance(like, int) and not text.lstrip("+-").isdigit() and float(text).is_integer():
        return int(float(text))  # Such as 1e6.
    if isinstance(like, tuple):
        items = ast.literal_eval(text) if text.startswith(("(", "[")) else text.split(",")
        items = items if isinstance(items, list | tuple) else [items]
        first = like[0] if like else ""
        return tuple(parse(str(item).strip(), first) for item in items if item != "")
    return type(like)(text)


def _literal(text: str) -> Any:
    for read in (json.loads, ast.literal_eval):
        try:
            return plain(read(text))
        except (ValueError, SyntaxError):
            continue
    return text
