"""Reading a file of labels, whatever its format, as named columns of text."""

import csv
import io
import itertools
import json
import logging
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from jaxgan.data.text import encodings
from jaxgan.errors import UserError
from jaxgan.io import storage

_log = logging.getLogger(__name__)

Columns = dict[str, list[str]]

MAX_BYTES = 2**28
LIST_SEPARATOR = "\x1f"  # Joins the items of a JSON list in a cell.
ID_COLUMN = re.compile(r"(image|img|photo|picture)?(file)?(id|name|path|code|idcode)?s?(?<=..)")
LABEL_COLUMN = re.compile(r"(label|class|target|category)(e?s|ids?|names?|index|idx)?")

_MOST_TITLE_ROWS = 20
_IMAGE_NAME = re.compile(r".+\.(jpe?g|png|bmp|webp|tiff?)|\d+", re.I)


def plain(column: str) -> str:
    """`Image ID` and `image_id` are the same column."""
    return re.sub(r"[\W_]", "", column).casefold()


def read(path: str) -> Columns:
    if storage.stamp(path).size > MAX_BYTES:
        raise UserError(
            f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a file of labels. "
            "Keep only its columns of file names and labels."
        )
    content = storage.read(path)
    if problem := storage.placeholder_problem(content):
        raise UserError(f"{path} {problem}.")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{path} is a workbook or an archive. Save its labels as CSV UTF-8.")
    encoding = encodings.of_table(content)
    if encoding == "cp1252":
        _log.warning("Reading %s as Windows-1252. If that is wrong, save it as CSV UTF-8.", path)
    text = content.decode(encoding, errors="replace").removeprefix("\ufeff")
    try:
        if path.lower().endswith((".json", ".jsonl")):
            return _from_json(text, path)
        return _from_delimited(text)
    except csv.Error as error:
        raise UserError(f"{path} is not valid CSV ({error}). Check its quotes.") from error


def without_header(columns: Columns, id_column: str) -> Columns:
    """For a bare list, whose first row was taken for the names of its columns."""
    names = [id_column, *(name for name in columns if name != id_column)]
    return {new: [old, *columns[old]] for new, old in zip(("file", "label"), names, strict=False)}


def _from_records(records: Sequence[dict[str, Any]]) -> Columns:
    names = dict.fromkeys(key for record in records for key in record)
    return {name: [_cell(record.get(name)) for record in records] for name in names}


def _from_delimited(text: str) -> Columns:
    head = text[: 2**16].splitlines()[:100]
    counts = {mark: sum(mark in line for line in head) for mark in "\t;,|"}
    delimiter = max(counts, key=counts.__getitem__) if any(counts.values()) else " "
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = list(filter(any, ([_cell(cell) for cell in row] for row in reader)))
    if not rows:
        return {}
    top = rows[:_MOST_TITLE_ROWS]
    start = max(range(len(top)), key=lambda number: _header_score(top[number]))
    header, body = rows[start], rows[start + 1 :]
    if any(map(_IMAGE_NAME.fullmatch, header)) and not _header_score(header)[0]:
        header, body = ["file", "label"], rows  # A bare list, such as Tiny ImageNet's.
    columns: Columns = {}
    for name, cells in zip(header, itertools.zip_longest(*body, fillvalue=""), strict=False):
        if name:  # pandas writes its row numbers under no name.
            columns[f"{name} 2" if name in columns else name] = list(cells)
    return columns


def _header_score(row: Sequence[str]) -> tuple[int, bool]:
    """Highest for the row of column names, which a title may precede."""
    if any("." in cell and _IMAGE_NAME.fullmatch(cell) for cell in row):
        return 0, True
    names = [plain(cell) for cell in row if cell]
    known = sum(any(map(kind.fullmatch, names)) for kind in (ID_COLUMN, LABEL_COLUMN))
    return known, len(names) > 1


def _from_json(text: str, path: str) -> Columns:
    by_line = path.lower().endswith(".jsonl") and not text.lstrip().startswith("[")
    records: list[Any] = []
    for number, line in enumerate(io.StringIO(text, newline=None) if by_line else [text]):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            place = number + 1 if by_line else error.lineno
            near = line[max(error.pos - 20, 0) : error.pos + 20].strip()
            raise UserError(
                f"Line {place} of {path} is not valid JSON near {near!r} ({error.msg}). Correct it."
            ) from error
    if not by_line and records:
        whole = records[0]
        if isinstance(whole, dict) and "labels" in whole:
            return _from_pairs(whole["labels"], path)
        if isinstance(whole, dict) and all(isinstance(v, str | int) for v in whole.values()):
            return _from_pairs(whole, path) if whole else {}
        records = whole if isinstance(whole, list) else []
    return _from_records([record for record in records if isinstance(record, dict)])


def _from_pairs(pairs: Any, path: str) -> Columns:
    """Empty columns stand for StyleGAN's `"labels": null`, which says that there are no classes."""
    try:
        labels = dict(pairs or {})
    except (TypeError, ValueError) as error:
        raise UserError(f'"labels" in {path} must be a list of [file, class] pairs.') from error
    for file, label in labels.items():
        if isinstance(label, list):
            if label.count(1) != 1 or label.count(0) != len(label) - 1:
                raise UserError(f"{path} gives {file} a vector in place of a class's number.")
            labels[file] = label.index(1)
    return {"file": list(map(_cell, labels)), "label": list(map(_cell, labels.values()))}


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return LIST_SEPARATOR.join(map(_cell, value))
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip(" \t\r\n\xa0\0"))
