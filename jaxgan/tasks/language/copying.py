"""How much of a sample is copied from the text that a model was trained on."""

import functools
from collections.abc import Iterator

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import tables
from jaxgan.data.text import text_files
from jaxgan.errors import UserError
from jaxgan.settings import paths

STRETCH = 32  # So many characters in a row hardly agree by chance. It is a power of two.
_MOST_SEARCHED = 50_000_000
_PRIME = np.uint64(0x9E3779B97F4A7C55)


class KnownText:
    """All of a source, with what was held out of it."""

    def __init__(self, data: ConfigDict, source: str = "") -> None:
        if (source := source or data.source) == paths.WITHHELD:
            raise UserError("An export does not keep its training text. Give it with --source.")
        self._files = text_files.identify(text_files.find(source), data.encoding, data.text_column)

    def __contains__(self, line: str) -> bool:
        place = np.searchsorted(self._line_hashes, wanted := hash(plain(line)))
        return wanted in self._line_hashes[place : place + 1]

    def describe_copies(self, sample: str) -> str:
        lines = [plain(line) for line in sample.split("\n") if line.strip()]
        stretches, wanted = _stretches(sample), {*lines}
        order, found, searched = np.unique(stretches), list[np.ndarray](), 0

        def searched_pieces() -> Iterator[str]:
            nonlocal searched
            before = ""
            for piece in self._pieces():
                own = _stretches(before := before[1 - STRETCH :] + piece)
                if len(order):
                    found.append(own[order.take(order.searchsorted(own), mode="clip") == own])
                yield piece
                if (searched := searched + len(piece)) >= _MOST_SEARCHED:
                    return

        known = wanted.intersection(map(plain, tables.lines(searched_pieces())))
        starts = np.isin(stretches, np.concatenate([order[:0], *found]))
        covered = np.count_nonzero(np.convolve(starts, np.ones(STRETCH))) if starts.any() else 0
        part = f"the first {searched:,} characters of " * (searched >= _MOST_SEARCHED)
        return (
            f"Copied from {part}the training text: {sum(line in known for line in lines):,} of "
            f"{len(lines):,} lines, and {covered / max(len(sample), 1):.0%} of the characters in "
            f"stretches of {STRETCH} or more."
        )

    @functools.cached_property
    def _line_hashes(self) -> np.ndarray:
        lines = map(plain, tables.lines(self._pieces()))
        return np.sort(np.fromiter(map(hash, lines), np.int64))

    def _pieces(self) -> Iterator[str]:
        return (piece for file in self._files for piece in file.pieces())


def plain(line: str) -> str:
    """Lines that differ only in case and spacing are the same."""
    return " ".join(line.casefold().split())


def _stretches(text: str) -> np.ndarray:
    """A hash of the `STRETCH` characters from each place on."""
    hashes, span = np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.uint64), 1
    while span < STRETCH:
        mixed = hashes[:-span] * _PRIME
        hashes, span = (mixed ^ (mixed >> np.uint64(29))) + hashes[span:], 2 * span
    return hashes
