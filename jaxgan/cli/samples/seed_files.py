"""What `jaxgan sample` writes for --seeds and --latents: sheets, films and named files."""

import math
from collections.abc import Sequence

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
    latents = options.drawn(model)
    if suffix == ".png":
        metadata = _metadata(latents, range(len(latents)), options)
        writing.write_file(path, pictures.encode_png(_sheet(model, latents, options), metadata))
    elif suffix in films.SUFFIXES or options.has_timing:
        _write_film(model, path, suffix, latents, options)
    else:
        batches = model.stream_latents(latents, psi=options.psi)
        images = writing.each_image(batches, len(latents))
        if suffix:
            writing.write_npz(path, images, model.task.image_shape, latents.labels)
        else:
            texts = (_metadata(latents, [row], options) for row in range(len(latents)))
            writing.write_folder(path, images, zip(_names(latents), texts, strict=True))


def _write_film(
    model: GanModel, path: epath.Path, suffix: str, stops: Latents, options: SampleOptions
) -> None:
    fps = morphing.FPS if options.fps is None else options.fps
    film = model.morph(stops, seconds=options.seconds, fps=fps, psi=options.psi)
    if suffix in films.SUFFIXES:
        writing.write_file(path, film.encode(suffix))
    elif suffix:
        writing.write_npz(path, film, model.task.image_shape, film.labels)
    else:
        writing.write_folder(path, film, ((f"frame{n:05d}", {}) for n in range(len(film))))


def _sheet(model: GanModel, latents: Latents, options: SampleOptions) -> np.ndarray:
    def cells(shown: Latents) -> np.ndarray:
        grids.require_room(model, len(shown))
        images = model.render(shown, psi=options.psi).images
        return pictures.captioned(images, _captions(model, shown)) if options.show_seeds else images

    if len(latents) == 1:
        return cells(latents)[0]
    if options.view == "classes":
        names = [] if options.show_seeds else grids.legible_classes(model, options.rows(model))
        return pictures.grid(cells(latents), len(latents) // len(options.rows(model)), names)
    if options.mix is None:
        columns = options.columns or math.ceil(math.sqrt(len(latents)))
        return pictures.grid(cells(latents), min(columns, len(latents)))
    # A table of the mixtures, with what they come from along its left and top edges.
    left, top = options.chosen(model), options.mixed_in(model)
    drawn = cells(model.join(left, top, latents))
    table = pictures.blank(len(left) + 1, len(top) + 1, *drawn.shape[1:])
    table[1:, 0], table[0, 1:], mixtures = np.split(drawn, [len(left), len(left) + len(top)])
    table[1:, 1:] = mixtures.reshape(table[1:, 1:].shape)
    return pictures.grid(np.concatenate(table), len(top) + 1)


def _captions(model: GanModel, latents: Latents) -> list[list[str]]:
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
