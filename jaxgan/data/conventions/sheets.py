"""Reading a file of labels, whatever its format, as named columns of text."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jaxgan.data import conversions, tables
from jaxgan.data.text import text_files
from jaxgan.errors import UserError
from jaxgan.io import storage

MAX_BYTES = 2**28
ID_COLUMN = re.compile(r"(image|img|photo|picture)?(file)?(id|name|path|code|idcode)?s?(?<=..)")
LABEL_COLUMN = re.compile(
    r"(label|class|target|category|species|breed|diagnosis|tag)(e?s|ids?|names?|index|idx)?"
)
UNREADABLE = re.compile(r".*\.(xlsx?|ods|mat|parquet|pkl|pickle|np[yz]|h5|hdf5)", re.I)

_ROWS_AT_ONCE = 64


class Sheet:
    """Each column is kept as joined text, which takes no more memory than the file does."""

    def __init__(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self.class_names: Sequence[str] = ()
        self._header, rows = [text_files.normalize(each.strip()) for each in header], iter(rows)
        self._parts: list[list[str]] = [[] for _ in header]
        while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            columns = itertools.zip_longest(header, *some, fillvalue="")
            for parts, cells in zip(self._parts, columns, strict=False):
                parts.append(text_files.normalize("\0".join(cells[1:])))
        self.has_header = True
        # A column without a name of its own is called by its number. pandas puts its index first.
        self.names = [
            name
            if name and name not in self._header[:place]
            else str(place + 1)
            if place
            else "index"
            for place, name in enumerate(self._header)
        ]

    def __getitem__(self, name: str) -> list[str]:
        place = self.names.index(name)
        parts = [self._header[place]] * (not self.has_header) + self._parts[place]
        return [cell.strip() for part in parts for cell in part.split("\0")]

    def drop_header(self, column: str) -> str:
        """Makes the first row one like the others. Returns the new name of `column`, a number."""
        place = self.names.index(column)
        self.has_header, self.names = False, [str(n + 1) for n in range(len(self.names))]
        return self.names[place]

    def split_at_spaces(self, path: str) -> "Sheet":
        """For a sheet of one column."""
        header, rows = self._header[0].split(), [line.split() for line in self[self.names[0]]]
        if long := next((row for row in rows if len(row) > len(header)), None):
            raise UserError(
                f"{path} has more columns in the row {' '.join(long)!r:.80} than in its first."
            )
        return Sheet(header, rows)


def plain(column: str) -> str:
    """`Image ID` and `image_id` are the same column."""
    return re.sub(r"[\W_]", "", column).casefold()


def read(path: str) -> Sheet:
    if storage.stamp(path).size > MAX_BYTES:
        raise UserError(
            f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a file of labels. "
            "Keep only its columns of file names and labels."
        )
    if problem := storage.placeholder_problem(storage.read(path, 64)):
        raise UserError(f"{path} {problem}.")
    if path.lower().endswith(".mat"):
        advice = conversions.matlab_labels_advice(path)
        raise UserError(f"{path} is a MATLAB file, which jaxgan does not read. {advice}")
    if UNREADABLE.fullmatch(path):
        raise UserError(f"{path} may hold labels or splits, but is no text. Save it as CSV UTF-8.")
    if path.lower().endswith((".json", ".jsonl")):
        return _from_json(path)
    rows = (row for _, row in tables.rows(path, _lines(path), _is_header))
    return Sheet(next(rows, []), rows)


def _lines(path: str) -> Iterator[str]:
    lines = tables.lines(text_files.as_written(path))
    has_comments = path.lower().endswith(".txt")
    return ("\n" if has_comments and line.startswith("#") else line for line in lines)


def _is_header(row: list[str]) -> bool:
    return all(any(map(kind.fullmatch, map(plain, row))) for kind in (ID_COLUMN, LABEL_COLUMN))


def _from_json(path: str) -> Sheet:
    def records() -> Iterator[Any]:
        return (value for _, value in tables.json_values(path, _lines(path)))

    first = list(itertools.islice(records(), 2))
    if len(first) == 1 and isinstance(first[0], dict) and path.lower().endswith(".json"):
        return _from_object(first[0], path)
    if not all(isinstance(each, dict) for each in records()):
        return Sheet(["file"], ([_cell(each)] for each in records()))
    names = list(dict.fromkeys(key for record in records() for key in record))
    return Sheet(names, ([_cell(record.get(name)) for name in names] for record in records()))


def _from_object(whole: dict[str, Any], path: str) -> Sheet:
    """From StyleGAN's "labels", from a label for each file, or from the files under each key."""
    if "labels" not in whole and all(isinstance(each, list) for each in whole.values()):
        return Sheet(["file", "key"], ([_cell(x), key] for key in whole for x in whole[key]))
    try:
        labels = dict(whole.get("labels", whole) or {})
    except (TypeError, ValueError) as error:
        raise UserError(f'"labels" in {path} must be a list of [file, class] pairs.') from error
    for file, label in labels.items():
        if isinstance(label, list) and not all(isinstance(each, str) for each in label):
            if label.count(1) != 1 or label.count(0) != len(label) - 1:
                raise UserError(f"{path} gives {file} a vector in place of a class's number.")
            labels[file] = label.index(1)
        elif isinstance(label, dict):
            raise UserError(f"{path} has a nested object for {file!r}. Save its labels as CSV.")
    names = whole.get("classes") or whole.get("class_names") if "labels" in whole else None
    by_number = {str(n): _cell(x) for n, x in enumerate(names if isinstance(names, list) else ())}
    cells = [(_cell(file), _cell(label)) for file, label in labels.items()]
    if names and (wrong := {x for _, x in cells} - {"", *by_number, *by_number.values()}):
        raise UserError(f"{path} has the label {min(wrong)}, which its list of classes lacks.")
    sheet = Sheet(["file", "label"], ([file, by_number.get(x, x)] for file, x in cells))
    sheet.class_names = list(by_number.values())
    return sheet


def _cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value).replace("\0", "")
