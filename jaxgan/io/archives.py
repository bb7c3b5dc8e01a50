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
from collections.abc import Iterator, Mapping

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
    """Chooses what `extractall` writes: plain files only, so no link can lead a write elsewhere."""

    def __init__(self, path: str, size: int, folder: str, scratch: str) -> None:
        self._path, self._folder, self._scratch = path, folder, scratch
        self._limit = limit_for(size)
        self._free = shutil.disk_usage(scratch).free
        self._bytes = 0
        self._names: set[str] = set()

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
                entry.filename = self._admit(_zip_name(entry), entry.file_size)
            entries = [entry for entry in entries if entry.filename]
            with progress_bar("Unpacking", len(entries), "file", iterable=entries) as counted:
                archive.extractall(self._folder, counted)

    def _untar(self, local: str) -> None:
        with (
            tarfile.open(local) as archive,
            progress_bar("Unpacking", None, "file", iterable=self._files(archive)) as counted,
        ):
            archive.extractall(self._folder, counted, filter="data")

    def _files(self, archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
        """A link becomes a copy of the file that it leads to."""
        found = {}
        for entry in archive:
            if entry.isfile() and (name := self._admit(entry.name, entry.size)):
                found[name] = entry
                yield entry.replace(name=name)
        # tarfile takes a cut or a damaged header for the end, which is truly a run of zeros.
        end = archive.fileobj.read(2**20) if archive.fileobj else b""
        if not end or any(end[: tarfile.BLOCKSIZE]):
            raise EOFError
        for link in (entry for entry in archive if entry.islnk() or entry.issym()):
            start = posixpath.dirname(link.name) if link.issym() else ""
            target = found.get(posixpath.normpath(posixpath.join(start, link.linkname)).lstrip("/"))
            if name := self._admit(link.name, target.size if target else 0):
                if not target:
                    raise self._refusal(f"has a link, {link.name}, that leads to none of its files")
                yield target.replace(name=name)

    def _admit(self, name: str, size: int) -> str:
        """An entry's path below the folder, or "" if it is one that every listing ignores."""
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
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        if ".." in parts:
            raise UserError(
                f"{self._path} has an entry that leads outside it: {name}. Pack it again from "
                "inside the folder of images."
            )
        if not parts or name.endswith("\\") or any(map(storage.is_ignored, parts)):
            return ""
        name = "/".join(parts)
        if name not in self._names and os.path.isfile(os.path.join(self._folder, name)):
            raise self._refusal(f"has {name}, which another of these archives has too")
        self._names.add(name)
        return name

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
