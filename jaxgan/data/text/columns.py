"""The text in one column of a CSV, TSV, JSON or JSON Lines file."""

import re
from collections.abc import Iterable, Iterator

from jaxgan.data import tables
from jaxgan.data.labels import listed
from jaxgan.errors import UserError

NO_COLUMN = "none"  # As `data.text_column`, it has a table read as plain text.

_NAME = re.compile(r"\.(csv|tsv|jsonl?|ndjson)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_AS_PLAIN = f"To train on the file as it is written, set --config.data.text_column={NO_COLUMN}."


class NoTextError(UserError):
    """The file is no table of texts at all, as against one with a broken row."""


def is_table(path: str) -> bool:
    return bool(_NAME.search(path))


def cells(path: str, pieces: Iterable[str], column: str) -> Iterator[str]:
    """The column's text in each row. `pieces` make up the file, and end with a line break."""
    read = _from_json if "json" in _NAME.findall(path)[0][0].lower() else _from_csv
    return read(path, tables.lines(pieces), column)


def _from_csv(path: str, lines: Iterator[str], column: str) -> Iterator[str]:
    rows = tables.rows(path, lines, lambda row: column.lower() in _plain(row))
    _, header = next(rows, (0, []))
    if column.lower() not in _plain(header):
        raise NoTextError(_no_column(path, column, header))
    place = _plain(header).index(column.lower())
    for line, row in rows:
        if len(row) <= place:
            raise tables.broken_row(path, line, f"it has {len(row)} cells, not {len(header)}")
        yield row[place]


def _plain(names: Iterable[str]) -> list[str]:
    return [name.strip().lower() for name in names]


def _from_json(path: str, lines: Iterator[str], column: str) -> Iterator[str]:
    for count, (place, row) in enumerate(tables.json_values(path, lines)):
        refusal = UserError if count else NoTextError
        if isinstance(row, dict):
            if column.lower() not in (names := _plain(row)):
                raise refusal(_no_column(f"{place} of {path}", column, list(row)))
            row = row.get(column, list(row.values())[names.index(column.lower())])
        if not isinstance(row, str | None):
            raise refusal(f"{place} of {path} has {row!r:.40} in place of text. {_AS_PLAIN}")
        # Half of an emoji is what remains where a text was cut to length.
        yield re.sub("[\ud800-\udfff]", "\ufffd", row or "").replace("\0", "")


def _no_column(place: str, column: str, names: list[str]) -> str:
    shown = listed([f"{name!r:.30}" for name in names], 12) or "none"
    return (
        f"{place} has no column {column!r}. It has: {shown}. Name the one with the text, with "
        f"--config.data.text_column=NAME. {_AS_PLAIN}"
    )
