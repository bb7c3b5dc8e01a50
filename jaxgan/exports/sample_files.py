"""A GAN's samples as files. Every host takes part, and the first writes."""

import dataclasses
import io
import math
import re
import zipfile
from collections.abc import Iterator

import numpy as np
from etils import epath
from PIL import Image

from jaxgan.data.sources import open_source, open_training_source
from jaxgan.display import pictures
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import files, inputs, outputs
from jaxgan.tasks.base import Model
from jaxgan.tasks.gan import grids
from jaxgan.tasks.gan.model import Classes, GanModel, Samples
from jaxgan.training.cluster import hosts

MAX_SAMPLES = 10_000_000
MAX_SHEET_PIXELS = 2**26
_ANIMATIONS = (".gif", ".webp")
_MOST_FRAMES = 100
_NEIGHBOURS = 5
_FOLDER_FILES = r"([^/]+/)?\d{7}\.png"


@dataclasses.dataclass(frozen=True)
class SampleOptions:
    view: str = ""
    classes: Classes = ()
    per_class: int | None = None
    count: int | None = None
    seed: int = 0
    truncation: float | None = None
    source: str = ""

    def __post_init__(self) -> None:
        if self.per_class is not None and self.count is not None:
            raise UserError("Give --per_class or --count, not both.")
        for flag, value in (("per_class", self.per_class), ("count", self.count)):
            if value is not None and not 1 <= value <= MAX_SAMPLES:
                raise UserError(f"--{flag} is {value}, but must be from 1 to {MAX_SAMPLES:,}.")


def write_samples(model: GanModel, out: epath.PathLike, request: SampleOptions) -> None:
    path = files.absolute(out)
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix not in ("", ".png", ".npz", *_ANIMATIONS):
        raise UserError(f"Cannot write {out}. Name a .png, .gif, .webp or .npz file, or a folder.")
    if request.view and suffix != ".png":
        raise UserError(f"--view {request.view} makes one picture, so --out must end in .png.")
    if suffix:
        check_destination(out, model, request.source)
    if suffix == ".png":
        _write(path, pictures.encode_png(_picture(model, request)))
    elif suffix in _ANIMATIONS:
        frames = _grid(model, request, columns=4, frames=grids.FRAMES).interpolation()
        _write(path, pictures.encode_animation(frames, suffix[1:], milliseconds=60))
    else:
        _write_many(model, path, suffix, request)


def check_destination(out: epath.PathLike, model: Model, *also_read: str) -> None:
    """Refuses a file that the model was trained or scored on. Every host calls it."""
    sources = [*inputs.of_config(model.task.config), *filter(None, also_read)]
    hosts.run_on_first(lambda: outputs.check_file(out, sources))


def write_progress(workdir: epath.PathLike, out: epath.PathLike) -> None:
    """An animation of the grids that training drew from its fixed noise."""
    path = files.absolute(out)
    if path.suffix.lower() not in _ANIMATIONS:
        raise UserError("--view progress makes an animation, so --out must end in .gif or .webp.")
    pngs = sorted((files.absolute(workdir) / "samples").glob("samples_*.png"))
    if not pngs:
        raise UserError(f"{workdir} has no grids in samples/. Name the workdir of a run.")
    chosen = np.linspace(0, len(pngs) - 1, min(len(pngs), _MOST_FRAMES)).astype(int)
    images = [Image.open(io.BytesIO(pngs[index].read_bytes())) for index in chosen]
    frames = [np.atleast_3d(np.asarray(image.resize(images[-1].size))) for image in images]
    _write(path, pictures.encode_animation(frames, path.suffix.lower()[1:], milliseconds=300))


def _write(path: epath.Path, content: bytes) -> None:
    if hosts.is_first():
        outputs.write_file(path, content)


def _picture(model: GanModel, request: SampleOptions) -> np.ndarray:
    if not request.view:
        return _grid(model, request, columns=10).samples()
    if request.view == "attention":
        return _grid(model, request, columns=1, frames=64).attention()
    data = model.task.config.data
    source = open_source(request.source, data) if request.source else open_training_source(data)
    if request.view == "real":
        return _grid(model, request, columns=5, frames=2).beside_real(source)
    sheet = _grid(model, request, columns=1, frames=1 + _NEIGHBOURS)
    return sheet.neighbours(source, min(_NEIGHBOURS, len(source)))


def _grid(
    model: GanModel, request: SampleOptions, columns: int, frames: int = 1
) -> grids.ClassGrid:
    """`frames` is how many images' worth of memory each cell takes."""
    rows = model.class_numbers(request.classes) if request.classes else grids.default_rows(model)
    count = request.count or (None if model.class_names else request.per_class)
    columns = math.ceil(math.sqrt(count)) if count else request.per_class or columns
    most = MAX_SHEET_PIXELS // (frames * model.task.config.data.image_size**2)
    if (count or len(rows) * columns) > most:
        raise UserError(
            f"That picture can hold at most {most:,} samples. Ask for fewer with --count, or write "
            "an .npz or a folder."
        )
    labels = model.cycle_labels(count, request.classes) if count else np.repeat(rows, columns)
    return grids.ClassGrid(model, labels, columns, request.seed, request.truncation)


def _write_many(model: GanModel, path: epath.Path, suffix: str, request: SampleOptions) -> None:
    classes = model.class_numbers(request.classes)
    count = request.count or (request.per_class or 0) * len(classes) or max(100, len(classes))
    if count > MAX_SAMPLES:
        raise UserError(f"That makes {count:,} samples, but the limit is {MAX_SAMPLES:,}.")
    if not suffix:
        hosts.run_on_first(lambda: outputs.check_folder(path, _FOLDER_FILES))
    labels = model.cycle_labels(count, request.classes)

    def batches() -> Iterator[Samples]:
        with progress_bar("Sampling", count, "images") as bar:
            for batch in model.stream(labels, seed=request.seed, truncation=request.truncation):
                yield batch
                bar.update(len(batch.labels))

    if not hosts.is_first():
        for _ in batches():
            pass
    elif suffix:
        _write_npz(path, model, labels, batches())
        outputs.remember(path)
    else:
        with outputs.filling(path, _FOLDER_FILES):
            _write_folder(path, model.class_names, batches())


def _write_npz(
    path: epath.Path, model: GanModel, labels: np.ndarray, batches: Iterator[Samples]
) -> None:
    """By hand, since `np.savez` needs every image in memory."""
    size, channels = model.task.preprocess.size, model.task.preprocess.channels
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(labels), size, size, channels)}
    with (
        files.atomic_write(path) as scratch,
        scratch.open("wb") as file,
        zipfile.ZipFile(files.AppendOnly(file), "w") as archive,
    ):
        with archive.open("images.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, header)
            for batch in batches:
                member.write(batch.images.tobytes())
        with archive.open("labels.npy", "w") as member:
            np.save(member, labels)


def _write_folder(path: epath.Path, class_names: list[str], batches: Iterator[Samples]) -> None:
    folders = [re.sub(r'^\.|[\\/:*?"<>|\x00-\x1f]', "_", name)[:60] or "_" for name in class_names]
    if len({name.lower() for name in folders}) < len(folders):
        folders = [f"{number:05d} {name}" for number, name in enumerate(folders)]
    samples = (pair for batch in batches for pair in zip(*batch, strict=True))
    for index, (image, label) in enumerate(samples):
        folder = path / folders[label] if folders else path
        files.write_bytes(folder / f"{index:07d}.png", pictures.encode_png(image))
