"""A model's samples as files. Every host takes part, and the first writes."""

import inspect
import io
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath
from PIL import Image

from jaxgan.cli.samples import seed_files, writing
from jaxgan.cli.samples.sample_options import MAX_SAMPLES, SampleOptions
from jaxgan.data.sources import open_source, open_training_source
from jaxgan.display import films, pictures
from jaxgan.errors import UserError
from jaxgan.io import files, inputs, outputs
from jaxgan.sampling import grids, latents
from jaxgan.sampling.samples import Samples
from jaxgan.settings import paths
from jaxgan.tasks.base import Model
from jaxgan.tasks.gan.model import GanModel
from jaxgan.training.cluster import hosts

_WALK_FPS = 1000 / 60
_PROGRESS_FPS = 1000 / 300
_MOST_FRAMES = 100
_NEIGHBOURS = 5


def write_samples(
    model: GanModel, out: epath.PathLike, options: SampleOptions, overwrite: bool = False
) -> None:
    path = files.absolute(out)
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix not in ("", ".npz", ".zip", *pictures.KINDS, *films.SUFFIXES):
        raise UserError(
            f"Cannot write {out}. Name a .png, .jpg, .mp4, .gif, .webp, .npz or .zip file, or a "
            "folder."
        )
    if options.view and suffix not in pictures.KINDS:
        raise UserError(
            f"--view {options.view} makes one picture, so --out must end in .png or .jpg."
        )
    options.check_fits(suffix)
    read = [options.source, *(str(latents.locate(each)) for each in options.latents)]
    if suffix:
        check_destination(out, model, *read, overwrite=overwrite)
    else:
        writing.check_folder(out, _sources(model, *read))
    if options.names_latents and options.view in ("", "classes"):
        seed_files.write(model, path, suffix, options)
    elif kind := pictures.KINDS.get(suffix):
        writing.write_file(path, pictures.encode(_picture(model, options), kind))
    elif suffix in films.SUFFIXES:
        frames = _grid(model, options, columns=4, frames=grids.FRAMES).interpolation()
        writing.write_file(path, films.encode(frames, suffix, _WALK_FPS))
    else:
        _write_many(model, path, suffix, options)


def write_own_samples(
    model: Model, out: str | None, flags: Mapping[str, Any], overwrite: bool
) -> None:
    """For a user's own task: calls `model.sample` with the given flags."""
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
        check_destination(out, model, overwrite=overwrite)
    drawn = sample(**flags)
    if not isinstance(drawn, str | Samples):
        raise UserError(f"{task} must sample jaxgan.Samples or text, not {type(drawn).__name__}.")
    content = drawn.encode() if isinstance(drawn, str) else _encode_images(drawn, out or "")
    if out:
        writing.write_file(out, content)
    elif hosts.is_first():
        sys.stdout.buffer.write(content + b"\n")  # Whatever the locale.


def check_destination(out: epath.PathLike, model: Model, *also_read: str, overwrite: bool) -> None:
    """Refuses a file that must not be written for this model. Every host calls it."""
    hosts.run_on_first(lambda: outputs.check_file(out, _sources(model, *also_read), overwrite))


def _sources(model: Model, *also_read: str) -> list[str]:
    return [*inputs.of_config(model.task.config), *filter(None, also_read)]


def write_progress(workdir: epath.PathLike, out: epath.PathLike) -> None:
    """An animation of the grids that training drew from its fixed noise."""
    path = files.absolute(out)
    if path.suffix.lower() not in films.SUFFIXES:
        raise UserError("--view progress makes a film, so --out must end in .mp4, .gif or .webp.")
    pngs = sorted((files.absolute(workdir) / "samples").glob("samples_*.png"))
    if not pngs:
        raise UserError(f"{workdir} has no grids in samples/. Name the workdir of a run.")
    chosen = np.linspace(0, len(pngs) - 1, min(len(pngs), _MOST_FRAMES)).astype(int)
    images = [Image.open(io.BytesIO(pngs[index].read_bytes())) for index in chosen]
    frames = [np.atleast_3d(np.asarray(image.resize(images[-1].size))) for image in images]
    writing.write_file(path, films.encode(frames, path.suffix.lower(), _PROGRESS_FPS))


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
    if not options.source:
        paths.require_known(model.task.config, "data.source", "--source")
    source = open_source(options.source, data) if options.source else open_training_source(data)
    if options.view == "real":
        return _grid(model, options, columns=5, frames=2).beside_real(source, model.task.preprocess)
    grid = _grid(model, options, columns=1, frames=1 + _NEIGHBOURS)
    if options.names_latents:
        names = seed_files.captions(model, options.drawn(model))
    else:
        classes = grids.legible_classes(model, grid.labels)
        names = [[f"sample {n}", *classes[n : n + 1]] for n in range(len(grid.labels))]
    return grid.neighbours(source, model.task.preprocess, min(_NEIGHBOURS, len(source)), names)


def _grid(
    model: GanModel, options: SampleOptions, columns: int, frames: int = 1
) -> grids.ClassGrid:
    layout = options.layout(model)
    if options.names_latents:
        drawn = options.drawn(model)
        grids.require_room(model, len(drawn), layout, frames)
        columns = min(columns, len(drawn))
        return grids.ClassGrid(
            model, drawn.labels, columns, psi=options.psi, latents=drawn.values, layout=layout
        )
    rows = options.rows(model)
    count = options.count or (None if model.class_names else options.per_class)
    columns = math.ceil(math.sqrt(count)) if count else options.per_class or columns
    grids.require_room(model, count or len(rows) * columns, layout, frames)
    labels = model.cycle_labels(count, options.classes) if count else np.repeat(rows, columns)
    columns = min(options.columns or columns, len(labels))
    drawing = options.seed, options.truncation, options.psi
    return grids.ClassGrid(model, labels, columns, *drawing, layout=layout)


def _write_many(model: GanModel, path: epath.Path, suffix: str, options: SampleOptions) -> None:
    classes = model.class_numbers(options.classes)
    count = options.count or (options.per_class or 0) * len(classes) or max(100, len(classes))
    if count > MAX_SAMPLES:
        raise UserError(f"That makes {count:,} samples, but the limit is {MAX_SAMPLES:,}.")
    labels = model.cycle_labels(count, options.classes)
    batches = model.stream(
        labels, seed=options.seed, truncation=options.truncation, psi=options.psi
    )
    layout = options.layout(model)
    images = writing.each_image(batches, count, layout)
    if suffix == ".npz":
        writing.write_npz(path, images, layout.shape(model.task.image_shape), labels)
    else:
        folders = writing.class_folders(model.class_names)
        names = (f"{folders[label]}{index:07d}" for index, label in enumerate(labels))
        kind = options.format or "png"
        writing.write_each(path, suffix, images, ((name, {}) for name in names), kind)
