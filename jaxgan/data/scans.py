"""Reading a source in full once: the scan of each of its parts is kept until that part changes.

A scan is kept in the local cache and, where hosts share a folder for them, there too. Hosts go
through the parts in different orders and look in that folder before each scan, so a pod divides
the first reading among its hosts without any messages.
"""

import hashlib
import io
import logging
import random
import threading
import zipfile
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxgan.data import parallel
from jaxgan.display.progress import progress_bar
from jaxgan.io import cache, files, storage

_log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]

SHARED_FROM_BYTES = 2**28
_FORMAT = 3
_REMOTE_PARTS_AT_ONCE = 8


class Part(NamedTuple):
    key: str  # All that its scan depends on.
    size: int  # In bytes.
    scan: Callable[[Callable[[int], object]], Arrays]  # It reports the bytes that it has read.


def scanned(parts: Sequence[Part], folder: str, index_dir: str) -> list[Arrays]:
    """The scan of each part. `folder` is where they lie, and `index_dir` is `data.index_dir`."""
    total, local = sum(part.size for part in parts), cache.tidied("index")
    shared = index_dir and storage.absolute(index_dir)
    if files.is_remote(folder) and total >= SHARED_FROM_BYTES:
        shared = shared or f"{folder}/.jaxgan-index"
    told, cannot_share = threading.Lock(), threading.Lock()  # Flags, each acquired once.

    def scan(part: Part) -> Arrays:
        name = hashlib.sha256(ascii((_FORMAT, part.key)).encode()).hexdigest()[:32] + ".npz"
        for place in filter(None, (str(local), shared)):
            if arrays := _load(f"{place}/{name}"):
                if place == shared:
                    files.write_bytes(local / name, _encoded(arrays))
                cache.mark_used(local / name)
                bar.update(part.size)
                return arrays
        if shared and files.is_remote(folder) and told.acquire(blocking=False):
            _log.info(
                "The data in %s has no index yet, so it is read whole, this once. Outside the "
                "bucket's region that is billed.",
                folder,
            )
        files.write_bytes(local / name, content := _encoded(arrays := part.scan(bar.update)))
        try:
            if shared and not cannot_share.locked():
                files.write_bytes(f"{shared}/{name}", content)
        except Exception:  # Each storage client has its own types.
            if cannot_share.acquire(blocking=False):
                _log.warning(
                    "Cannot write to %s, so every new host scans all the data once. "
                    "Set --config.data.index_dir to a folder that the hosts can write to.",
                    shared,
                )
        return arrays

    turns = random.SystemRandom().sample(range(len(parts)), len(parts))
    threads = _REMOTE_PARTS_AT_ONCE if files.is_remote(folder) else 1
    with progress_bar("Checking images", total, "B", unit_scale=True) as bar:
        found = parallel.map_ahead(
            scan, (parts[n] for n in turns), threads=threads, ahead=2 * threads
        )
        by_number = dict(zip(turns, found, strict=True))
    return [by_number[number] for number in range(len(parts))]


def _load(path: str) -> Arrays:
    """Empty if there is none, or if the zip format's checksums show damage."""
    if not storage.exists(path):
        return {}
    try:
        content = storage.read(path)
        with parallel.numpy_loading, np.load(io.BytesIO(content)) as arrays:
            return dict(arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TypeError):
        return {}


def _encoded(arrays: Arrays) -> bytes:
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()
