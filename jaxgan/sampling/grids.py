"""Pictures that show what a generator has learnt. Each has a row for each class."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np
from PIL import Image

from jaxgan.data.batches import evaluation_batches
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import ImageSource
from jaxgan.display import lettering, pictures
from jaxgan.errors import UserError
from jaxgan.metrics.generative.neighbours import nearest
from jaxgan.sampling.latents import Latents
from jaxgan.sampling.sampler import Sampler

_log = logging.getLogger(__name__)

MAX_PIXELS = 2**26
_CLOSEST = 12  # The rows of a sheet of neighbours.
_MOST_ROWS = 16
_UNCONDITIONAL_ROWS = 8
_FRAMES_PER_LEG = 16
_LEGS = 4
FRAMES = _LEGS * _FRAMES_PER_LEG


def default_rows(model: Sampler) -> np.ndarray:
    """Every class, or an even spread of them if there are many."""
    count = len(model.class_names)
    if not count:
        return np.zeros(_UNCONDITIONAL_ROWS, np.int32)
    return np.linspace(0, count - 1, min(count, _MOST_ROWS)).astype(np.int32)


def require_room(model: Sampler, cells: int, layout: pictures.Layout, frames: int = 1) -> None:
    """`frames` is how many images' worth of memory each cell takes."""
    shape = model.renderer.image_shape
    height, width, _ = np.maximum(layout.shape(shape), shape) + max(layout.gap - pictures.GAP, 0)
    most = MAX_PIXELS // (frames * height * width)
    if cells > most:
        raise UserError(
            f"That picture can hold at most {most:,} samples. Ask for fewer with --count or "
            "--seeds, lower --size, or write an .npz or a folder."
        )


def legible_classes(model: Sampler, labels: np.ndarray) -> list[str]:
    """What a picture calls each label; nothing if the model has no classes."""
    if not model.class_names:
        return []
    return lettering.legible([model.class_names[label] for label in labels], labels.tolist())


@dataclasses.dataclass(frozen=True)
class ClassGrid:
    model: Sampler
    labels: np.ndarray  # Of every cell, row by row.
    columns: int
    seed: int = 0
    truncation: float | None = None
    psi: float = 1.0
    latents: np.ndarray | None = None  # Of every cell, in place of the seed's noise.
    layout: pictures.Layout = pictures.AS_THEY_ARE

    def samples(self) -> np.ndarray:
        images = self._images(self._noise())
        return self.layout.sized(images[0]) if len(images) == 1 else self._lay_out(images)

    def interpolation(self) -> list[np.ndarray]:
        """Frames of a closed walk through the noise."""
        stops = [self._noise(leg) for leg in range(_LEGS)]
        # Mixing by sine and cosine keeps the variance that the generator was trained on.
        angles = np.linspace(0, np.pi / 2, _FRAMES_PER_LEG, endpoint=False)
        return [
            self._lay_out(self._images(np.cos(angle) * here + np.sin(angle) * there))
            for here, there in zip(stops, stops[1:] + stops[:1], strict=True)
            for angle in angles
        ]

    def beside_real(self, source: ImageSource, preprocess: Preprocess) -> np.ndarray:
        """Real images of the same classes on the left, samples on the right."""
        order = np.random.default_rng(self.seed).permutation(len(source))
        known = source.labels if self.model.class_names else None
        chosen = np.zeros(len(self.labels), int)
        for label in np.unique(self.labels):
            pool = order if known is None else order[known[order] == label]
            if not len(pool):
                name = self.model.class_names[label]
                raise UserError(f"{source.name} has no image of {name!r}. Choose other --classes.")
            chosen[self.labels == label] = np.resize(pool, np.sum(self.labels == label))
        batches = evaluation_batches(source.subset(chosen), preprocess, batch_size=len(chosen))
        left = self._lay_out(next(iter(batches))["image"])
        right = self.layout.sheet(self._images(self._noise()), self.columns)
        return np.concatenate(
            [left, pictures.blank(len(right), 12, right.shape[-1]), right], axis=1
        )

    def neighbours(
        self, source: ImageSource, preprocess: Preprocess, count: int, names: Sequence[list[str]]
    ) -> np.ndarray:
        """The samples that are closest to a training image, each beside those nearest to it."""
        images = self._images(self._noise())
        found, distances = nearest(images, source, preprocess, count)
        closest = np.argsort(distances[:, 0], kind="stable")[:_CLOSEST]
        _log.info(
            "The sheet has the closest %d of %d samples, at the left. Distances are in grey "
            "levels, and the median to the nearest training image is %.1f.",
            *(len(closest), len(images), np.median(distances[:, 0])),
        )
        captions = [
            caption
            for row in closest
            for caption in (names[row], *(["training", f"{x:.1f} away"] for x in distances[row]))
        ]
        rows = np.concatenate([images[:, None], found], axis=1)[closest]
        return self.layout.sheet(np.concatenate(rows), 1 + count, captions=captions)

    def attention(self) -> np.ndarray:
        """A row for each sample: the sample, then where five marked points of it attend."""
        z = self._noise()
        maps = self.model.attention(z, self.labels)
        images = pictures.with_channels(pictures.on_white(self._images(z)), 3)
        points = [(0.25, 0.25), (0.25, 0.75), (0.5, 0.5), (0.75, 0.25), (0.75, 0.75)]
        rows = [
            [image, *(_spotlight(image, weights, *point) for point in points)]
            for image, weights in zip(images, maps, strict=True)
        ]
        return self.layout.sheet(np.concatenate(rows), 1 + len(points), self._names(self.labels))

    def _noise(self, leg: int = 0) -> np.ndarray:
        if self.latents is not None:
            return self.latents
        indices = range(leg * len(self.labels), (leg + 1) * len(self.labels))
        return self.model.noise(indices, seed=self.seed, truncation=self.truncation)

    def _images(self, z: np.ndarray) -> np.ndarray:
        return self.model.render(Latents(z, self.labels), psi=self.psi).images

    def _names(self, labels: np.ndarray) -> list[str]:
        return legible_classes(self.model, labels)

    def _lay_out(self, images: np.ndarray) -> np.ndarray:
        firsts = self.labels[:: self.columns]
        one_class_a_row = np.array_equal(np.repeat(firsts, self.columns), self.labels)
        return self.layout.sheet(
            images, self.columns, self._names(firsts) if one_class_a_row else ()
        )


def _spotlight(image: np.ndarray, weights: np.ndarray, y: float, x: float) -> np.ndarray:
    height, width, _ = image.shape
    heat = weights[int(y * weights.shape[0]), int(x * weights.shape[1])]
    heat = Image.fromarray(heat / heat.max()).resize((width, height), Image.Resampling.BILINEAR)
    lit = (0.25 * image + 0.75 * np.asarray(heat)[..., None] * (255, 220, 0)).astype(np.uint8)
    row, column, radius = int(y * height), int(x * width), max(min(height, width) // 48, 1)
    lit[row - radius : row + radius, column - radius : column + radius] = (255, 0, 0)
    return lit
