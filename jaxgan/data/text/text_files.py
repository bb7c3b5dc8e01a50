"""Finding text files, and reading them a piece at a time as normalised text."""

import dataclasses
import glob
import itertools
import logging
import os
import unicodedata
from collections.abc import Iterator

from jaxgan.data import contents, conversions
from jaxgan.data.labels import listed
from jaxgan.data.text import columns, encodings, gutenberg
from jaxgan.errors import UserError
from jaxgan.io import files, storage
from jaxgan.io.download import cached_download

logger = logging.getLogger(__name__)

SHAKESPEARE_URL = "https://www.gutenberg.org/files/100/100-0.txt"
_ROWS_AT_ONCE = 64


@dataclasses.dataclass(frozen=True)
class TextFile:
    path: str
    encoding: str
    column: str = ""  # Of a table; empty for plain text.
    from_gutenberg: bool = False  # If so, its header and licence are left out.

    def pieces(self) -> Iterator[str]:
        """The normalised text. Unless it is empty, it ends with a line break."""
        if not self.column:
            text = as_written(self.path, self.encoding)
            yield from gutenberg.books(text) if self.from_gutenberg else text
            return
        found = columns.cells(self.path, as_written(self.path, self.encoding), self.column)
        cells = map(normalize, filter(None, found))
        while some := list(itertools.islice(cells, _ROWS_AT_ONCE)):
            yield "".join(cell.removesuffix("\n") + "\n" for cell in some)


def as_written(path: str, encoding: str = "") -> Iterator[str]:
    """A file's normalised text, in pieces. The last one ends with a line break."""
    unfinished, last = "", "\n"
    for decoded in encodings.decode(path, encoding or encodings.identify(path), bool(encoding)):
        text = unfinished + decoded
        cut = _last_safe_cut(text)
        unfinished = text[cut:]
        if piece := normalize(text[:cut]):
            last = piece[-1]
            yield piece
    rest = normalize(unfinished)
    yield rest if (last + rest).endswith("\n") else rest + "\n"


def _last_safe_cut(text: str) -> int:
    """Whatever follows `text`, a cut here keeps accents with their letters, and CR with LF."""
    letters = (i for i in reversed(range(len(text))) if not unicodedata.combining(text[i]))
    return text.rfind("\n") + 1 or text.rfind(" ") + 1 or next(letters, 0)


def normalize(text: str) -> str:
    """Evens out line ends, byte-order marks and the two ways to write an accented letter."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))


def find(source: str, with_readme: bool = False) -> dict[str, bool]:
    """The files of a source in reading order, each with whether it was named outright.

    A source is a file, a folder, a glob, a URL, or several of those with commas between.
    """
    found = {path: named for part in _parts(source) for path, named in _expand(part).items()}
    about = [path for path, named in found.items() if not named and contents.is_about_data(path)]
    if about and not with_readme:
        logger.info("Leaving out what is about the texts: %s.", listed(about, 3))
    return {path: named for path, named in found.items() if with_readme or path not in about}


def _parts(source: str) -> list[str]:
    source = source or SHAKESPEARE_URL
    if "," not in source or (not _is_url(source) and storage.exists(source)):
        return [source]
    return [part.strip() for part in source.split(",") if part.strip()]


def identify(paths: dict[str, bool], encoding: str, column: str) -> list[TextFile]:
    """Finds each file's encoding. Binary files that were not named outright are passed over."""
    found, binary = [], []
    for path, named in paths.items():
        conversions.refuse_text(path)
        is_table = column != columns.NO_COLUMN and columns.is_table(path)
        try:
            own_column = (column.strip() or "text") if is_table else ""
            found.append(TextFile(path, encodings.identify(path, encoding), own_column))
        except encodings.BinaryFileError:
            if named:
                raise
            binary.append(path)
    if binary:
        logger.warning("Passing over what is not plain text: %s", listed(binary, 3))
    if not column:
        found = _without_stray_tables(found, paths)
    if column not in ("", columns.NO_COLUMN) and not any(file.column for file in found):
        logger.warning(
            "config.data.text_column is set, but %s is read as plain text. A table's name must end "
            "in .csv, .tsv, .json or .jsonl.",
            listed(list(paths), 3),
        )
    return _marking_books(found)


def _marking_books(found: list[TextFile]) -> list[TextFile]:
    books = {each.path for each in found if not each.column and gutenberg.has_header(each.pieces())}
    if books:
        logger.info(
            "Leaving out Project Gutenberg's header and licence from %s.", listed(sorted(books), 3)
        )
    return [dataclasses.replace(each, from_gutenberg=each.path in books) for each in found]


def _without_stray_tables(found: list[TextFile], named: dict[str, bool]) -> list[TextFile]:
    """A folder's index or metadata has no column of text. With no other file, it is the data."""
    strays = {each.path for each in found if not named[each.path] and _lacks_text(each)}
    rest = [each for each in found if each.path not in strays]
    if not strays or not rest:
        return found
    logger.warning(
        "Passing over the tables that have no column 'text': %s. To read them, set "
        "data.text_column.",
        listed(sorted(strays), 3),
    )
    return rest


def _lacks_text(file: TextFile) -> bool:
    try:
        if file.column:
            next(file.pieces(), "")
    except columns.NoTextError:
        return True
    return False


def _is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def _expand(name: str) -> dict[str, bool]:
    if _is_url(name):
        advice = "Fetch a text some other way, and name it with --config.data.source=FILE."
        return {os.fspath(cached_download(name, advice=advice)): True}
    path = os.path.expanduser(name)
    if storage.is_folder(path):
        return dict.fromkeys(filter(_is_file, storage.walk(path)), False)
    if storage.exists(path):
        if not _is_file(path):
            raise UserError(f"{name} is a pipe or a device. Save the text in a file first.")
        return {path: True}
    matches = storage.matching(path) if glob.has_magic(path) else []
    if not matches:
        raise UserError(f"Found no file at {name}. Give a text file, a folder or a glob.")
    return dict.fromkeys(filter(_is_file, matches), False)


def _is_file(path: str) -> bool:
    """Reading a pipe would wait for ever, or use it up. A broken link fails later, by name."""
    return files.is_remote(path) or os.path.isfile(path) or not os.path.exists(path)
