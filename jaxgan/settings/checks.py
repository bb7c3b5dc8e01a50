"""Checks on config values, which name the key at fault. Keys may be dotted."""

import math
from collections.abc import Callable, Collection
from typing import Any

from ml_collections import ConfigDict

from jaxgan.errors import UserError


def require(config: ConfigDict, holds: Callable[[Any], bool], what: str, *keys: str) -> None:
    for key in keys:
        if not holds(config[key]):
            raise UserError(f"config.{key} is {config[key]!r}, but must be {what}.")


def at_least(config: ConfigDict, minimum: float, *keys: str) -> None:
    require(config, lambda value: minimum <= value < math.inf, f"at least {minimum}", *keys)


def positive(config: ConfigDict, *keys: str) -> None:
    require(config, lambda value: 0 < value < math.inf, "above 0", *keys)


def within(config: ConfigDict, low: float, high: float, *keys: str) -> None:
    require(config, lambda value: low <= value < high, f"at least {low} and below {high}", *keys)


def one_of(config: ConfigDict, choices: Collection[Any], *keys: str) -> None:
    listed = ", ".join(map(repr, choices))
    require(config, lambda value: value in choices, f"one of {listed}", *keys)


def variant(name: str, *known: str) -> None:
    """For a config file: refuses a name after its colon that is not one of `known`."""
    if name and name not in known:
        listed = ", ".join(f":{each}" for each in known) or "none"
        raise UserError(f"This config has no variant :{name}. It has: {listed}.")
