"""From a file's bytes to characters, however it was saved."""

import codecs
import re
from collections.abc import Iterator

import charset_normalizer

from jaxgan.data.text import streams
from jaxgan.errors import UserError
from jaxgan.io import storage

CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 14
_SAMPLE_BYTES = 1 << 20
_CONTAINERS = (b"\x1f\x8b", b"PK\x03\x04", b"%PDF-", b"{\\rtf", b"\x28\xb5\x2f\xfd")
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_CODE_PAGES = ["gbk", "gb18030", "big5", "cp932", "euc_jp", "cp949", "koi8_r", "cp866", "cp874"]
_CODE_PAGES += ["mac_roman", *(f"cp{number}" for number in range(1250, 1258))]
_FROM_PARQUET = """Run this Python, and then give converted.jsonl as the source.

import json, pyarrow.parquet
with open("converted.jsonl", "a") as out:
    for row in pyarrow.parquet.read_table({path!r}).to_pylist():
        print(json.dumps(row, default=str), file=out)"""


class BinaryFileError(UserError):
    def __init__(self, path: str, sign: str, cure: str = "Save it as plain UTF-8 text.") -> None:
        super().__init__(f"{path} is not plain text: {sign}. {cure}")


def identify(path: str, requested: str) -> str:
    head = streams.head(path, _HEAD_BYTES)
    if head.startswith(b"PAR1\x15"):
        raise BinaryFileError(path, "it is a Parquet file", _FROM_PARQUET.format(path=path))
    if head.startswith(_CONTAINERS) or head.startswith((b"ustar\0", b"ustar  \0"), 257):
        raise BinaryFileError(path, "it is an archive or a formatted document")
    if storage.is_lfs_pointer(head):
        raise UserError(f"{path} {storage.placeholder_problem(head)}.")
    marked, _ = charset_normalizer.utils.identify_sig_or_bom(head)
    encoding = codecs.lookup(marked or (_detect(path) if requested == "auto" else requested)).name
    start = head.decode(encoding, errors="replace")
    if len(_CONTROL_CHARACTERS.findall(start)) > max(len(start) / 50, 1):
        raise BinaryFileError(path, "it is full of control characters")
    return encoding


def of_table(content: bytes) -> str:
    """The encoding of a table of short cells, or UTF-8 if none fits."""
    if marked := charset_normalizer.utils.identify_sig_or_bom(content)[0]:
        return marked
    if content.isascii() or _is_mostly_utf8(content):
        return "utf-8"
    # Cells are too short to judge as prose, but only other scripts have words without ASCII.
    words = {word for word in re.findall(rb"[A-Za-z\x80-\xff]+", content) if not word.isascii()}
    is_latin = all(re.search(rb"[A-Za-z]", word) or len(word) < 2 for word in words)
    return "cp1252" if is_latin and not re.search(rb"[\x80-\xff]{4}", content) else "utf-8"


def _detect(path: str) -> str:
    """The encoding of the first part that is not ASCII, or UTF-8 if none fits."""
    parts = streams.chunks(path, _SAMPLE_BYTES)
    sample = next((part for part in parts if b"\0" in part or not part.isascii()), b"")
    # Given all code pages to choose from, charset-normalizer misreads French.
    candidates = ["utf_16_le", "utf_16_be"] if b"\0" in sample else ["cp1252"]
    if b"\0" not in sample and _is_mostly_utf8(sample):
        return "utf-8"
    match = charset_normalizer.from_bytes(sample, cp_isolation=candidates).best()
    if not match and b"\0" in sample:
        raise BinaryFileError(path, "it has NUL characters")
    return match.encoding if match else "utf-8"


def _is_mostly_utf8(sample: bytes, ratio: float = 1.1) -> bool:
    """charset-normalizer takes UTF-8 with one bad byte for Windows-1252, which garbles the rest."""
    text, _ = codecs.utf_8_decode(sample, "surrogateescape", len(sample) < _SAMPLE_BYTES)
    return len(re.findall("[^\0-\x7f]", text)) >= ratio * len(re.findall("[\udc80-\udcff]", text))


def decode(path: str, encoding: str) -> Iterator[str]:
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
        raise UserError(
            f"{path} is not valid {encoding}: line {line:,} has the byte "
            f"0x{error.object[error.start]:02X}. {_advice(error)}"
        ) from error
    except UnicodeError as error:
        raise UserError(f"{path} is not {encoding}: {error}. Save it as UTF-8.") from error


def _advice(error: UnicodeDecodeError) -> str:
    """The encodings that fit, each with the words that it makes, since only a reader can tell."""
    start = error.object.rfind(b"\n", 0, error.start) + 1
    sample = error.object[start : start + _HEAD_BYTES]
    sample = sample[: sample.rfind(b"\n") + 1] or sample
    if b"\0" in sample or _is_mostly_utf8(error.object, ratio=4):
        return "Mend that line, or save the file as UTF-8 and leave data.encoding at auto."
    matches = list(charset_normalizer.from_bytes(sample, cp_isolation=_CODE_PAGES))[:4]
    readings = [
        f"\n  --config.data.encoding={min(match.could_be_from_charset, key=_CODE_PAGES.index)}  "
        + repr(re.findall(r".{0,10}[^\0-\x7f].{0,30}|$", str(match))[0])
        for match in matches
    ]
    if not readings:
        return "Save it as UTF-8, or name its encoding with --config.data.encoding."
    return "Save it as UTF-8, or name the encoding in which it reads right:" + "".join(readings)
