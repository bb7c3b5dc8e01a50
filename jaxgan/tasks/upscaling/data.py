"""Crops of pictures at their own resolution, since resizing would take away the detail to learn."""

import functools
import logging
from collections.abc import Callable, Iterable, Iterator

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import order, parallel, sides, sources
from jaxgan.data.images.image_source import ImageSource
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sides import Sides
from jaxgan.devices import host_rank
from jaxgan.errors import UserError
from jaxgan.settings import translation as settings
from jaxgan.tasks.base import Batch, Facts
from jaxgan.tasks.translation.data import Pictures

_log = logging.getLogger(__name__)

_MOST_DECODED_BYTES = 2**31


class Crops(Pictures):
    """Without a `data.target`, both sides are the source, and a batch has only targets."""

    @functools.cached_property
    def facts(self) -> Facts:
        return super().facts | dict.fromkeys(("input_channels", "channels"), self._channels)

    def batches(self, start: int) -> Iterator[Batch]:
        config, targets, hosts = self.config, self.training.targets, jax.process_count()
        windows = order.training_windows(
            len(targets),
            batch_size=config.batch_size,
            shuffle=targets.shuffle,
            seed=config.seed,
            start=start,
            host=host_rank(),
            hosts=hosts,
        )
        readers = {"target": (self._reader(targets), config.model.scale)}
        if config.data.target:
            readers["input"] = self._reader(self.training.inputs), 1
        window = np.array(settings.crop_size(config)) // config.model.scale

        def batch(numbered: tuple[int, np.ndarray]) -> Batch:
            number, indices = numbered
            # Drawn for the global batch, so that a row's crop is the same on any number of hosts.
            draws = np.random.RandomState([config.seed, number]).rand(config.batch_size, 4)
            draws *= [1, 1, config.augment.flip, config.augment.turn]
            draws = draws[host_rank() * len(indices) :][: len(indices)]
            return {
                key: np.stack(
                    [
                        _crop(x, window, scale, draw)
                        for x, draw in zip(read(indices), draws, strict=True)
                    ]
                )
                for key, (read, scale) in readers.items()
            }

        numbered = enumerate(order.regroup(windows, config.batch_size // hosts), start)
        threads = parallel.cpu_threads()
        return parallel.map_ahead(batch, numbered, threads=threads, ahead=threads)

    def remark(self) -> None:
        pictures, (height, width) = self.training.targets.pictures, settings.crop_size(self.config)
        if small := np.sum((pictures["height"] < height) | (pictures["width"] < width)):
            _log.warning(
                "%d of the pictures are smaller than the crops of %d x %d, and are mirrored to "
                "fill them. config.augment.crop sets that size.",
                *(small, width, height),
            )

    @property
    def _channels(self) -> int:
        return self.whole.targets.channels

    def _open(self) -> Sides:
        data = self.config.data
        if data.target:
            return sides.open_training(data, self.config.model.scale)
        return Sides(source := sources.open_training_source(data), source)

    @functools.cached_property
    def _given(self) -> Sides | None:
        return open_evaluation(self.config)

    def _reader(self, source: ImageSource) -> Callable[[np.ndarray], Iterable[np.ndarray]]:
        """Pictures that fit in memory are decoded only once."""
        read = functools.partial(whole_pictures, source, self._channels)
        pixels = source.pictures["height"].astype(int) @ source.pictures["width"]
        if pixels * self._channels > _MOST_DECODED_BYTES:
            return read
        kept: dict[int, np.ndarray] = {}

        def from_memory(indices: np.ndarray) -> list[np.ndarray]:
            new = np.array([index for index in indices.tolist() if index not in kept], int)
            kept.update(zip(new.tolist(), read(new), strict=True))
            return [kept[index] for index in indices.tolist()]

        return from_memory


def open_evaluation(config: ConfigDict) -> Sides | None:
    """Real pairs if there are two sides, or else targets from which the inputs are to be made."""
    data = config.data
    if data.target and data.eval_source and not data.eval_target:
        raise UserError("config.data.eval_source needs its targets, in config.data.eval_target.")
    if data.eval_target or data.target:
        return sides.open_evaluation(data, None, config.model.scale)
    source = sources.open_evaluation_source(data)
    return Sides(source, source) if source else None


def whole_pictures(source: ImageSource, channels: int, indices: np.ndarray) -> Iterator[np.ndarray]:
    sizes = source.pictures[["height", "width"]][indices].tolist()
    stored = source.reader.read(source.positions[indices]) if sizes else ()
    for each, size in zip(stored, sizes, strict=True):
        yield source.own(Preprocess(size, channels))(each)


def _crop(picture: np.ndarray, window: np.ndarray, scale: int, draw: np.ndarray) -> np.ndarray:
    """`window` is in the input's pixels, and so a target's crop lies exactly over its input's."""
    sides = np.array(picture.shape[:2]) // scale
    top, left = (draw[:2] * (np.maximum(sides - window, 0) + 1)).astype(int) * scale
    height, width = np.minimum(window, sides.clip(1)) * scale
    part = picture[top : top + height, left : left + width]
    margins = [(0, short) for short in window * scale - part.shape[:2]]
    part = np.pad(part, [*margins, (0, 0)], "symmetric") if np.any(margins) else part
    return np.rot90(part[:, ::-1] if draw[2] >= 0.5 else part, int(4 * draw[3]))
