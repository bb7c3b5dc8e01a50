"""Naming a model's classes by name or by number."""

import abc
from collections.abc import Sequence

import numpy as np

from jaxgan.errors import UserError

Classes = Sequence[int | str] | int | str


class HasClasses(abc.ABC):
    @property
    @abc.abstractmethod
    def class_names(self) -> list[str]:
        """Empty if the model is unconditional."""

    def cycle_labels(self, count: int, classes: Classes = ()) -> np.ndarray:
        """`count` labels that cycle through `classes`."""
        if count < 1:
            raise UserError(f"The number of samples is {count}, but must be at least 1.")
        return np.resize(self.class_numbers(classes), count)

    def class_numbers(self, classes: Classes = ()) -> np.ndarray:
        """The numbers of the classes named or numbered; by default, of all of them."""
        if isinstance(classes, str | int | np.integer):
            classes = [classes]
        if not len(classes):
            return np.arange(max(len(self.class_names), 1), dtype=np.int32)
        return np.array([self._class_number(each) for each in classes], np.int32)

    def _class_number(self, name: int | str) -> int:
        names, count = self.class_names, max(len(self.class_names), 1)
        if isinstance(name, str) and name in names:
            return names.index(name)
        if str(name).isdecimal() and int(name) < count:
            return int(name)
        alike = [n for n, each in enumerate(names) if each.casefold() == str(name).casefold()]
        if len(alike) == 1:
            return alike[0]
        if not names:
            raise UserError(f"There is no class {name!r}: this model is unconditional.")
        listed = ", ".join(names[:12]) + (", ..." if count > 12 else "")
        raise UserError(f"There is no class {name!r}. Give 0 to {count - 1}, or a name: {listed}.")
