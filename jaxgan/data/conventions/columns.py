"""Choosing the columns of a file of labels that name the images and their classes."""

import collections
import functools
import re
import shlex
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from ml_collections import ConfigDict

from jaxgan.data import splits
from jaxgan.data.conventions import sheets
from jaxgan.data.conventions.table import Label, Row, composed
from jaxgan.data.labels import listed
from jaxgan.errors import UserError

_SPLIT_COLUMN = re.compile(r"split|set|subset|dataset|partition|usage|phase")
_NOT_A_CLASS = re.compile(r"text|caption|prompt|description|url|width|height|k?fold|unnamed\d*")
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_SEPARATORS = re.compile(rf"[\s|;,{sheets.LIST_SEPARATOR}]+")
_TAGS_COLUMN = re.compile(r"tags|genres")
_PYTHON_LIST = re.compile(r"\[.*\]")
_FLAGS = {"0": "0", "1": "1", "0.0": "0", "1.0": "1", "false": "0", "true": "1"}
_MOST_NAMESAKES = 16
_NO_LABEL = {"", "-1", "nan", "NaN", "NA", "N/A", "#N/A", "null", "NULL"}


class Finder:
    """Finds images by ids that may lack the folder, the suffix, capitals or leading zeros."""

    def __init__(self, rows: Sequence[Row], folder: str) -> None:
        """`folder` is that of the file of labels, with its slash."""
        self._rows = {composed(row.file): row for row in rows}
        self._folder = folder
        self._suffixes = {path.rpartition(".")[2].casefold() for path in self._rows}
        self._suffixes |= {"jpg", "jpeg", "png", "tif", "tiff"}
        self._by_tail = functools.cache(self._index)

    def find(self, ids: Collection[str]) -> dict[str, list[Row]]:
        """The images that each id could mean. Ids may all start with folders of another machine."""
        paths = {each: each.replace("\\", "/").removeprefix("./") for each in ids if each}
        while paths:
            if found := {each: rows for each, path in paths.items() if (rows := self._match(path))}:
                return found
            paths = {each: path.partition("/")[2] for each, path in paths.items() if "/" in path}
        return {}

    def _match(self, path: str) -> list[Row]:
        if row := self._rows.get(self._folder + path):
            return [row]
        rows = self._by_tail(path.count("/") + 1).get(self._key(path), [])
        if 1 < len(rows) <= _MOST_NAMESAKES:  # Such as 1.jpg, 1.png and 01.png.
            files = [(row, f"/{composed(row.file)}") for row in rows]
            exact = [row for row, file in files if file.endswith(f"/{path}")]
            return exact or [row for row, file in files if f"/{path}." in file] or rows
        return rows

    def _index(self, depth: int) -> dict[str, list[Row]]:
        index = collections.defaultdict(list)
        for path, row in self._rows.items():
            index[self._key("/".join(path.split("/")[-depth:]))].append(row)
        return index

    def _key(self, path: str) -> str:
        stem, dot, suffix = path.casefold().rpartition(".")
        key = stem if dot and suffix in self._suffixes else path.casefold()
        number = key.removesuffix(".0")  # As pandas writes a column that has a gap.
        return number.lstrip("0") if number.isdecimal() else key


def find_images(
    columns: sheets.Columns, finder: Finder, data: ConfigDict, path: str
) -> tuple[str, dict[str, list[Row]]]:
    """The column that names images, and the images by id. It is "" if there is none."""
    names = [name for name in columns if sheets.plain(name) == sheets.plain(data.id_feature)]
    found = {name: finder.find(set(columns[name])) for name in names or columns}
    most = max(map(len, found.values()), default=0)

    def rank(name: str) -> tuple[bool, bool]:
        """A row number can match an image by chance, and a file name cannot."""
        numbers = all(map(str.isdecimal, found[name]))
        return not numbers, bool(sheets.ID_COLUMN.fullmatch(sheets.plain(name)))

    likely = [name for name in found if 2 * len(found[name]) > most]
    if not likely:
        return "", {}
    ranks = {name: rank(name) for name in likely}
    first, *rivals = [name for name in likely if ranks[name] == max(ranks.values())]
    for rival in rivals:
        pairs = zip(columns[first], columns[rival], strict=True)
        if any(a != b and found[first].get(a) != found[rival].get(b) for a, b in pairs):
            raise UserError(
                f"The columns {first!r} and {rival!r} of {path} both name images. "
                f"Choose one, as in --config.data.id_feature={shlex.quote(first)}"
            )
    return first, found[first]


def find_splits(columns: sheets.Columns) -> str:
    """The column that gives each row's split, or ""."""
    for name, cells in columns.items():
        is_named_so = _SPLIT_COLUMN.fullmatch(sheets.plain(name))
        if is_named_so and all(splits.purpose_of(cell.lower()) for cell in set(cells)):
            return name
    return ""


def is_label_name(column: str) -> bool:
    return bool(sheets.LABEL_COLUMN.fullmatch(sheets.plain(column)))


def find_labels(columns: sheets.Columns, wanted: Sequence[str], path: str) -> list[str]:
    """One column of classes, several of 0 and 1, or none. `columns` lacks those of other uses."""
    if wanted:
        by_plain = {sheets.plain(name): name for name in columns}
        found = [by_plain.get(sheets.plain(name), "") for name in wanted]
        return found if all(found) else []
    values = {name: set(cells) - _NO_LABEL for name, cells in columns.items()}
    known = list(filter(is_label_name, columns))
    likely = [name for name in known if values[name]]
    if not known:
        likely = [name for name in columns if _could_be_classes(name, values[name], columns[name])]
        flags = [name for name in columns if values[name] and _are_flags(values[name])]
        if len(flags) > 1 and set(likely) <= set(flags):
            return flags
    elif likely:  # Such as label and label_name, which say the same.
        rows = set(zip(*(columns[name] for name in likely), strict=True))
        if all(len(set(columns[name])) == len(rows) for name in likely):
            return likely[:1]
    if len(likely) > 1:
        raise UserError(
            f"Several columns of {path} could hold the labels: {listed(likely)}. Choose one with "
            "--config.data.label_features=NAME."
        )
    return likely


def _are_flags(values: Collection[str]) -> bool:
    return all(value.lower() in _FLAGS for value in values)


def _could_be_classes(name: str, values: set[str], cells: Sequence[str]) -> bool:
    other_use = _NOT_A_CLASS.fullmatch(sheets.plain(name)) or any(map(_FRACTION.fullmatch, values))
    return not other_use and 1 < len(values) <= len(cells) / 2


def read_labels(columns: sheets.Columns, data: ConfigDict, path: str) -> list[Label | None]:
    """Each row's label, from the columns that `find_labels` chose."""
    cleaned = {}
    for name, cells in columns.items():
        whole = {cell: re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell) for cell in set(cells)}
        if set(whole.values()) == {"-1", "1"}:  # As CelebA writes no and yes.
            whole = {cell: "1" if value == "1" else "0" for cell, value in whole.items()}
        elif len(columns) > 1:
            whole = {cell: _FLAGS.get(value.lower(), value) for cell, value in whole.items()}
        cleaned[name] = [whole[cell] for cell in cells]
    if len(cleaned) > 1:
        for name, cells in cleaned.items():
            if wrong := set(cells) - {"0", "1"} - _NO_LABEL:
                raise UserError(f"The column {name!r} of {path} has {min(wrong)!r}, not 0 or 1.")
        return [
            tuple(name for name, flag in zip(cleaned, flags, strict=True) if flag == "1")
            if not _NO_LABEL.issuperset(flags)
            else None
            for flags in zip(*cleaned.values(), strict=True)
        ]
    ((name, cells),) = cleaned.items()
    values = set(cells) - _NO_LABEL
    _check_spelling(values, data, f"The column {name!r} of {path}")
    labels = _as_lists(name, values) or {value: value for value in values}
    return [labels.get(cell) for cell in cells]


def _as_lists(column: str, values: set[str]) -> Mapping[str, Label]:
    """The classes in each cell, or nothing if each cell names one class."""
    if all(map(_PYTHON_LIST.fullmatch, values)):
        items = {value: (item.strip(" '\"") for item in value[1:-1].split(",")) for value in values}
        return {value: tuple(filter(None, each)) for value, each in items.items()}
    for mark in (sheets.LIST_SEPARATOR, "|"):
        if any(mark in value for value in values):
            return {value: tuple(map(str.strip, value.split(mark))) for value in values}
    pieces = {value: tuple(_SEPARATORS.split(value)) for value in values}
    several = [each for each in pieces.values() if len(each) > 1]
    # "rust scab" is two classes if both also stand alone, but one "orange juice" proves nothing.
    lists = [each for each in several if values.issuperset(each) or "".join(each).isdecimal()]
    are_tags = several and _TAGS_COLUMN.fullmatch(sheets.plain(column))
    return pieces if are_tags or 2 * len(lists) > len(several) else {}


def _check_spelling(values: Collection[str], data: ConfigDict, column: str) -> None:
    seen: dict[str, str] = {}
    for value in sorted(values):
        if "\ufffd" in value:
            raise UserError(f"{column} has {value!r}, which is not UTF-8. Save it as CSV UTF-8.")
        if _FRACTION.fullmatch(value) and not data.class_names_file:
            raise UserError(
                f"{column} has {value}, but labels must be whole numbers or class names. "
                "Choose another column with --config.data.label_features=NAME."
            )
        first = seen.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
        if first != value and len(value) > 1 and not data.class_names_file:
            raise UserError(
                f"{column} has both {first!r} and {value!r}. Spell the class in one way or, if "
                "they are two, list all the classes in --config.data.class_names_file."
            )
