"""A competition's sample submission, whose header, ids, order and kind of label are followed."""

import dataclasses
import logging
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxgan.data.contents import Contents
from jaxgan.data.conventions import sheets
from jaxgan.data.labels import listed
from jaxgan.data.records.file_kinds import without_suffix
from jaxgan.errors import UserError
from jaxgan.io import archives, storage
from jaxgan.tasks.classifier import submission
from jaxgan.tasks.classifier.model import ClassifierModel
from jaxgan.tasks.classifier.submission import Cells

_log = logging.getLogger(__name__)

_NAME = re.compile(r"(sample.?submission[^/]*|submission.?(sample|format|example))\.csv", re.I)
_FRACTION = re.compile(r"\d*\.\d+(e-?\d+)?", re.I)
_WITHOUT = "To predict without that sample, add --like none."


def find(source: str) -> str:
    """The sample submission in `source`, or else in the folder above it. It may be empty."""
    path = storage.absolute(source)
    found = []
    if archives.is_archive(path):
        found = [at for at in Contents.of(path).others.values() if _is_sample(at)]
    for folder in filter(storage.is_folder, (path, storage.parent(path))):
        found = found or [f"{folder}/{x}" for x in storage.children(folder) if _is_sample(x)]
    if len(found) > 1:
        raise UserError(f"There are several samples: {listed(found)}. Name one with --like.")
    return found[0] if found else ""


def _is_sample(path: str) -> bool:
    return bool(_NAME.fullmatch(posixpath.basename(path)))


@dataclasses.dataclass(frozen=True)
class Sample:
    path: str
    columns: dict[str, list[str]]
    id_name: str
    images: list[int]  # For each row, its image's place in the source.

    @classmethod
    def read(cls, path: str, ids: Sequence[str], source: str) -> "Sample":
        """`ids` are those of the images of `source`."""
        if not storage.exists(at := storage.absolute(path)) or storage.is_folder(at):
            raise UserError(f"--like names no file: {path}.")
        sheet = sheets.read(at)
        columns = {name: sheet[name] for name in sheet.names}
        if len(columns) < 2 or not columns[sheet.names[0]]:
            raise UserError(f"{path} needs a header, and rows with an id and a label. {_WITHOUT}")
        # The ids are the first column that differs in every row, as a sample's labels do not.
        name = next((x for x, y in columns.items() if len({*y}) == len(y)), sheet.names[0])
        places = _places(columns[name], ids)
        if missing := [x for x, place in zip(columns[name], places, strict=True) if place < 0]:
            raise UserError(
                f"{source} has no one image for {len(missing):,} of the {len(places):,} ids of "
                f"{path}: {listed(missing, 3)}. Its own are {listed(list(ids), 3)}. Name the "
                f"images that the sample lists. {_WITHOUT}"
            )
        if extra := len(ids) - len({*places}):
            _log.warning("%d images of %s are not in %s, and are left out.", extra, source, path)
        return cls(path, columns, name, places)

    def cells(self, model: ClassifierModel, usual: str, columns: str, positive: str) -> Cells:
        """How probabilities become the other columns. `columns` and `positive` are the flags."""
        names, titles = model.class_names, [x for x in self.columns if x != self.id_name]
        by_title = _class_numbers(titles, names)
        if positive:
            if positive not in names or len(titles) > 1:
                raise UserError(
                    f"--positive is for a sample with one label, and takes one of {listed(names)}."
                )
            return submission.probabilities_of({titles[0]: names.index(positive)})
        if by_title and columns in ("", "probabilities"):
            return submission.probabilities_of(by_title)
        if columns == "probabilities" or (columns and len(titles) > 1):
            return submission.cells(names, columns)
        if len(titles) > 1:
            raise UserError(
                f"{self.path} has the columns {listed(titles)}, but the model's classes are "
                f"{listed(names)}. Give the columns the classes' names. {_WITHOUT}"
            )
        values = {*self.columns[titles[0]]} - {""}
        if model.multi_label and {*" ".join(values).split()} <= {*names}:
            return submission.flags_of(names, titles[0])
        if not (columns or values <= {*names}) and all(map(_FRACTION.fullmatch, values)):
            if names == ("0", "1") and not model.multi_label:
                return submission.probabilities_of({titles[0]: 1})
            raise UserError(
                f"{self.path} holds a probability, but not of which class. Add --positive with "
                f"one of {listed(names)}."
            )
        return submission.cells(names, columns or self._kind(values, model, usual), titles[0])

    def _kind(self, values: set[str], model: ClassifierModel, usual: str) -> str:
        """Whether a column with these values is one of names or of numbers."""
        names = model.class_names
        if not model.multi_label:
            if values and values <= {*names}:
                return "name"
            numbered = usual == "number" or all(map(str.isdecimal, names))
            if not values or (numbered and all(map(str.isdecimal, values))):
                return usual
        choice = "Add --columns=name for those names, or --columns=number for their places from 0."
        raise UserError(
            f"{self.path} has labels such as {listed(sorted(values), 3)}, but the model's classes "
            f"are {listed(names)}. {_WITHOUT if model.multi_label else choice}"
        )

    def rows(self, cells: Cells, probabilities: np.ndarray) -> Iterator[Sequence[str]]:
        """The header, and then the sample's rows. `probabilities` has a row for each of those."""
        columns = {self.id_name: self.columns[self.id_name]} | cells(probabilities)
        order = [*self.columns] if columns.keys() == self.columns.keys() else [*columns]
        yield order
        yield from zip(*(columns[name] for name in order), strict=True)


def _class_numbers(titles: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The class that each column is named for. It is empty unless each is named for its own."""
    for spelling in (str, sheets.plain):
        numbers = {spelling(name): number for number, name in enumerate(names)}
        if len(numbers) == len(names) and {*map(spelling, titles)} <= numbers.keys():
            return {title: numbers[spelling(title)] for title in titles}
    return {}


def _places(wanted: Sequence[str], ids: Sequence[str]) -> list[int]:
    """Where each wanted id is in `ids`, or -1, by the strictest spelling that finds the most."""

    def stem(name: str) -> str:
        return without_suffix(posixpath.basename(name))

    def places(spelling: Callable[[str], str]) -> list[int]:
        found: dict[str, int] = {}
        for place, name in enumerate(map(spelling, ids)):
            found[name] = -1 if name in found else place
        return [found.get(spelling(name), -1) for name in wanted]

    # The last is for a spreadsheet, which drops the zeros before a number.
    spellings = str, without_suffix, stem, lambda name: re.sub(r"^0+(?=\d+$)", "", stem(name))
    return min(map(places, spellings), key=lambda found: found.count(-1))
