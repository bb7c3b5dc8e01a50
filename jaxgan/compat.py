"""Keeps the names that members of classes had in the first release working."""

from typing import Any


class Renamed:
    """An old name for the member `new`. A subclass may still override the old name."""

    def __init__(self, new: str) -> None:
        self.new = new

    def __get__(self, instance: object, owner: type) -> Any:
        return getattr(owner if instance is None else instance, self.new, self)


def carry_overrides(subclass: type, base: type) -> None:
    """What `subclass` defines under an old name of `base` also goes under the new name."""
    for old, alias in vars(base).items():
        if isinstance(alias, Renamed) and old in vars(subclass):
            setattr(subclass, alias.new, vars(subclass)[old])
