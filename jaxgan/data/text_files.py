"""Finding text files, and decoding them a piece at a time however they were saved."""

import codecs
import contextlib
import dataclasses
import glob
import logging
import os
import re
import unicodedata
from collections.abc import Iterator

from etils import epath

from jaxgan import files
from jaxgan.data.download import cached_download
from jaxgan.errors import UserError

logger = logging.getLogger(__name__)

SHAKESPEARE_URL = "https://www.gutenberg.org/files/100/100-0.txt"
CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 14
_BYTE_ORDER_MARKS = {  # UTF-32 comes first, because its mark begins with UTF-16's.
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_CONTAINERS = (b"\x1f\x8b", b"PK\x03\x04", b"%PDF-", b"{\\rtf")
_SYSTEM_FILES = ("__MACOSX", "desktop.ini", "Thumbs.db")
_CONTROL_CHARACTERS = re.compile("[\x01-\x08\x0e-\x19\x1c-\x1f]")
_NAME_THE_ENCODING = "Save it as UTF-8, or name its encoding, as in --config.data.encoding=cp1251."


class _BinaryFileError(UserError):
    def __init__(self, path: epath.Path) -> None:
        super().__init__(f"{path} is not plain text. Unpack it, or save it as UTF-8 text.")


@dataclasses.dataclass(frozen=True)
class TextFile:
    path: epath.Path
    encoding: str

    def pieces(self) -> Iterator[str]:
        """The normalised text. Unless it is empty, it ends with a line break."""
        unfinished, last = "", "\n"
        for decoded in _decode(self.path, self.encoding):
            if "\0" in decoded:
                raise _BinaryFileError(self.path)
            # Cutting at a line break or space keeps accents with their letters, and CR with LF.
            text = unfinished + decoded
            cut = text.rfind("\n") + 1 or text.rfind(" ") + 1 or len(text.rstrip("\r"))
            unfinished = text[cut:]
            if piece := normalize(text[:cut]):
                last = piece[-1]
                yield piece
        rest = normalize(unfinished)
        yield rest if (last + rest).endswith("\n") else rest + "\n"


def normalize(text: str) -> str:
    """Evens out line ends, byte-order marks and the two ways to write an accented letter."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))


def find(source: str) -> dict[epath.Path, bool]:
    """The files of a source in reading order, each with whether it was named outright.

    A source is a file, a folder, a glob, a URL, or several of those with commas between.
    """
    source = source or SHAKESPEARE_URL
    with _explained(source):
        whole = "," not in source or (not _is_url(source) and _path(source).exists())
        parts = [source] if whole else [part.strip() for part in source.split(",")]
        return {path: named for part in parts if part for path, named in _expand(part).items()}


def identify(paths: dict[epath.Path, bool], encoding: str) -> list[TextFile]:
    """Settles each file's encoding. Binary files that were not named outright are passed over."""
    found, binary = [], []
    for path, named in paths.items():
        try:
            found.append(TextFile(path, _encoding_of(path, encoding)))
        except _BinaryFileError:
            if named:
                raise
            binary.append(path)
    if binary:
        logger.warning("Passing over what is not plain text: %s", _some(binary))
    western = [file.path for file in found if file.encoding == "cp1252"]
    if western and encoding == "auto":
        logger.warning(
            "Reading as Windows-1252 what is not UTF-8: %s. If that is wrong, set data.encoding.",
            _some(western),
        )
    return found


def version(path: epath.Path) -> tuple[str, int, int]:
    """Differs once the file has been rewritten."""
    with _explained(path):
        stat = path.stat()
        changed = stat.mtime if files.is_remote(path) else os.stat(path).st_mtime_ns
    return os.fspath(path), stat.length, changed


def _is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def _path(name: str) -> epath.Path:
    return epath.Path(os.path.expanduser(name))


def _expand(name: str) -> dict[epath.Path, bool]:
    if _is_url(name):
        advice = "Fetch a text some other way, and name it with --config.data.source=FILE."
        return {epath.Path(cached_download(name, advice=advice)): True}
    path = _path(name)
    if path.is_dir():
        return dict.fromkeys(_walk(path), False)
    if path.exists():
        if not files.is_remote(path) and not os.path.isfile(path):
            raise UserError(f"{name} is a pipe or a device. Save the text in a file first.")
        return {path: True}
    matches = _glob(path)
    if not matches:
        raise UserError(f"Found no file at {name}. Give a text file, a folder or a glob.")
    return {file: False for match in matches for file in _walk(match)}


def _glob(pattern: epath.Path) -> list[epath.Path]:
    if not files.is_remote(pattern):
        return sorted(map(epath.Path, glob.glob(os.fspath(pattern), recursive=True)))
    scheme, _, rest = os.fspath(pattern).partition("://")
    bucket, _, within = rest.partition("/")
    if not glob.has_magic(within):
        return []
    return sorted(epath.Path(f"{scheme}://{bucket}").glob(within))


def _walk(path: epath.Path) -> Iterator[epath.Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not child.name.startswith(".") and child.name not in _SYSTEM_FILES:
            yield from _walk(child)


def _encoding_of(path: epath.Path, requested: str) -> str:
    with _explained(path), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    marked = next((name for mark, name in _BYTE_ORDER_MARKS.items() if head.startswith(mark)), "")
    encoding = marked or (_unmarked_utf16(head) if requested == "auto" else requested)
    start = head.decode(encoding or "latin-1", errors="replace")
    controls = len(_CONTROL_CHARACTERS.findall(start))
    if head.startswith(_CONTAINERS) or "\0" in start or controls > len(start) / 50:
        raise _BinaryFileError(path)
    return encoding or _utf8_or_western(path)


def _unmarked_utf16(head: bytes) -> str:
    """Spaces and line breaks leave zero bytes on one side of each pair."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) <= max(4 * min(even, odd), len(head) / 200):
        return ""
    return "utf-16-be" if even > odd else "utf-16-le"


def _utf8_or_western(path: epath.Path) -> str:
    characters = beyond_ascii = invalid = 0
    for text in _decode(path, "utf-8", errors="surrogateescape"):
        characters += len(text)
        if not text.isascii():
            beyond_ascii += len(text) - len(text.encode("ascii", errors="ignore"))
            invalid += len(text.encode(errors="replace")) - len(text.encode(errors="ignore"))
    # Damaged UTF-8 has many valid sequences, and other scripts have few ASCII letters. Neither
    # may pass for Western text: reading them as UTF-8 stops at the first bad byte and says so.
    western = beyond_ascii - invalid < invalid / 10 and invalid < characters / 4
    return "cp1252" if western else "utf-8"


def _decode(path: epath.Path, encoding: str, errors: str = "strict") -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    line = 1
    with _explained(path), path.open("rb") as file:
        try:
            while chunk := file.read(CHUNK_BYTES):
                text = decoder.decode(chunk)
                line += text.count("\n")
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


@contextlib.contextmanager
def _explained(path: epath.PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error


def _some(paths: list[epath.Path]) -> str:
    more = f" and {len(paths) - 3:,} more" if len(paths) > 3 else ""
    return ", ".join(map(str, paths[:3])) + more
