"""The bytes of a text file, which may be compressed."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from jaxgan.errors import UserError
from jaxgan.io import archives, storage

_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


def chunks(path: str, size: int) -> Iterator[bytes]:
    """The whole file, in pieces of at most `size` bytes. The content tells the compression."""
    opener = _opener(storage.read(path, 16))
    if not opener:
        yield from storage.chunks(path, size)
        return
    limit = archives.limit_for(storage.stamp(path).size)
    with storage.opened(path) as packed, opener(packed) as file:
        try:
            while chunk := file.read(size):
                if file.tell() > limit:
                    raise UserError(
                        f"{path} unpacks to more than {limit / 2**30:,.1f} GiB, the limit for its "
                        "size. Unpack it yourself, and name the result."
                    )
                yield chunk
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise UserError(f"{path} is cut off or damaged. Copy or download it again.") from error


def head(path: str, size: int) -> bytes:
    """The first `size` bytes."""
    start = storage.read(path, size)
    return next(chunks(path, size), b"") if _opener(start) else start


def _opener(start: bytes) -> Callable[..., Any] | None:
    return next((each for magic, each in _OPENERS.items() if re.match(magic, start)), None)
