"""Listing the files of a source by their kind, with any archives unpacked."""

import dataclasses
import glob
import itertools
import posixpath
import re

from jaxgan.data.records import file_kinds
from jaxgan.errors import UserError
from jaxgan.io import archives, storage

KINDS = (
    "A source is a folder or a zip or tar archive of images, TFRecords (a file, folder or glob), "
    ".npz or .npy files, a prepared TFDS folder, tfds:NAME or builtin:fashion_mnist."
)
_MOST_NESTED = 2  # Kaggle's one zip may hold a zip for each split.
MOST_ILLUSTRATIONS = 3  # Up to this many images beside an archive or records are previews.
_ABOUT_THE_DATA = re.compile(
    r"(.*[-_.])?(read.?me|licen[cs]es?)([-_.].*)?"
    r"|(copying|credits?|citation|attributions?|authors|changelog|(md5|sha\d+|check)sums?)(\.\w+)?",
    re.I,
)


@dataclasses.dataclass(frozen=True)
class Contents:
    """Files by their names below `root`."""

    root: str
    images: list[str]
    records: list[str]
    others: dict[str, str]  # With whole paths, since some lie beside an archive and not in it.

    @classmethod
    def of(cls, path: str) -> "Contents":
        """`path` is a file, a folder or a glob. Archives count only where nothing else is data."""
        found = cls._sorted(*_list(path))
        if found._has_only_illustrations():
            found.others.update({name: f"{found.root}/{name}" for name in found.images})
            found.images.clear()
        for _ in range(_MOST_NESTED):
            packed = {name: at for name, at in found.others.items() if archives.is_archive(name)}
            if found.images or found.records or any(map(_is_array, found.others)) or not packed:
                break
            beside = {name: at for name, at in found.others.items() if name not in packed}
            root = archives.unpacked(packed)
            found = cls._sorted(root, list(storage.walk(root)))
            found.others.update(beside)
        return found

    def _has_only_illustrations(self) -> bool:
        """Whether the images are a few previews, beside far larger archives or arrays."""
        if self.records or not 0 < len(self.images) <= MOST_ILLUSTRATIONS:
            return False
        packed = [at for at in self.others.values() if archives.is_archive(at) or _is_array(at)]
        shown = sum(storage.stamp(f"{self.root}/{name}").size for name in self.images)
        return any(storage.stamp(path).size > 10 * shown for path in packed)

    @classmethod
    def _sorted(cls, root: str, paths: list[str]) -> "Contents":
        found = cls(root, [], [], {})
        for path in paths:
            name = path[len(root) :].lstrip("/")
            kind = file_kinds.kind_of(path)
            if kind == "other":
                found.others[name] = path
            else:
                (found.images if kind == "image" else found.records).append(name)
        return found


def is_about_data(path: str) -> bool:
    """Whether it is a README, a licence or the like, which is no data and says nothing of any."""
    return bool(_ABOUT_THE_DATA.fullmatch(posixpath.basename(path)))


def _is_array(name: str) -> bool:
    return name.lower().endswith((".npy", ".npz"))


def _list(path: str) -> tuple[str, list[str]]:
    """The folder that the files' names are relative to, and their whole paths."""
    if storage.is_folder(path):
        if paths := list(storage.walk(path)):
            return path, paths
        raise UserError(f"The folder {path} is empty. {KINDS}")
    if storage.exists(path):
        return posixpath.dirname(path), [path]
    if not glob.has_magic(path):
        raise UserError(f"{path} does not exist. {KINDS}")
    if paths := storage.matching(path):
        shared = zip(*(each.split("/")[:-1] for each in paths), strict=False)
        same = itertools.takewhile(lambda names: len(set(names)) == 1, shared)
        return "/".join(names[0] for names in same), paths
    raise UserError(f"No file matches {path}. Check the folder and the pattern.")
