"""What the columns of a table hold: splits, classes, or something else."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from ml_collections import ConfigDict

from jaxgan.data.conventions import sheets, split_folders
from jaxgan.data.conventions.table import Label
from jaxgan.data.labels import listed
from jaxgan.errors import UserError

_SPLIT_COLUMN = re.compile(r".*(split|partition)(s|name|id)?|(sub|data)?set|usage|phase")
_NOT_A_CLASS = re.compile(
    r"text|caption|prompt|description|url|width|height|k?fold|index|unnamed\d*"
)
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_FLAGS = {"0": "0", "1": "1", "0.0": "0", "1.0": "1", "-1": "0", "false": "0", "true": "1"}
_NO_LABEL = {"", "nan", "NaN", "N/A", "#N/A", "null", "NULL"}


def as_splits(name: str, values: set[str], path: str) -> Mapping[str, str]:
    """The split that each value of a column stands for, or nothing if it gives no splits."""
    values = values - _NO_LABEL
    words = {value: split_folders.parse(value) for value in values}
    is_named_so = _SPLIT_COLUMN.fullmatch(sheets.plain(name))
    if any(words.values()) and (is_named_so or split_folders.only_splits(values)):
        return {value: split for value, (split, _) in split_folders.assign(values, ()).items()}
    flag = split_folders.parse(name)
    if flag and flag.purpose and flag.rest.lower() in ("is", "in") and are_flags(values):
        other = "val" if flag.purpose == "train" else "train"  # As in fastai's is_valid.
        return {value: flag.word if _FLAGS[value.lower()] == "1" else other for value in values}
    if sheets.plain(name) == "partition" and values == {"0", "1", "2"}:  # CelebA's numbers.
        return {"0": "train", "1": "val", "2": "test"}
    is_surely_so = re.search("split|partition|subset", name, re.I) or (flag and not flag.rest)
    if len(values) > 1 and (is_surely_so or (is_named_so and all(map(str.isdecimal, values)))):
        raise UserError(
            f"The column {name!r} of {path} seems to give splits, but not which is which. Write "
            "train, val and test in it or, if it holds labels, set --config.data.label_features."
        )
    return {}


def is_label_name(column: str) -> bool:
    return bool(sheets.LABEL_COLUMN.fullmatch(sheets.plain(column)))


def find_labels(sheet: sheets.Sheet, names: Sequence[str], path: str) -> list[str]:
    """Among `names`, one column of classes, several of 0 and 1, or none."""
    if names[1:] and not sheet.has_header:
        raise UserError(
            f"{path} has several columns of values, and no header. Give it one, or name the "
            "column of labels by its number, as in --config.data.label_features=2."
        )
    first, *rivals = _likely_labels(sheet, names) or [[]]
    if rivals:
        raise UserError(
            f"Several columns of {path} could hold the labels: {listed(sum(rivals, first))}. "
            "Choose with --config.data.label_features=NAME."
        )
    return first


def _likely_labels(sheet: sheets.Sheet, names: Sequence[str]) -> list[list[str]]:
    if known := [name for name in names if is_label_name(name)]:
        if not (known := [name for name in known if set(sheet[name]) - _NO_LABEL])[1:]:
            return [known]
        rows = set(zip(*(sheet[name] for name in known), strict=True))
        say_the_same = all(len(set(sheet[name])) == len(rows) for name in known)
        return [[name] for name in known[: 1 if say_the_same else None]]
    likely, flags = [], []
    for name in names:
        values = set(cells := sheet[name]) - _NO_LABEL
        if _NOT_A_CLASS.fullmatch(sheets.plain(name)) or any(map(_FRACTION.fullmatch, values)):
            continue
        if values and are_flags(values):
            flags.append(name)
        elif 1 < len(values) <= (len(cells) / 2 if names[1:] else len(cells) - 1):
            likely.append([name])
    return likely + [flags] * bool(flags)


def are_flags(values: Collection[str]) -> bool:
    return all(value.lower() in _FLAGS for value in values)


def read_labels(
    columns: Mapping[str, list[str]], data: ConfigDict, path: str
) -> list[Label | None]:
    """Each row's label, from one column of classes or from several of 0 and 1."""
    if len(columns) > 1:
        for name, cells in columns.items():
            values = set(cells) - _NO_LABEL
            if not are_flags(values) or {"-1", "0"} <= values:
                raise UserError(f"The column {name!r} of {path} has other values than 0 and 1.")
        return [
            tuple(
                name for name, x in zip(columns, row, strict=True) if _FLAGS.get(x.lower()) == "1"
            )
            if not _NO_LABEL.issuperset(row)
            else None
            for row in zip(*columns.values(), strict=True)
        ]
    ((name, cells),) = columns.items()
    whole = {cell: re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell) for cell in set(cells) - _NO_LABEL}
    values = set(whole.values())
    if values == {"-1", "1"}:  # As CelebA writes no and yes.
        return [_FLAGS.get(whole.get(cell, "")) for cell in cells]
    if values in ({"-1"}, {"NA"}):
        return [None] * len(cells)
    if not data.class_names_file:
        _check_spelling(values, f"The column {name!r} of {path}")
    labels = _as_lists(name, values) or {value: value for value in values}
    return [labels.get(whole.get(cell, "")) for cell in cells]


def _as_lists(column: str, values: set[str]) -> Mapping[str, Label]:
    """The classes in each cell, or nothing if each cell names one class."""
    if any(re.fullmatch(r"\[.*\]|.*\|.*", value) for value in values):
        return {value: _items(value) for value in values}
    pieces = {value: tuple(re.split(r"[\s;,]+", value)) for value in values}
    several = [each for each in pieces.values() if len(each) > 1]
    # "rust scab" is two classes if both also stand alone, but one "orange juice" proves nothing.
    lists = [each for each in several if values.issuperset(each) or "".join(each).isdecimal()]
    are_tags = several and sheets.plain(column) in ("tags", "genres")
    return pieces if are_tags or 2 * len(lists) > len(several) else {}


def _items(cell: str) -> tuple[str, ...]:
    if not re.fullmatch(r"\[.*\]", cell):
        return tuple(map(str.strip, cell.split("|")))
    with contextlib.suppress(ValueError):
        return tuple(map(str, json.loads(cell)))
    return tuple(filter(None, (item.strip(" '\"") for item in cell[1:-1].split(","))))


def _check_spelling(values: set[str], column: str) -> None:
    cure = "list all the classes in --config.data.class_names_file"
    # NA is a class among codes such as EU, and -1 in a scale around 0.
    odd = {"NA"} if not all(value.isupper() for value in values) else set()
    odd |= {"-1"} if "0" not in values or ("2" in values and "-2" not in values) else set()
    if marks := odd & values:
        raise UserError(
            f"{column} has {min(marks)!r}. If that means no label, empty those cells. If it is a "
            f"class, {cure}."
        )
    seen: dict[str, str] = {}
    for value in sorted(values):
        if _FRACTION.fullmatch(value):
            raise UserError(
                f"{column} has {value}, but labels must be whole numbers or class names. "
                "Choose another column with --config.data.label_features=NAME."
            )
        first = seen.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
        if first != value and len(value) > 1:
            raise UserError(
                f"{column} has both {first!r} and {value!r}. Spell the class in one way or, if "
                f"they are two, {cure}."
            )
