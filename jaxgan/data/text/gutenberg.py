"""Leaving out the header and the licence that Project Gutenberg puts around a book."""

import re
from collections.abc import Iterable, Iterator

_START = re.compile(r"^\*{3} ?START OF TH(E|IS) PROJECT GUTENBERG[^*]*\*{3}.*\n", re.M | re.I)
_END = re.compile(
    r"^(\*{3} ?END OF TH(E|IS) PROJECT GUTENBERG|End of (the |this )?Project Gutenberg)",
    re.M | re.I,
)
# A header or a licence is shorter than this. A longer stretch is the user's own text.
_LONGEST = 40_000


def has_header(pieces: Iterable[str]) -> bool:
    opening = ""
    for piece in pieces:
        if len(opening := opening + piece) > _LONGEST:
            break
    return bool(_START.search(opening[:_LONGEST]))


def books(pieces: Iterable[str]) -> Iterator[str]:
    """The text between each start line and the end line after it. A file may join several books."""
    text, in_book = "", False
    for piece in pieces:
        text += piece
        while mark := (_END if in_book else _START).search(text):
            if in_book or mark.start() > _LONGEST:
                yield text[: mark.start()]
            text, in_book = text[mark.end() :], not in_book
        if in_book:
            whole_lines = text.rfind("\n") + 1
            yield text[:whole_lines]
            text = text[whole_lines:]
    if in_book or len(text) > _LONGEST:
        yield text
