"""Finding the images that the cells of a table name."""

import collections
import functools
from collections.abc import Collection, Sequence

from jaxgan.data.conventions.table import Row, composed

_MOST_NAMESAKES = 16


class Finder:
    """Finds images by ids that may lack the folder, the suffix, capitals or leading zeros."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = {composed(row.file): row for row in rows}
        self._suffixes = {path.rpartition(".")[2].casefold() for path in self._rows}
        self._suffixes |= {"jpg", "jpeg", "png", "tif", "tiff"}
        self._by_tail = functools.cache(self._index)

    def find(self, ids: Collection[str], folder: str) -> dict[str, list[Row]]:
        """The images that each id could mean. `folder` is that of the table, with its slash.

        The ids may all start with folders of another machine.
        """
        paths = {each: each.replace("\\", "/").removeprefix("./") for each in ids if each}
        while paths:
            if found := {id: rows for id, x in paths.items() if (rows := self._match(x, folder))}:
                return found
            paths = {each: path.partition("/")[2] for each, path in paths.items() if "/" in path}
        return {}

    def _match(self, path: str, folder: str) -> list[Row]:
        if row := self._rows.get(folder + path):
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
            tail = path.rpartition("/")[2] if depth == 1 else "/".join(path.split("/")[-depth:])
            index[self._key(tail)].append(row)
        return index

    def _key(self, path: str) -> str:
        stem, dot, suffix = path.casefold().rpartition(".")
        key = stem if dot and suffix in self._suffixes else path.casefold()
        number = key.removesuffix(".0")  # As pandas writes a column that has a gap.
        return number.lstrip("0") if number.isdecimal() else key
