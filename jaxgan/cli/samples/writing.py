"""Writing samples to a file or a folder as they are drawn. Every host calls, the first writes."""

import contextlib
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from etils import epath

from jaxgan.display import pictures
from jaxgan.display.progress import progress_bar
from jaxgan.io import files, outputs
from jaxgan.sampling.samples import Samples
from jaxgan.training.cluster import hosts

_FOLDER_FILES = r"([^/]+/)?(\d{7}|(frame|seed|latent)\d{4,}(_mix_seed\d{4,})?)\.(png|jpg)"


def write_file(path: epath.PathLike, content: bytes) -> None:
    if hosts.is_first():
        outputs.write_file(path, content)


def each_image(
    batches: Iterable[Samples], count: int, layout: pictures.Layout
) -> Iterator[np.ndarray]:
    with progress_bar("Sampling", count, "images") as bar:
        for batch in batches:
            yield from map(layout.sized, batch.images)
            bar.update(len(batch.labels))


def write_npz(
    path: epath.Path, images: Iterable[np.ndarray], shape: Sequence[int], labels: np.ndarray
) -> None:
    """Writes the archive image by image, since `np.savez` needs them all in memory."""
    if not hosts.is_first():
        _take_part(images)
        return
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(labels), *shape)}
    with new_zip(path) as archive:
        with archive.open("images.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, header)
            for image in images:
                member.write(image.tobytes())
        with archive.open("labels.npy", "w") as member:
            np.save(member, labels)


@contextlib.contextmanager
def new_zip(path: epath.Path) -> Iterator[zipfile.ZipFile]:
    """An archive that appears once it is whole."""
    with (
        files.atomic_write(path) as scratch,
        scratch.open("wb") as file,
        zipfile.ZipFile(files.AppendOnly(file) if files.is_remote(path) else file, "w") as archive,
    ):
        yield archive
    outputs.remember(path)


def check_folder(path: epath.PathLike, sources: Sequence[str]) -> None:
    hosts.run_on_first(lambda: outputs.check_folder(path, _FOLDER_FILES, sources))


def write_each(
    path: epath.Path,
    suffix: str,
    images: Iterable[np.ndarray],
    names_and_metadata: Iterable[tuple[str, Mapping[str, str]]],
    kind: str,
) -> None:
    """A file for each image, in a .zip or, if `suffix` is empty, in a folder."""
    if not hosts.is_first():
        _take_part(images)
        return
    contents = (
        (f"{name}.{kind}", pictures.encode(image, kind, metadata))
        for image, (name, metadata) in zip(images, names_and_metadata, strict=True)
    )
    if suffix:
        with new_zip(path) as archive:
            for name, content in contents:
                archive.writestr(name, content)
        return
    with outputs.filling(path, _FOLDER_FILES):
        for name, content in contents:
            files.write_bytes(path / name, content)


def class_folders(class_names: Sequence[str]) -> list[str]:
    """What goes before a file's name for each label: a safe folder name and a slash, if any."""
    folders = [re.sub(r'^\.|[\\/:*?"<>|\x00-\x1f]', "_", name)[:60] or "_" for name in class_names]
    if len({name.lower() for name in folders}) < len(folders):
        folders = [f"{number:05d} {name}" for number, name in enumerate(folders)]
    return [f"{name}/" for name in folders] or [""]


def _take_part(images: Iterable[np.ndarray]) -> None:
    """Drawing needs every host's devices."""
    for _ in images:
        pass
