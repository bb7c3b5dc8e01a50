"""Unpacking zip and tar archives into the cache, where they are read like any folder."""

import hashlib
import lzma
import os
import pathlib
import posixpath
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO

from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import files, storage

ALWAYS_ALLOWED_BYTES = 2**30
MAX_EXPANSION = 100  # Images hardly compress, so a larger archive that expands more is no data set.

_SUFFIX = re.compile(r"\.(zip|tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)$", re.I)
_SHARD_NUMBER = re.compile(r"(^|[-_.])\d{3,}(-of-\d+)?$")
_BLOCK_BYTES = 4096  # What the smallest file takes on a disk.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)


def is_archive(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def limit_for(size: int) -> int:
    """The most bytes that a compressed file of this size may unpack to."""
    return max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * size)


def unpacked(archives: Mapping[str, str]) -> str:
    """A local folder with the content of `archives`, which maps relative names to whole paths.

    Of several, each fills a folder of its name, which numbered shards share. The folder is kept
    until an archive changes, and is never seen half written.
    """
    stamps = {path: storage.stamp(path) for path in archives.values()}
    cache = files.cache_folder("archives")
    done = cache / hashlib.sha256(repr(sorted(stamps.items())).encode()).hexdigest()[:16]
    stems = {path: _SUFFIX.sub("", name) for name, path in archives.items()}
    # A lone archive lends the folder its name, so that photos/ in photos.zip is seen as doubled.
    top = posixpath.basename(*stems.values()) if len(stems) == 1 else ""
    top = top.strip(".") or "all"
    if not done.exists():
        with tempfile.TemporaryDirectory(dir=cache, suffix=".partial") as scratch:
            root = pathlib.Path(scratch, "content", top)
            root.mkdir(parents=True)
            for path, stem in stems.items():
                above, name = posixpath.split(stem if len(stems) > 1 else "")
                folder = root / above / _SHARD_NUMBER.sub("", name)
                _Unpacker(path, stamps[path].size, str(folder), scratch).run()
            try:
                root.parent.rename(done)
            except OSError:
                if not done.exists():  # Otherwise another process was quicker.
                    raise
    return str(done / top)


class _Unpacker:
    """Writes only plain files, and only below `folder`, so no link can lead a write elsewhere."""

    def __init__(self, path: str, size: int, folder: str, scratch: str) -> None:
        self._path, self._folder, self._scratch = path, folder, scratch
        self._limit = limit_for(size)
        self._free = shutil.disk_usage(scratch).free
        self._bytes = 0
        self._written: set[str] = set()

    def run(self) -> None:
        head = storage.read(self._path, 64)
        if problem := storage.placeholder_problem(head):
            raise UserError(f"{self._path} {problem}.")
        local = self._fetch() if files.is_remote(self._path) else self._path
        try:
            self._unzip(local) if head.startswith(b"PK") else self._untar(local)
        except (RuntimeError, UnicodeError) as error:  # A password, or a rare compression.
            raise self._refusal(f"cannot be read ({error})") from error
        except (*_DAMAGE, OSError) as error:
            if getattr(error, "errno", None):  # The disk's fault, not the archive's.
                raise self._refusal(f"cannot be unpacked in the cache ({error})") from error
            raise UserError(
                f"{self._path} is cut off, damaged, or no zip or tar archive. Download it again."
            ) from error

    def _fetch(self) -> str:
        local = f"{self._scratch}/download"
        with open(local, "wb") as file:
            file.writelines(storage.chunks(self._path, 2**24))
        return local

    def _unzip(self, local: str) -> None:
        with zipfile.ZipFile(local) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            for entry in entries:
                self._reserve(entry.file_size)
            with progress_bar("Unpacking", len(entries), "file", iterable=entries) as counted:
                for entry in counted:
                    with archive.open(entry) as content:
                        self._write(_zip_name(entry), content)

    def _untar(self, local: str) -> None:
        with tarfile.open(local) as archive, progress_bar("Unpacking", None, "file") as bar:
            links = []
            for entry in archive:
                self._reserve(entry.size)
                if entry.isfile() and (content := archive.extractfile(entry)):
                    self._write(entry.name, content)
                elif entry.islnk() or entry.issym():
                    links.append(entry)
                bar.update()
            # tarfile takes a cut or a damaged header for the end, which is truly a run of zeros.
            end = archive.fileobj.read(2**20) if archive.fileobj else b""
            if not end or any(end[: tarfile.BLOCKSIZE]):
                raise EOFError
        for link in links:
            start = posixpath.dirname(link.name) if link.issym() else ""
            target = self._place(posixpath.normpath(posixpath.join(start, link.linkname)))
            if target in self._written:
                self._reserve(os.path.getsize(target))
                with open(target, "rb") as linked:
                    self._write(link.name, linked)
            elif self._place(link.name):
                raise self._refusal(f"has a link, {link.name}, that leads to none of its files")

    def _reserve(self, size: int) -> None:
        self._bytes += max(size, _BLOCK_BYTES)
        if self._bytes > self._limit:
            raise self._refusal(
                f"unpacks to more than {self._limit / 2**30:,.1f} GiB, the limit for its size"
            )
        if self._bytes > self._free:
            raise UserError(
                f"{self._path} unpacks to more than the {self._free / 2**30:,.1f} GiB that are "
                f"free in {os.path.dirname(self._scratch)}. Set JAXGAN_CACHE to a larger disk."
            )

    def _place(self, name: str) -> str:
        """Where an entry belongs, or "" if it is one that every listing ignores."""
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        if ".." in parts:
            raise UserError(
                f"{self._path} has an entry that leads outside it: {name}. Pack it again from "
                "inside the folder of images."
            )
        ignored = not parts or name.endswith("\\") or any(map(storage.is_ignored, parts))
        return "" if ignored else posixpath.join(self._folder, *parts)

    def _write(self, name: str, content: IO[bytes]) -> None:
        if place := self._place(name):
            os.makedirs(os.path.dirname(place), exist_ok=True)
            # A later entry replaces an earlier one, but never one from another archive.
            with open(place, "wb" if place in self._written else "xb") as file:
                shutil.copyfileobj(content, file)
            self._written.add(place)

    def _refusal(self, problem: str) -> UserError:
        return UserError(f"{self._path} {problem}. Unpack it yourself, and name the folder.")


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without the flag that says so."""
    try:
        return (
            entry.filename if entry.flag_bits & 0x800 else entry.filename.encode("cp437").decode()
        )
    except UnicodeError:
        return entry.filename
