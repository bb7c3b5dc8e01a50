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
    ids: np.ndarray  # The start of each file in turn, and then the held-out end of each.
    ends: list[np.ndarray]  # Those held-out ends, which are parts of `ids`.
    fingerprint: str  # Of the characters, however and wherever they were saved.


# Training and evaluation each ask for the text, which is too large to hold twice.
_in_use: weakref.WeakValueDictionary[tuple, Text] = weakref.WeakValueDictionary()


def read_text(
    source: str, encoding: str = "auto", column: str = "", held_out: float = 0, as_one: bool = False
) -> Text:
    """Reads files, folders, globs or URLs. With no source, Project Gutenberg's Shakespeare.

    Of a table it reads `column`, or else the one named "text". Each file gives the share
    `held_out`. `as_one` is for runs of formats 1 to 3: it joins all files, any README too.
    """
    paths = text_files.find(source, with_readme=as_one)
    return read_files(source, paths, encoding, column, held_out, as_one)


def read_files(
    source: str,
    paths: dict[str, bool],
    encoding: str,
    column: str,
    held_out: float = 0,
    as_one: bool = False,
) -> Text:
    """Like `read_text`, for some of what `text_files.find` gave."""
    key = (source, encoding, column, held_out, as_one, *paths, *map(storage.stamp, paths))
    text = _in_use.get(key)
    if text is None:
        files = text_files.identify(paths, encoding, column)
        parts = [files] if as_one else [[file] for file in files]
        text = _in_use[key] = _read(source or text_files.SHAKESPEARE_URL, parts, held_out)
    return text


def _read(name: str, parts: list[list[text_files.TextFile]], held_out: float) -> Text:
    # Two passes, so that the ids can be written straight into an array of the right size and type.
    seen, lengths = np.zeros(sys.maxunicode + 1, bool), np.zeros(len(parts), int)
    for part, codes in _code_points(parts, "Counting characters", None):
        seen[codes] = True
        lengths[part] += len(codes)
    vocabulary = "".join(map(chr, np.flatnonzero(seen)))
    if not vocabulary.strip():
        named = [file.column for files in parts for file in files if file.column]
        where = f" in the column {named[0]!r}" if named else ""
        raise UserError(
            f"{name} holds no text{where}. Give a text file, or a folder that has some."
        )
    if len(vocabulary) > MAX_VOCABULARY:
        raise UserError(
            f"{name} has {len(vocabulary):,} distinct characters, and the limit is "
            f"{MAX_VOCABULARY:,}. Check data.encoding, or remove the rarest."
        )
    ids = np.empty(lengths.sum(), np.min_scalar_type(len(vocabulary) - 1))
    id_of = (np.cumsum(seen) - 1).astype(ids.dtype)
    kept = np.minimum(lengths.cumsum() * (1 - held_out), len(ids) - bool(held_out)).astype(int)
    cuts = np.concatenate([kept, kept[-1] + lengths.cumsum() - kept])
    *places, _ = np.split(ids, cuts)
    starts, ends = places[: len(parts)], places[len(parts) :]
    unfilled, digest = list(zip(starts, ends, strict=True)), hashlib.sha256(vocabulary.encode())
    for part, codes in _code_points(parts, "Reading text", len(ids)):
        digest.update(new := id_of.take(codes))
        lengths[part] -= len(new)
        if lengths[part] < 0:
            break
        (start, end), (early, late) = unfilled[part], np.split(new, [len(unfilled[part][0])])
        start[: len(early)], end[: len(late)] = early, late
        unfilled[part] = start[len(early) :], end[len(late) :]
    if lengths.any():
        raise UserError(f"{name} changed while it was being read. Try again once it is complete.")
    return Text(name, vocabulary, ids, ends, digest.hexdigest())


def _code_points(
    parts: list[list[text_files.TextFile]], activity: str, total: int | None
) -> Iterator[tuple[int, np.ndarray]]:
    with progress_bar(activity, total, " characters", unit_scale=True) as bar:
        for part, files in enumerate(parts):
            for piece in (piece for file in files for piece in file.pieces()):
                yield part, np.frombuffer(piece.encode("utf-32-le"), "<u4")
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
