"""A text as character ids, at one or two bytes each, and the windows that are cut from it."""

import dataclasses
import hashlib
import sys
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

from jaxgan.data.labels import listed
from jaxgan.data.text import text_files
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import storage

MAX_VOCABULARY = 1 << 16
# The start-of-text character. Every text has a line break, so it is in every vocabulary.
OPENING = "\n"


@dataclasses.dataclass(frozen=True, eq=False)
class Text:
    name: str
    vocabulary: str  # Each distinct character, in code-point order. An id is a place in it.
    ids: np.ndarray
    fingerprint: str  # Of the characters, however and wherever they were saved.


# Training and evaluation each ask for the text, which is too large to hold twice.
_in_use: weakref.WeakValueDictionary[tuple, Text] = weakref.WeakValueDictionary()


def read_text(source: str, encoding: str = "auto", column: str = "") -> Text:
    """Reads files, folders, globs or URLs. With no source, Project Gutenberg's Shakespeare.

    Of a table it reads `column`, or else the one named "text".
    """
    paths = text_files.find(source)
    key = (source, encoding, column, *paths, *map(storage.stamp, paths))
    text = _in_use.get(key)
    if text is None:
        name = source or text_files.SHAKESPEARE_URL
        files = text_files.identify(paths, encoding, column)
        text = _in_use[key] = _read(name, files)
    return text


def _read(name: str, files: list[text_files.TextFile]) -> Text:
    # Two passes, so that the ids can be written straight into an array of the right size and type.
    seen = np.zeros(sys.maxunicode + 1, bool)
    length = 0
    for codes in _code_points(files, "Counting characters", None):
        seen[codes] = True
        length += len(codes)
    vocabulary = "".join(map(chr, np.flatnonzero(seen)))
    if not vocabulary.strip():
        where = next((f" in the column {file.column!r}" for file in files if file.column), "")
        raise UserError(
            f"{name} holds no text{where}. Give a text file, or a folder that has some."
        )
    if len(vocabulary) > MAX_VOCABULARY:
        raise UserError(
            f"{name} has {len(vocabulary):,} distinct characters, and the limit is "
            f"{MAX_VOCABULARY:,}. Check data.encoding, or remove the rarest."
        )
    ids = np.empty(length, np.min_scalar_type(len(vocabulary) - 1))
    id_of = (np.cumsum(seen) - 1).astype(ids.dtype)
    filled = 0
    for codes in _code_points(files, "Reading text", length):
        start, filled = filled, filled + len(codes)
        if filled > length:
            break
        ids[start:filled] = id_of.take(codes)
    if filled != length:
        raise UserError(f"{name} changed while it was being read. Try again once it is complete.")
    digest = hashlib.sha256(vocabulary.encode())
    digest.update(ids.data)
    return Text(name, vocabulary, ids, digest.hexdigest())


def _code_points(
    files: list[text_files.TextFile], activity: str, total: int | None
) -> Iterator[np.ndarray]:
    with progress_bar(activity, total, " characters", unit_scale=True) as bar:
        for file in files:
            for piece in file.pieces():
                yield np.frombuffer(piece.encode("utf-32-le"), "<u4")
                bar.update(len(piece))


def name_characters(characters: Iterable[str]) -> str:
    """The first few, for a message, with code points because many look alike."""
    return listed([f"{each!r} (U+{ord(each):04X})" for each in dict.fromkeys(characters)], 5)


def training_windows(
    ids: np.ndarray,
    *,
    window: int,
    batch_size: int,
    seed: int,
    start: int = 0,
    host: int = 0,
    hosts: int = 1,
) -> Iterator[dict[str, np.ndarray]]:
    """This host's rows of batch `start` and all later ones, drawn uniformly with replacement."""
    windows = np.lib.stride_tricks.sliding_window_view(ids, window + 1)
    for number in range(start, sys.maxsize):
        places = np.random.default_rng([seed, number]).integers(len(windows), size=batch_size)
        rows = windows[np.split(places, hosts)[host]].astype(np.int32)
        yield {"source": rows[:, :-1], "target": rows[:, 1:]}


def evaluation_windows(
    ids: np.ndarray, *, opening: int, span: int, context: int, batch_size: int
) -> Iterator[dict[str, np.ndarray]]:
    """Whole batches in which each of `ids` is a target under "mask" exactly once.

    A row scores `span` characters, after reading up to `context` of those before them. The id
    `opening` stands before the first character.
    """
    columns = np.arange(min(context + span, len(ids)))
    for first in range(0, len(ids), span * batch_size):
        begins = first + span * np.arange(batch_size)[:, None]
        places = np.maximum(begins - context, 0) + columns
        source = ids.take(places - 1, mode="clip").astype(np.int32)
        yield {
            "source": np.where(places == 0, np.int32(opening), source),
            "target": ids.take(places, mode="clip").astype(np.int32),
            "mask": (begins <= places) & (places < np.minimum(begins + span, len(ids))),
        }
