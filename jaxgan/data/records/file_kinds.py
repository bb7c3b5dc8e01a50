"""Telling image files and record files from whatever lies beside them."""

import logging
import re
import zlib
from typing import Literal

import google_crc32c

from jaxgan.io import storage

_log = logging.getLogger(__name__)

Container = Literal["TFRecord", "GZIP", "ZLIB", "ArrayRecord"]

HEAD_BYTES = 4096

_IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jpe|jfif|png|gif|bmp|webp|tiff?|avif|p[bgpn]m|hei[cf]|hif|jp[2fx]|j2[ck])$"
)
_OTHER_SUFFIX = re.compile(
    r"\.(txt|json|csv|tsv|md|xml|xmp|ya?ml|py|ipynb|idx|index|np[yz]|zip|cls|dcm|mat)$"
)
_RECORD_NAME = re.compile(r"\.(tfrec|array_?record|records?\b)|\d-of-\d+(\.gz)?$")
IMAGE_MAGIC = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}", re.S)
_RIEGELI_MAGIC = bytes.fromhex("83af70d10d884a3f")


def kind_of(path: str) -> Literal["image", "records", "other"]:
    """By the name where that is telling, which spares a bucket a request for every file."""
    name = path.rpartition("/")[2].lower()
    if _IMAGE_SUFFIX.search(name):
        return "image"
    # TFRecorder writes the rows that it could not use as CSV, under a name like a shard's.
    if _OTHER_SUFFIX.search(name) or "tfevents" in name or name.startswith("discarded-data-"):
        return "other"
    if _RECORD_NAME.search(name):
        return "records"
    head = storage.read(path, HEAD_BYTES)
    if container_of(head):
        return "records"
    if storage.is_lfs_pointer(head):
        _log.warning("Leaving out %s, a Git LFS pointer. If it is data, run `git lfs pull`.", path)
    return "image" if IMAGE_MAGIC.match(head) else "other"


def without_suffix(name: str) -> str:
    """A picture's name without the suffix of its format. Any other dot is a part of the name."""
    return name.rpartition(".")[0] if _IMAGE_SUFFIX.search(name.lower()) else name


def container_of(head: bytes) -> Container | None:
    if _starts_a_record(head):
        return "TFRecord"
    if head.startswith(_RIEGELI_MAGIC):
        return "ArrayRecord"
    try:
        inflated = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(head, 12)
    except zlib.error:
        return None
    if _starts_a_record(inflated):
        return "GZIP" if head.startswith(b"\x1f\x8b") else "ZLIB"
    return None


def _starts_a_record(head: bytes) -> bool:
    """A TFRecord starts with its length in eight bytes, and then their masked CRC-32C."""
    crc = google_crc32c.value(head[:8])
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
    return head[8:12] == masked.to_bytes(4, "little")
