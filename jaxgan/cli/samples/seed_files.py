"""What `jaxgan sample` writes for --seeds and --latents: sheets, films and named files."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from etils import epath

from jaxgan.cli.samples import writing
from jaxgan.cli.samples.sample_options import SampleOptions
from jaxgan.display import films, pictures
from jaxgan.sampling import grids, morphing
from jaxgan.sampling.latents import Latents
from jaxgan.tasks.gan.model import GanModel


def write(model: GanModel, path: epath.Path, suffix: str, options: SampleOptions) -> None:
    """`suffix` is empty for a folder. Every host calls it."""
    latents, layout = options.drawn(model), options.layout(model)
    if kind := pictures.KINDS.get(suffix):
        metadata = _metadata(latents, range(len(latents)), options)
        writing.write_file(path, pictures.encode(_sheet(model, latents, options), kind, metadata))
        return
    if suffix in films.SUFFIXES or options.has_timing:
        fps = morphing.FPS if options.fps is None else options.fps
        film = morphing.Film(model, latents, options.seconds, fps, options.psi, layout)
        if suffix in films.SUFFIXES:
            writing.write_file(path, film.encode(suffix))
            return
        images, labels = iter(film), film.labels
        files: Iterable[tuple[str, dict]] = ((f"frame{n:05d}", {}) for n in range(len(film)))
    else:
        batches = model.stream_latents(latents, psi=options.psi)
        images, labels = writing.each_image(batches, len(latents), layout), latents.labels
        texts = (_metadata(latents, [row], options) for row in range(len(latents)))
        files = zip(_names(latents), texts, strict=True)
    if suffix == ".npz":
        writing.write_npz(path, images, layout.shape(model.task.image_shape), labels)
    else:
        writing.write_each(path, suffix, images, files, options.format or "png")


def _sheet(model: GanModel, latents: Latents, options: SampleOptions) -> np.ndarray:
    layout = options.layout(model)

    def cells(shown: Latents) -> np.ndarray:
        grids.require_room(model, len(shown), layout)
        images = np.stack([*map(layout.sized, model.render(shown, psi=options.psi).images)])
        return pictures.captioned(images, captions(model, shown)) if options.show_seeds else images

    sheet = pictures.Layout(gap=layout.gap).sheet
    if len(latents) == 1:
        return cells(latents)[0]
    if options.view == "classes":
        names = [] if options.show_seeds else grids.legible_classes(model, options.rows(model))
        return sheet(cells(latents), len(latents) // len(options.rows(model)), names)
    if options.mix is None:
        columns = options.columns or math.ceil(math.sqrt(len(latents)))
        return sheet(cells(latents), min(columns, len(latents)))
    # A table of the mixtures, with what they come from along its left and top edges.
    left, top = options.chosen(model), options.mixed_in(model)
    drawn = cells(model.join(left, top, latents))
    table = pictures.blank(len(left) + 1, len(top) + 1, *drawn.shape[1:])
    table[1:, 0], table[0, 1:], mixtures = np.split(drawn, [len(left), len(left) + len(top)])
    table[1:, 1:] = mixtures.reshape(table[1:, 1:].shape)
    return sheet(np.concatenate(table), len(top) + 1)


def captions(model: GanModel, latents: Latents) -> list[list[str]]:
    def words(key: str, number: int) -> str:
        return f"latent {number}" if key == "latent" else str(number)

    seeds = [" + ".join(words(*item) for item in origin.items()) for origin in latents.origins]
    classes = grids.legible_classes(model, latents.labels)
    return [[line, *classes[row : row + 1]] for row, line in enumerate(seeds)]


def _names(latents: Latents) -> list[str]:
    """Such as seed0007. If one seed is drawn in several classes, each class has a folder."""
    names = ["_".join(f"{key}{n:04d}" for key, n in each.items()) for each in latents.origins]
    pairs = list(zip(names, latents.labels, strict=True))
    if len(set(names)) == len(set(pairs)):
        return names
    folders = writing.class_folders(latents.class_names)
    return [folders[label] + name for name, label in pairs]


def _metadata(latents: Latents, rows: Sequence[int], options: SampleOptions) -> dict[str, str]:
    """A PNG's text, from which it can be drawn again. Commas part the values of a sheet's cells."""
    origins = [latents.origins[row] for row in rows]
    keys = dict.fromkeys(key for origin in origins for key in origin)
    metadata = {key: ",".join(str(origin.get(key, "")) for origin in origins) for key in keys}
    if latents.class_names:
        metadata["class"] = ",".join(latents.class_names[latents.labels[row]] for row in rows)
    for flag in ("psi", "truncation", "mix_slots"):
        if (value := getattr(options, flag)) != getattr(SampleOptions, flag):
            metadata[flag] = str(value)
    return metadata
