"""A model's samples as files. Every host takes part, and the first writes."""

import dataclasses
import inspect
import io
import math
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from etils import epath
from PIL import Image

from jaxgan.data.sources import open_source, open_training_source
from jaxgan.display import pictures
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import files, inputs, outputs
from jaxgan.tasks.base import Model, Samples
from jaxgan.tasks.gan import grids
from jaxgan.tasks.gan.model import Classes, GanModel
from jaxgan.training.cluster import hosts

MAX_SAMPLES = 10_000_000
MAX_GRID_PIXELS = 2**26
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


def write_samples(model: GanModel, out: epath.PathLike, options: SampleOptions) -> None:
    path = files.absolute(out)
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix not in ("", ".png", ".npz", *_ANIMATIONS):
        raise UserError(f"Cannot write {out}. Name a .png, .gif, .webp or .npz file, or a folder.")
    if options.view and suffix != ".png":
        raise UserError(f"--view {options.view} makes one picture, so --out must end in .png.")
    if suffix:
        check_destination(out, model, options.source)
    if suffix == ".png":
        _write(path, pictures.encode_png(_picture(model, options)))
    elif suffix in _ANIMATIONS:
        frames = _grid(model, options, columns=4, frames=grids.FRAMES).interpolation()
        _write(path, pictures.encode_animation(frames, suffix[1:], milliseconds=60))
    else:
        _write_many(model, path, suffix, options)


def write_own_samples(model: Model, out: str | None, flags: Mapping[str, Any]) -> None:
    """For a character LSTM or a user's own task: calls `model.sample` with the given flags."""
    task = f"The task {model.task.config.task!r}"
    if not (sample := getattr(model, "sample", None)):
        raise UserError(f"{task} draws nothing: its model has no `sample` method.")
    signature = inspect.signature(sample)
    for flag, value in flags.items():
        try:
            signature.bind_partial(**{flag: value})
        except TypeError:
            raise UserError(f"{task} has no use for --{flag}.") from None
    if out:
        check_destination(out, model)
    drawn = sample(**flags)
    if not isinstance(drawn, str | Samples):
        raise UserError(f"{task} must sample jaxgan.Samples or text, not {type(drawn).__name__}.")
    content = drawn.encode() if isinstance(drawn, str) else _encode_images(drawn, out or "")
    if out:
        _write(out, content)
    elif hosts.is_first():
        sys.stdout.buffer.write(content + b"\n")  # Whatever the locale.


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


def _write(path: epath.PathLike, content: bytes) -> None:
    if hosts.is_first():
        outputs.write_file(path, content)


def _encode_images(samples: Samples, out: str) -> bytes:
    images = np.asarray(samples.images)
    if images.dtype != np.uint8 or images.ndim != 4:
        raise UserError(
            f"The sampled images are {images.dtype} of shape {images.shape}, but must be uint8 "
            "[count, height, width, channels]."
        )
    if out.lower().endswith(".png"):
        return pictures.encode_png(pictures.grid(images))
    if not out.lower().endswith(".npz"):
        raise UserError("Say where the images go: --out must name a .png or an .npz file.")
    np.savez(buffer := io.BytesIO(), images=images, labels=samples.labels)
    return buffer.getvalue()


def _picture(model: GanModel, options: SampleOptions) -> np.ndarray:
    if not options.view:
        return _grid(model, options, columns=10).samples()
    if options.view == "attention":
        return _grid(model, options, columns=1, frames=64).attention()
    data = model.task.config.data
    source = open_source(options.source, data) if options.source else open_training_source(data)
    if options.view == "real":
        return _grid(model, options, columns=5, frames=2).beside_real(source)
    grid = _grid(model, options, columns=1, frames=1 + _NEIGHBOURS)
    return grid.neighbours(source, min(_NEIGHBOURS, len(source)))


def _grid(
    model: GanModel, options: SampleOptions, columns: int, frames: int = 1
) -> grids.ClassGrid:
    """`frames` is how many images' worth of memory each cell takes."""
    rows = model.class_numbers(options.classes) if options.classes else grids.default_rows(model)
    count = options.count or (None if model.class_names else options.per_class)
    columns = math.ceil(math.sqrt(count)) if count else options.per_class or columns
    most = MAX_GRID_PIXELS // (frames * model.task.config.data.image_size**2)
    if (count or len(rows) * columns) > most:
        raise UserError(
            f"That picture can hold at most {most:,} samples. Ask for fewer with --count, or write "
            "an .npz or a folder."
        )
    labels = model.cycle_labels(count, options.classes) if count else np.repeat(rows, columns)
    return grids.ClassGrid(model, labels, columns, options.seed, options.truncation)


def _write_many(model: GanModel, path: epath.Path, suffix: str, options: SampleOptions) -> None:
    classes = model.class_numbers(options.classes)
    count = options.count or (options.per_class or 0) * len(classes) or max(100, len(classes))
    if count > MAX_SAMPLES:
        raise UserError(f"That makes {count:,} samples, but the limit is {MAX_SAMPLES:,}.")
    if not suffix:
        hosts.run_on_first(lambda: outputs.check_folder(path, _FOLDER_FILES))
    labels = model.cycle_labels(count, options.classes)

    def batches() -> Iterator[Samples]:
        with progress_bar("Sampling", count, "images") as bar:
            for batch in model.stream(labels, seed=options.seed, truncation=options.truncation):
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
    """Writes the archive batch by batch, since `np.savez` needs every image in memory."""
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
