"""PNG files with no filter and no compression: any viewer opens one, and decoding is a copy.

Pillow always filters what it writes, and takes several times as long to read these.
"""

import functools
import struct
import zlib

import numpy as np

Shape = tuple[int, int, int]

BODY_START = 41  # The zlib stream follows the signature, the header and its own chunk's head.
FRAME_BYTES = BODY_START + 16  # Its chunk's checksum and the end chunk come after it.
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # By the number of channels.


def encode(pixels: np.ndarray) -> bytes:
    """From uint8 HWC pixels, grey, RGB or RGBA."""
    rows = np.insert(pixels.reshape(len(pixels), -1), 0, 0, axis=1)  # Each starts with filter 0.
    body = zlib.compress(rows.tobytes(), level=0)
    return _header(pixels.shape) + _chunk(b"IDAT", body) + _END


def decode(content: bytes, shape: Shape) -> np.ndarray | None:
    """None unless `content` is a sound file of this kind and this shape."""
    header = _header(shape)
    height, width, channels = shape
    size = height * (1 + width * channels)
    if len(content) < size or not content.startswith(header):
        return None
    body = memoryview(content)[BODY_START : BODY_START - FRAME_BYTES]
    if not content.startswith(struct.pack(">I4s", len(body), b"IDAT"), len(header)):
        return None
    stream = zlib.decompressobj()
    try:
        inflated = stream.decompress(body, size + 1)
    except zlib.error:
        return None
    if not stream.eof or len(inflated) != size or any(inflated[:: size // height]):
        return None
    return np.frombuffer(inflated, np.uint8).reshape(height, -1)[:, 1:].reshape(shape)


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


@functools.cache
def _header(shape: Shape) -> bytes:
    height, width, channels = shape
    fields = struct.pack(">IIBBBBB", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", fields)


_END = _chunk(b"IEND", b"")
