"""Scores generated images, or any others, against a source of real ones."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from jaxgan import interruption
from jaxgan.data.batches import evaluation_batches
from jaxgan.data.images.folders import FileReader
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import ImageSource
from jaxgan.devices import Devices, host_rank
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import files
from jaxgan.metrics.generative.cache import cached_summary
from jaxgan.metrics.generative.feature_scores import FeatureScores
from jaxgan.metrics.generative.measure import Arrays, Measure
from jaxgan.metrics.generative.networks import load_network
from jaxgan.metrics.generative.wasserstein import SlicedWasserstein
from jaxgan.settings.scoring import MIN_SAMPLES

_log = logging.getLogger(__name__)

_ROWS_PER_DEVICE = 32


@dataclasses.dataclass(frozen=True)
class Scores:
    scalars: dict[str, float]
    details: dict[str, Any]  # JSON: what must match for two scores to be comparable.


class Scorer:
    """Building one finds the weights but compiles nothing. Every host makes the same calls."""

    def __init__(
        self, settings: ConfigDict, real: ImageSource, preprocess: Preprocess, devices: Devices
    ) -> None:
        self._settings = settings
        self._preprocess = preprocess
        self._devices = devices
        self._real = real
        self._real_resize = real.resize_at(preprocess.shape[:2], preprocess.resize)
        self._real_count = _count_of(real, settings.real_samples)
        self._measure = _choose_measure(settings, preprocess, devices)
        self._cache_folder = files.cache_folder("statistics")
        self._workdir: epath.Path | None = None
        self.batch_size = devices.round_up(settings.batch_size or _ROWS_PER_DEVICE * devices.count)
        self.goal = self._measure.goal

    def keep_statistics_in(self, workdir: epath.Path) -> None:
        """A new slice has empty disks, and would otherwise measure the real images again."""
        self._workdir = workdir

    def score(self, batches: Iterable[jax.Array], count: int) -> Scores:
        """Scores the first `count` rows of global NHWC batches in [-1, 1], sharded by rows."""
        if count < MIN_SAMPLES:
            raise UserError(f"Scoring needs at least {MIN_SAMPLES} samples, not {count}.")
        return self._score(self._as_pixels(batches, count), count)

    def score_source(self, source: ImageSource) -> Scores:
        """Scores up to `eval.samples` images of another source, preprocessed as the real ones."""
        count = _count_of(source, self._settings.samples)
        return self._score(self._read(source, count), count)

    def _score(self, pixels: Iterable[jax.Array], count: int) -> Scores:
        against_real = self._against_real
        scalars = against_real(self._summarise(pixels, count, "Scoring"))
        details = {
            **self._measure.identity,
            "samples": count,
            "real_samples": self._real_count,
            "real_split": self._real.split,
            "real_fingerprint": self._real.fingerprint,
            "preprocess": self._preprocess.identity | {"resize": self._real_resize},
        }
        return Scores(scalars, {f"eval/{name}": value for name, value in details.items()})

    @functools.cached_property
    def _against_real(self) -> Callable[[Arrays], dict[str, float]]:
        reader = self._real.reader
        key = {
            "data": self._real.fingerprint,
            "contents": reader.contents_digest if isinstance(reader, FileReader) else "",
            "count": self._real_count,
            "preprocess": self._preprocess.identity,
            "measure": self._measure.identity,
        }

        def compute() -> Arrays:
            pixels = self._read(self._real, self._real_count)
            return self._summarise(pixels, self._real_count, "Measuring real images")

        on_this_host = functools.partial(cached_summary, self._cache_folder, key, compute)
        if self._workdir is None:
            return self._measure.against(on_this_host())
        folder = self._workdir / "statistics"
        return self._measure.against(cached_summary(folder, key, on_this_host, shared=True))

    def _summarise(self, pixels: Iterable[jax.Array], count: int, activity: str) -> Arrays:
        if self._preprocess.channels == 4 and isinstance(self._measure, FeatureScores):
            pixels = map(_on_white, pixels)
        with progress_bar(activity, count, "images") as bar:

            def shown() -> Iterator[jax.Array]:
                for batch in pixels:
                    interruption.check()
                    yield batch
                    bar.update(len(batch))

            return self._measure.summarise(self._measure.encoder.stream(shown(), count), count)

    def _read(self, source: ImageSource, count: int) -> Iterator[jax.Array]:
        if count < len(source):
            rng = np.random.default_rng(self._settings.seed)
            source = source.subset(np.sort(rng.choice(len(source), count, replace=False)))
        for batch in evaluation_batches(
            source,
            self._preprocess,
            batch_size=self.batch_size,
            host=host_rank(),
            hosts=jax.process_count(),
        ):
            yield self._devices.put(batch["image"])

    def _as_pixels(self, batches: Iterable[jax.Array], count: int) -> Iterator[jax.Array]:
        """Rounds samples as saving them would, so that a model scores what its files score."""
        shape = self._preprocess.shape
        all_finite: Any = self._devices.replicate(np.True_)
        for images in batches:
            if images.shape[1:] != shape:
                raise UserError(
                    f"The samples have shape {images.shape[1:]}, but the real images are read as "
                    f"{shape}. Match the size and the channels in config.data to them."
                )
            pixels, all_finite = _quantise(images, np.int32(count), all_finite)
            count -= len(images)
            # Asked only once, because the answer makes the host wait for the devices.
            if count <= 0 and not all_finite:
                raise UserError(
                    "The samples hold NaN or infinite values, so the generator has diverged. "
                    "Use an earlier checkpoint, or train with lower learning rates."
                )
            yield pixels


@jax.jit
def _quantise(
    images: jax.Array, rows: jax.Array, all_finite: jax.Array
) -> tuple[jax.Array, jax.Array]:
    pixels = jnp.clip(jnp.round((images.astype(jnp.float32) + 1) * 127.5), 0, 255)
    fine = jnp.isfinite(images).all(axis=(1, 2, 3)) | (jnp.arange(len(images)) >= rows)
    return pixels.astype(jnp.uint8), all_finite & fine.all()


@jax.jit
def _on_white(pixels: jax.Array) -> jax.Array:
    return jnp.round(255 - (255 - pixels[..., :3]) * (pixels[..., 3:] / 255)).astype(jnp.uint8)


def _count_of(source: ImageSource, limit: int) -> int:
    if len(source) < MIN_SAMPLES:
        raise UserError(
            f"{source.name} has {len(source)} image, but scoring needs at least {MIN_SAMPLES}. "
            "Name a larger source."
        )
    return min(len(source), limit or len(source))


def _choose_measure(settings: ConfigDict, preprocess: Preprocess, devices: Devices) -> Measure:
    if settings.features == "none":
        raise UserError(
            "eval.features is 'none', so there is nothing to score with. "
            "Choose inception, dinov2, resnet18, resnet50 or swd."
        )
    if settings.features == "swd":
        return SlicedWasserstein(preprocess.shape[:2], preprocess.channels, settings.seed, devices)
    if preprocess.channels == 4:
        _log.info("%s has no alpha channel, so it scores the images on white.", settings.features)
    return FeatureScores(load_network(settings, devices), settings.kept_samples, settings.seed)
