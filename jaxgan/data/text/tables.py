"""The text in one column of a CSV, TSV, JSON or JSON Lines file."""

import csv
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from jaxgan.data.labels import listed
from jaxgan.errors import UserError

NO_COLUMN = "none"  # As `data.text_column`, it has a table read as plain text.

_NAME = re.compile(r"\.(csv|tsv|jsonl?|ndjson)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20
_AS_PLAIN = f"To train on the file as it is written, set --config.data.text_column={NO_COLUMN}."


class NoTextError(UserError):
    """The file is no table of texts at all, as against one with a broken row."""


def is_table(path: str) -> bool:
    return bool(_NAME.search(path))


def cells(path: str, pieces: Iterable[str], column: str) -> Iterator[str]:
    """The column's text in each row. `pieces` make up the file, and end with a line break."""
    kind = _NAME.findall(path)[0][0].lower()
    read = _from_json if "json" in kind else _from_csv
    return read(path, _lines(pieces), column)


def _lines(pieces: Iterable[str]) -> Iterator[str]:
    unfinished: list[str] = []
    for piece in pieces:
        *ends, rest = piece.split("\n")
        for end in ends:
            yield "".join([*unfinished, end, "\n"])
            unfinished.clear()
        unfinished.append(rest)


def _from_csv(path: str, lines: Iterator[str], column: str) -> Iterator[str]:
    csv.field_size_limit(2**31 - 1)  # A cell may hold a book.
    header_line, delimiter, header = _header(path, lines, column)
    spaced = any(name.startswith(" ") for name in header)  # As in "id, text".
    place, single = _plain(header).index(column.lower()), len(header) == 1
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    line = header_line + 1
    try:
        for row in reader:
            if single:  # No delimiter shows in the header, and commas may have gone unquoted.
                row = [delimiter.join(row)]
            if any(row[len(header) :]) or ("".join(row).strip() and len(row) <= place):
                raise csv.Error(f"it has {len(row)} cells, and the header {len(header)}")
            if "".join(row).strip() and _plain(row) != _plain(
                header
            ):  # Joined files repeat their header.
                yield row[place]
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"Line {line:,} of {path} is not a row of the table: {error}. A cell with a "
            f"{delimiter!r}, a line break or a quote goes in quotes, with its own quotes doubled."
        ) from error


def _header(path: str, lines: Iterator[str], column: str) -> tuple[int, str, list[str]]:
    """The number, the delimiter and the cells of the first line that names the column."""
    widest: list[str] = []
    for number, line in enumerate(itertools.islice(lines, _MOST_TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            names = next(csv.reader([line], delimiter=delimiter))
            if column.lower() in _plain(names):
                return number, delimiter, names
            if len(widest) < 2 and len(names) > len(widest):
                widest = names
    raise NoTextError(_no_column(path, column, widest))


def _plain(names: Iterable[str]) -> list[str]:
    return [name.strip().strip('"').lower() for name in names]


def _from_json(path: str, lines: Iterator[str], column: str) -> Iterator[str]:
    for count, (place, row) in enumerate(_json_rows(path, lines)):
        refusal = UserError if count else NoTextError
        if isinstance(row, dict):
            if column.lower() not in (names := _plain(row)):
                raise refusal(_no_column(f"{place} of {path}", column, list(row)))
            row = row.get(column, list(row.values())[names.index(column.lower())])
        if not isinstance(row, str | None):
            raise refusal(f"{place} of {path} has {row!r:.40} in place of text. {_AS_PLAIN}")
        # Half of an emoji is what remains where a text was cut to length.
        yield re.sub("[\ud800-\udfff]", "\ufffd", row or "").replace("\0", "")


def _json_rows(path: str, lines: Iterator[str]) -> Iterator[tuple[str, Any]]:
    """The items of one list, or else a value on each line."""
    for number, line in enumerate(lines, 1):
        try:
            if line.lstrip().startswith("["):
                items = json.loads("".join([line, *lines]))
                yield from ((f"Item {count:,}", item) for count, item in enumerate(items, 1))
            elif line.strip():
                yield f"Line {number:,}", json.loads(line.rstrip())
        except json.JSONDecodeError as error:
            raise (NoTextError if line.strip() == "{" else UserError)(  # One indented object.
                f"{path} is neither a JSON list nor JSON Lines: see line "
                f"{number + error.lineno - 1:,} ({error.msg}). {_AS_PLAIN}"
            ) from error


def _no_column(place: str, column: str, names: list[str]) -> str:
    shown = listed([f"{name!r:.30}" for name in names], 12) or "none"
    return (
        f"{place} has no column {column!r}. It has: {shown}. Name the one with the text, with "
        f"--config.data.text_column=NAME. {_AS_PLAIN}"
    )
