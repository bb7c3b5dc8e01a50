"""Finding text files, and decoding them a piece at a time however they were saved."""

import codecs
import dataclasses
import glob
import logging
import os
import re
import unicodedata
from collections.abc import Iterator

import charset_normalizer

from jaxgan.data.labels import listed
from jaxgan.errors import UserError
from jaxgan.io import files, storage
from jaxgan.io.download import cached_download

logger = logging.getLogger(__name__)

SHAKESPEARE_URL = "https://www.gutenberg.org/files/100/100-0.txt"
CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 14
_SAMPLE_BYTES = 1 << 20
_CONTAINERS = (b"\x1f\x8b", b"PK\x03\x04", b"%PDF-", b"{\\rtf")
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_NAME_THE_ENCODING = "Save it as UTF-8, or name its encoding, as in --config.data.encoding=cp1251."


class _BinaryFileError(UserError):
    def __init__(self, path: str, sign: str) -> None:
        super().__init__(f"{path} is not plain text: {sign}. Save it as plain UTF-8 text.")


@dataclasses.dataclass(frozen=True)
class TextFile:
    path: str
    encoding: str

    def pieces(self) -> Iterator[str]:
        """The normalised text. Unless it is empty, it ends with a line break."""
        unfinished, last = "", "\n"
        for decoded in _decode(self.path, self.encoding):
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


def find(source: str) -> dict[str, bool]:
    """The files of a source in reading order, each with whether it was named outright.

    A source is a file, a folder, a glob, a URL, or several of those with commas between.
    """
    return {path: named for part in _parts(source) for path, named in _expand(part).items()}


def urls(source: str) -> list[str]:
    """The parts of a source that are downloaded."""
    return list(filter(_is_url, _parts(source)))


def _parts(source: str) -> list[str]:
    source = source or SHAKESPEARE_URL
    if "," not in source or (not _is_url(source) and storage.exists(source)):
        return [source]
    return [part.strip() for part in source.split(",") if part.strip()]


def identify(paths: dict[str, bool], encoding: str) -> list[TextFile]:
    """Finds each file's encoding. Binary files that were not named outright are passed over."""
    found, binary = [], []
    for path, named in paths.items():
        try:
            found.append(TextFile(path, _encoding_of(path, encoding)))
        except _BinaryFileError:
            if named:
                raise
            binary.append(path)
    if binary:
        logger.warning("Passing over what is not plain text: %s", listed(binary, 3))
    western = [file.path for file in found if file.encoding == "cp1252"]
    if western and encoding == "auto":
        logger.warning(
            "Reading as Windows-1252 what is not UTF-8: %s. If that is wrong, set data.encoding.",
            listed(western, 3),
        )
    return found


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


def _encoding_of(path: str, requested: str) -> str:
    head = storage.read(path, _HEAD_BYTES)
    if head.startswith(_CONTAINERS):
        raise _BinaryFileError(path, "it is an archive or a formatted document")
    if storage.is_lfs_pointer(head):
        raise UserError(f"{path} {storage.placeholder_problem(head)}.")
    marked, _ = charset_normalizer.utils.identify_sig_or_bom(head)
    encoding = codecs.lookup(marked or (_detect(path) if requested == "auto" else requested)).name
    start = head.decode(encoding, errors="replace")
    if len(_CONTROL_CHARACTERS.findall(start)) > max(len(start) / 50, 1):
        raise _BinaryFileError(path, "it is full of control characters")
    return encoding


def _detect(path: str) -> str:
    """The encoding of the first part that is not ASCII, or UTF-8 if none fits."""
    parts = storage.chunks(path, _SAMPLE_BYTES)
    sample = next((part for part in parts if b"\0" in part or not part.isascii()), b"")
    # Given all code pages to choose from, charset-normalizer misreads French.
    candidates = ["utf_16_le", "utf_16_be"] if b"\0" in sample else ["cp1252"]
    if b"\0" not in sample and _is_mostly_utf8(sample):
        return "utf-8"
    match = charset_normalizer.from_bytes(sample, cp_isolation=candidates).best()
    if not match and b"\0" in sample:
        raise _BinaryFileError(path, "it has NUL characters")
    return match.encoding if match else "utf-8"


def _is_mostly_utf8(sample: bytes) -> bool:
    """charset-normalizer takes UTF-8 with one bad byte for Windows-1252, which garbles the rest."""
    text, _ = codecs.utf_8_decode(sample, "surrogateescape", len(sample) < _SAMPLE_BYTES)
    return len(re.findall("[^\0-\x7f]", text)) >= 1.1 * len(re.findall("[\udc80-\udcff]", text))


def _decode(path: str, encoding: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for chunk in storage.chunks(path, CHUNK_BYTES):
            text, nul, _ = decoder.decode(chunk).partition("\0")
            line += text.count("\n")
            if nul:
                raise _BinaryFileError(path, f"line {line:,} has a NUL character")
            yield text
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(encoding, errors="ignore").count("\n")
        raise UserError(
            f"{path} is not valid {encoding}: line {line:,} has the byte "
            f"0x{error.object[error.start]:02X}. {_NAME_THE_ENCODING}"
        ) from error
    except UnicodeError as error:
        raise UserError(f"{path} is not {encoding}: {error}. {_NAME_THE_ENCODING}") from error
