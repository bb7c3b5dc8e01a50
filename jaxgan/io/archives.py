"""Unpacking zip and tar archives into the cache, where they are read like any folder."""

import contextlib
import fcntl
import hashlib
import lzma
import os
import pathlib
import posixpath
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping

from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import cache, files, storage

ALWAYS_ALLOWED_BYTES = 2**30
MAX_EXPANSION = 100  # Images hardly compress, so a larger archive that expands more is no data set.

_SUFFIX = re.compile(r"\.(zip|tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)$", re.I)
_WEBDATASET_SHARD = re.compile(r"(^|(?<=/)|(?<!class)[-_.])\d{3,}(-of-\d+)?(?=\.t[\w.]+$)")
_BLOCK_BYTES = 4096  # What the smallest file takes on a disk.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)


def is_archive(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def limit_for(size: int) -> int:
    """The most bytes that a compressed file of this size may unpack to."""
    return max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * size)


def unpacked(archives: Mapping[str, str]) -> str:
    """A local folder with the content of `archives`, which maps relative names to whole paths.

    Of several, each fills a folder of its name, which a WebDataset's shards share. The folder is
    made again if an archive or any unpacked file has changed.
    """
    # A lone archive lends the folder its name, so that photos/ in photos.zip is seen as doubled.
    lone = _SUFFIX.sub("", posixpath.basename(*archives)) if len(archives) == 1 else ""
    top = lone.strip(".") or "all"
    with _locked_cache() as folder:
        done = folder / hashlib.sha256(repr(sorted(archives.values())).encode()).hexdigest()[:16]
        receipt, scratch = done / ".receipt", done.with_suffix(f".{os.getpid()}.partial")
        if not receipt.exists() or receipt.read_text() != _state(archives, done):
            (scratch / top).mkdir(parents=True)
            for name, path in archives.items():
                below = "" if lone else _SUFFIX.sub("", _WEBDATASET_SHARD.sub("", name))
                _Unpacker(path, scratch / top / below, scratch).run()
            shutil.rmtree(done, ignore_errors=True)
            scratch.rename(done)
            receipt.write_text(_state(archives, done))
        cache.mark_used(done)
    return str(done / top)


@contextlib.contextmanager
def _locked_cache() -> Iterator[pathlib.Path]:
    """One process unpacks at a time, so any partial folder that it finds is a leftover."""
    lock = os.open(files.cache_folder("archives"), os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    folder = cache.tidied("archives")

    def clear() -> None:
        for partial in folder.glob("*.partial"):
            shutil.rmtree(partial)

    with contextlib.ExitStack() as stack:
        stack.callback(os.close, lock)
        stack.callback(clear)
        clear()
        yield folder


def _state(archives: Mapping[str, str], folder: pathlib.Path) -> str:
    paths = [*archives.values(), *storage.walk(str(folder))]
    return hashlib.sha256(
        repr([(path, *storage.stamp(path)) for path in paths]).encode()
    ).hexdigest()


class _Unpacker:
    """`extractall`, within the limit on size."""

    def __init__(self, path: str, folder: pathlib.Path, scratch: pathlib.Path) -> None:
        self._path, self._folder, self._scratch = path, folder, scratch
        self._limit = limit_for(storage.stamp(path).size)
        self._free = shutil.disk_usage(scratch).free
        self._bytes = 0
        self._earlier = set(storage.walk(str(folder))) if folder.exists() else set()

    def run(self) -> None:
        head, local = storage.read(self._path, 64), self._path
        if problem := storage.placeholder_problem(head):
            raise UserError(f"{self._path} {problem}.")
        if files.is_remote(self._path):
            with open(local := f"{self._scratch}/.download", "wb") as file:
                file.writelines(storage.chunks(self._path, 2**24))
        try:
            self._unzip(local) if head.startswith(b"PK") else self._untar(local)
        except tarfile.FilterError as error:
            raise self._refusal(f"has an entry that leads outside it ({error})") from error
        except (RuntimeError, UnicodeError, KeyError) as error:  # Such as a password.
            raise self._refusal(f"cannot be read ({error})") from error
        except (*_DAMAGE, OSError) as error:
            if getattr(error, "errno", None):  # The disk's fault, not the archive's.
                raise self._refusal(f"cannot be unpacked in the cache ({error})") from error
            raise UserError(
                f"{self._path} is cut off, damaged, or no zip or tar archive. Download it again."
            ) from error
        (self._scratch / ".download").unlink(missing_ok=True)

    def _unzip(self, local: str) -> None:
        with zipfile.ZipFile(local) as archive:
            entries = archive.infolist()
            for entry in entries:
                entry.filename = _zip_name(entry).replace("\\", "/")
                self._admit(entry.filename, entry.file_size)
            with progress_bar("Unpacking", len(entries), "file", iterable=entries) as counted:
                archive.extractall(self._folder, counted)

    def _untar(self, local: str) -> None:
        with tarfile.open(local) as archive, progress_bar("Unpacking", None, "file") as bar:

            def admitted(entry: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
                self._admit(entry.name, entry.size)
                bar.update()
                return tarfile.data_filter(entry, folder)

            archive.extractall(self._folder, filter=admitted)
            # tarfile takes a cut or a damaged header for the end, which is truly a run of zeros.
            end = archive.fileobj.read(2**20) if archive.fileobj else b""
            if not end or any(end[: tarfile.BLOCKSIZE]):
                raise EOFError

    def _admit(self, name: str, size: int) -> None:
        self._bytes += max(size, _BLOCK_BYTES)
        if self._bytes > self._limit:
            raise self._refusal(
                f"unpacks to more than {self._limit / 2**30:,.1f} GiB, the limit for its size"
            )
        if self._bytes > self._free:
            raise UserError(
                f"{self._path} unpacks to more than the {self._free / 2**30:,.1f} GiB that are "
                f"free in {self._scratch.parent}. Set JAXGAN_CACHE to a larger disk."
            )
        if ".." in name.split("/"):
            raise self._refusal(f"has an entry that leads outside it, {name}")
        if self._earlier and str(self._folder / name) in self._earlier:
            raise self._refusal(f"has {name}, which another of these archives has too")

    def _refusal(self, problem: str) -> UserError:
        return UserError(f"{self._path} {problem}. Unpack it yourself, and name the folder.")


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without the flag that says so."""
    with contextlib.suppress(UnicodeError):
        if not entry.flag_bits & 0x800:
            return entry.filename.encode("cp437").decode()
    return entry.filename
