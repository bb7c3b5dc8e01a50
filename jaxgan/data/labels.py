"""From the numbers stored with images to classes counted from 0, with names."""

import dataclasses
import logging
import posixpath
import re
from collections.abc import Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data.text import encodings
from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.settings.images import MAX_CLASSES

_log = logging.getLogger(__name__)

_MOST_CLASS_NUMBERS = 1000  # Up to here, a number that no example has is an empty class.


@dataclasses.dataclass(frozen=True, eq=False)
class Classes:
    labels: np.ndarray | None = None
    names: tuple[str, ...] = ()
    named: bool = True  # False if the names are only the stored numbers.

    def simplified(self) -> "Classes":
        """One-hot rows as class numbers."""
        if self.labels is None or self.labels.ndim == 1 or (self.labels.sum(axis=1) != 1).any():
            return self
        return dataclasses.replace(self, labels=self.labels.argmax(axis=1).astype(np.int32))

    def renumbered(self, names: tuple[str, ...], source: str) -> "Classes":
        if self.labels is None or names == self.names:
            return self
        numbers = {name: number for number, name in enumerate(names)}
        used = self.labels.nonzero()[1] if self.labels.ndim == 2 else self.labels
        unknown = [self.names[i] for i in np.unique(used) if self.names[i] not in numbers]
        if not unknown:
            new = np.array([numbers.get(name, -1) for name in self.names], np.int32)
        elif not self.named and len(self.names) <= len(names):
            new = np.arange(len(self.names), dtype=np.int32)
        else:
            raise UserError(
                f"{source} has classes that the training data lacks: {listed(unknown)}. "
                f"The training classes are: {listed(names) or 'none'}. "
                "Use data with the same class names."
            )
        if self.labels.ndim == 1:
            return Classes(new[self.labels], names)
        flags = np.zeros((len(self.labels), len(names)), np.int32)
        flags[:, new[new >= 0]] = self.labels[:, new >= 0]
        return Classes(flags, names)


@dataclasses.dataclass(frozen=True)
class Names:
    """What a source says of its classes, apart from the labels themselves."""

    names: tuple[str, ...] = ()
    first_label: int = -1  # The label of the first name, if that is stated.
    count: int = 0  # For a source that counts its classes, and so is sure of `first_label`.
    in_lists: bool = False  # Whether each example has a list of labels.
    only_numbers: bool = False  # Whether the names are only the labels from before packing.


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def natural(name: str) -> tuple[int, str, str]:
    """A key that sorts 2 before 10 and part2 before part10, and otherwise as text is sorted."""
    number = int(name) if re.fullmatch(r"-[0-9]{1,18}", name) else 0
    return number, re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name


def read_names(path: str) -> Names:
    """From a name on each line, from lines like `0:daisy`, or from a run's config.json."""
    if posixpath.basename(path) == "config.json":
        facts = storage.read_json(storage.absolute(path)).get("data", {})
        return Names(tuple(facts.get("class_names", ())))
    if problem := storage.placeholder_problem(storage.read(storage.absolute(path), 64)):
        raise UserError(f"{path} {problem}.")
    whole = storage.absolute(path)
    text = "".join(encodings.decode(whole, encodings.identify(whole), False)).removeprefix("\ufeff")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    matches = [re.fullmatch(r"(\d+)\s*:\s*(.+)", line) for line in lines]
    numbered = sorted((int(match[1]), match[2]) for match in matches if match)
    if not lines or len(numbered) < len(lines):
        return Names(tuple(lines))
    first = numbered[0][0]
    if first > 1 or [number for number, _ in numbered] != list(range(first, first + len(lines))):
        raise UserError(f"{path} must number its classes from 0 or 1, with no gap or repeat.")
    return Names(tuple(name for _, name in numbered), first)


def from_numbers(
    stored: np.ndarray, known: Names, data: ConfigDict, source: str, texts: Mapping[int, str]
) -> Classes:
    """`texts` holds the names that records give to their own labels."""
    if data.class_names_file:
        known = read_names(data.class_names_file)
    if not stored.size or (stored == -1).all():  # TFDS marks a hidden label with -1.
        return Classes()
    low, high = int(stored.min()), int(stored.max())
    count = data.num_classes or len(known.names) or known.count
    first = data.first_label
    if first < 0 or known.count:
        first = _infer_first_label(low, high, count, known, texts, source)
    limit = count or MAX_CLASSES
    if low < first or high >= first + limit:
        example = int(np.argmin(stored) if low < first else np.argmax(stored))
        raise UserError(
            f"{source} has the label {stored[example]}, outside the range {first} to "
            f"{first + limit - 1} (label {example:,} in the data). Correct the label or the list "
            "of class names, or set --config.data.num_classes or --config.data.first_label."
        )
    numbers = range(first, first + (count or high - first + 1))
    names = [texts.get(number, str(number)) for number in numbers]
    names[: len(known.names)] = known.names[: len(names)]
    named = bool(known.names or texts) and not known.only_numbers
    return Classes((stored - first).astype(np.int32), tuple(names), named)


def from_names(names: Sequence[str], data: ConfigDict, source: str) -> Classes:
    """From each example's class name. Classes are in natural order, or in a file's."""
    ordered = sorted(set(names), key=natural)
    if data.class_names_file:
        given = read_names(data.class_names_file).names
        if unknown := sorted(set(ordered) - set(given)):
            raise UserError(
                f"{data.class_names_file} lacks classes of {source}: {listed(unknown)}."
            )
        ordered = list(given)
    if 0 < data.num_classes < len(ordered):
        raise UserError(
            f"{source} has {len(ordered)} classes, so its labels are outside the range of "
            f"config.data.num_classes, {data.num_classes}. Set that to 0 to count them."
        )
    ordered += map(str, range(len(ordered), data.num_classes))
    numbers = {name: number for number, name in reversed(list(enumerate(ordered)))}
    return Classes(np.array([numbers[name] for name in names], np.int32), tuple(ordered))


def from_cells(cells: Sequence[str], data: ConfigDict, source: str) -> Classes:
    """From each example's label in a table: a class's name, or its number."""
    distinct = set(cells)
    given = read_names(data.class_names_file).names if data.class_names_file else ()
    if not all(re.fullmatch(r"0|[1-9][0-9]{0,17}", cell) for cell in distinct) or distinct <= {
        *given
    }:
        return from_names(cells, data, source)
    stored = np.array(cells, np.int64)
    told = given or data.num_classes or data.first_label >= 0
    if told or (stored.min() == 0 and stored.max() < _MOST_CLASS_NUMBERS):
        return from_numbers(stored, Names(), data, source, texts={})
    # Any other numbers, such as grades from 1 or catalogue numbers, are the classes' names.
    numbers, indices = np.unique(stored, return_inverse=True)
    return Classes(indices.astype(np.int32), tuple(map(str, numbers)))


def from_lists(
    lists: Sequence[Sequence[str]], names: Sequence[str], data: ConfigDict, source: str
) -> Classes:
    """From all the classes of each example, which are among `names`."""
    classes = from_cells(names, data, source)
    assert classes.labels is not None
    numbers = dict(zip(names, classes.labels.tolist(), strict=True))
    flags = np.zeros((len(lists), len(classes.names)), np.int32)
    for row, own in zip(flags, lists, strict=True):
        row[[numbers[name] for name in own]] = 1
    return dataclasses.replace(classes, labels=flags)


def from_flags(flags: np.ndarray, names: Sequence[str], data: ConfigDict, source: str) -> Classes:
    """From a table with a column of 0 and 1 for each class."""
    if data.class_names_file:
        names = read_names(data.class_names_file).names
    columns = tuple(names) or tuple(map(str, range(flags.shape[1])))
    if len(columns) != flags.shape[1] or data.num_classes not in (0, len(columns)):
        raise UserError(
            f"{source} has {flags.shape[1]} labels for each image. "
            "The class names and config.data.num_classes, if given, must agree with that."
        )
    if len(wrong := np.argwhere((flags != 0) & (flags != 1))):
        example, column = wrong[0]
        raise UserError(
            f"Example {example} of {source} has the label {flags[example, column]} for "
            f"{columns[column]!r}. Where an image has several labels, each must be 0 or 1."
        )
    return Classes(flags.astype(np.int32), columns, bool(names))


def _infer_first_label(
    low: int, high: int, count: int, known: Names, texts: Mapping[int, str], source: str
) -> int:
    if known.first_label >= 0:
        return known.first_label
    if low <= 0 or high > (count or MAX_CLASSES):
        return 0
    for first in (0, 1) if texts and known.names else ():
        if texts.items() <= dict(enumerate(known.names, first)).items():
            _log.info("Labels in %s start at %d, as its class names show.", source, first)
            return first
    if high == count and low == 1:
        _log.info("Labels in %s start at 1: they run from 1 to %d, one a class.", source, count)
        return 1
    if texts and not known.names:
        _log.info("Labels in %s start at 1, as in the classic ImageNet layout.", source)
        return 1
    raise UserError(
        f"The labels in {source} run from {low} to {high}, so they may be counted from 0 or from "
        "1. Say which, with --config.data.first_label=0 or --config.data.first_label=1."
    )
