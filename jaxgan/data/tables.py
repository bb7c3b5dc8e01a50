"""The one reader of tables, for texts and for labels: delimited lines, or JSON."""

import collections
import csv
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jaxgan.errors import UserError

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_MOST_TITLE_ROWS = 20
_LINES_SAMPLED = 100

IsHeader = Callable[[list[str]], bool]


def lines(pieces: Iterable[str]) -> Iterator[str]:
    """`pieces` make up a file, and end with a line break."""
    unfinished: list[str] = []
    for piece in pieces:
        *ends, rest = piece.split("\n")
        for end in ends:
            yield "".join([*unfinished, end, "\n"])
            unfinished.clear()
        unfinished.append(rest)


def rows(path: str, text: Iterator[str], is_header: IsHeader) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its line's number. No row is longer than the first.

    The first is the one that `is_header` accepts, or else the first below any title.
    """
    csv.field_size_limit(2**31 - 1)  # A cell may hold a book.
    head = list(itertools.islice(text, _LINES_SAMPLED))
    _, skipped, delimiter = max(
        (_fit(head, each, is_header) for each in _DELIMITERS), key=lambda x: x[0]
    )
    spaced = f"{delimiter} " in "".join(head[skipped:][:1])  # As in "id, text".
    body = itertools.chain(head[skipped:], text)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    line, header = skipped + 1, None
    try:
        for row in reader:
            if "".join(row).strip() and row != header:  # Joined files repeat their header.
                header = header or row
                if len(row) > len(header) and "".join(row[len(header) :]).strip():
                    raise csv.Error(f"it has {len(row)} cells, and the first row {len(header)}")
                yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise broken_row(path, line, str(error)) from error


def broken_row(path: str, line: int, problem: str) -> UserError:
    return UserError(
        f"Line {line:,} of {path} is not a row of the table: {problem}. A cell with a delimiter, "
        "a line break or a quote goes in quotes, with its own quotes doubled."
    )


def _fit(head: list[str], delimiter: str, is_header: IsHeader) -> tuple[Any, int, str]:
    """How well a delimiter fits, the lines above the header, and the delimiter to read with.

    `csv.Sniffer` cannot do this, since titles and cells of several lines mislead it.
    """
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    found = [(row, reader.line_num) for row in reader]
    above = [0, *(end for _, end in found)]
    top = [(row, start) for (row, _), start in zip(found, above, strict=False) if any(row)]
    widths = collections.Counter(len(row) for row, _ in top if len(row) > 1)
    alike = max(widths.values(), default=0)
    for row, start in top[:_MOST_TITLE_ROWS]:
        if is_header(row):
            return (2, len(row), alike), start, delimiter if len(row) > 1 else _NO_DELIMITER
    wide = [start for row, start in top if sum(map(bool, row)) > 1]
    if not wide or 2 * widths.total() <= len(top):
        return (0,), 0, _NO_DELIMITER
    return (1, alike), wide[0], delimiter


def json_values(path: str, text: Iterator[str]) -> Iterator[tuple[str, Any]]:
    """The items of one list, one indented object, or a value on each line; each with its place."""
    for number, line in enumerate(text, 1):
        try:
            if line.lstrip().startswith("["):
                items = json.loads("".join([line, *text]))
                yield from ((f"Item {count:,}", item) for count, item in enumerate(items, 1))
            elif line.strip():
                goes_on = line.rstrip().endswith(("{", "[", ","))
                yield (
                    f"Line {number:,}",
                    json.loads("".join([line, *text] if goes_on else line).rstrip()),
                )
        except json.JSONDecodeError as error:
            raise UserError(
                f"{path} is neither JSON nor JSON Lines: see line {number + error.lineno - 1:,} "
                f"({error.msg}). Correct it."
            ) from error
