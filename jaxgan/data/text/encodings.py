"""From a file's bytes to characters."""

import codecs
import contextlib
import logging
import re
from collections.abc import Iterator

import charset_normalizer

from jaxgan.data.text import streams
from jaxgan.errors import UserError
from jaxgan.io import storage

_log = logging.getLogger(__name__)

CHUNK_BYTES = 1 << 20
_SAMPLE_BYTES = 1 << 20
_BINARY = re.compile(rb"PK\x03\x04|%PDF-|\{\\rtf|\x28\xb5\x2f\xfd|\x1f\x8b|.{257}ustar[ \0]", re.S)
_USUAL = ["utf_16_le", "utf_16_be", "gbk", "gb18030", "big5", "cp932", "euc_jp", "cp949", "koi8_r"]
_USUAL += ["cp866", "cp874", "cp1252", *(f"cp{number}" for number in range(1250, 1258))]
_CLEAR_LEAD = 0.05  # In charset-normalizer's coherence, which runs from 0 to 1.


class BinaryFileError(UserError):
    def __init__(self, path: str, sign: str) -> None:
        super().__init__(f"{path} is not plain text: {sign}. Save it as plain UTF-8 text.")


def identify(path: str, requested: str = "auto") -> str:
    """UTF-8, or else the encoding that charset-normalizer finds, if no other reads as well."""
    head = streams.head(path, 512)
    if _BINARY.match(head):
        raise BinaryFileError(path, "it is an archive or a formatted document")
    if storage.is_lfs_pointer(head):
        raise UserError(f"{path} {storage.placeholder_problem(head)}.")
    marked, _ = charset_normalizer.utils.identify_sig_or_bom(head)
    if marked or requested != "auto":
        return codecs.lookup(marked or requested).name
    parts = streams.chunks(path, _SAMPLE_BYTES)
    sample = next((part for part in parts if b"\0" in part or not part.isascii()), b"")
    with contextlib.suppress(UnicodeDecodeError):
        if "\0" not in codecs.utf_8_decode(sample)[0]:
            return "utf-8"
    matches = _readings(sample)
    if matches and matches[0].encoding.startswith("utf_16"):
        return matches[0].encoding
    if b"\0" in sample:
        raise BinaryFileError(path, "it has NUL characters")
    first, *rivals = [each.coherence for each in matches] + [0]
    if first - max(rivals, default=0) < _CLEAR_LEAD:
        return "utf-8"  # `decode` then refuses it, with the line and the encodings that fit.
    _log.warning("%s is not UTF-8, and is read as %s.", path, _name(matches[0]))
    return _name(matches[0])


def _readings(sample: bytes) -> list[charset_normalizer.CharsetMatch]:
    whole_lines = sample if b"\0" in sample else sample[: sample.rfind(b"\n") + 1 or None]
    return list(charset_normalizer.from_bytes(whole_lines, cp_isolation=_USUAL))


def _name(match: charset_normalizer.CharsetMatch) -> str:
    return min(match.could_be_from_charset, key=_USUAL.index)


def decode(path: str, encoding: str, can_name: bool = True) -> Iterator[str]:
    """`can_name` says that `data.encoding` applies to this file."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for chunk in streams.chunks(path, CHUNK_BYTES):
            text, nul, _ = decoder.decode(chunk).partition("\0")
            line += text.count("\n")
            if nul:
                raise BinaryFileError(path, f"line {line:,} has a NUL character")
            yield text
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(encoding, errors="ignore").count("\n")
        readings = "".join(
            f"\n  --config.data.encoding={_name(each)}  "
            + repr(re.findall(r".{0,10}[^\0-\x7f].{0,30}|$", str(each))[0])
            for each in (_readings(error.object)[:4] if can_name else ())
        )
        raise UserError(
            f"{path} is not valid {encoding}: line {line:,} has the byte "
            f"0x{error.object[error.start]:02X}. Mend that line, or save the file as UTF-8."
            + " Or name the encoding in which it reads right:" * bool(readings)
            + readings
        ) from error
    except UnicodeError as error:
        raise UserError(f"{path} is not {encoding}: {error}. Save it as UTF-8.") from error
