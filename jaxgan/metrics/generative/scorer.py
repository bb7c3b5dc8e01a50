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
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import ImageSource
from jaxgan.devices import Devices, host_rank
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import cache
from jaxgan.metrics.generative import copying
from jaxgan.metrics.generative.cache import cached_summary
from jaxgan.metrics.generative.feature_scores import FeatureScores
from jaxgan.metrics.generative.measure import Arrays, Encoder, Measure
from jaxgan.metrics.generative.networks import load_network
from jaxgan.metrics.generative.wasserstein import SlicedWasserstein
from jaxgan.settings.scoring import MIN_SAMPLES

_log = logging.getLogger(__name__)

_ROWS_PER_DEVICE = 32
_NOISE_PICTURES = 100  # Noise is so far from any data that more would hardly change its score.


@dataclasses.dataclass(frozen=True)
class Scores:
    scalars: dict[str, float]
    details: dict[str, Any]  # JSON: what must match for two scores to be comparable.
    alarm: str = ""  # If the samples copy the training pictures.
    features: np.ndarray | None = (
        None  # Of the same rows for any images of one count, if there are any.
    )


class Scorer:
    """Building one finds the weights but compiles nothing. Every host makes the same calls."""

    def __init__(
        self,
        settings: ConfigDict,
        real: ImageSource,
        preprocess: Preprocess,
        devices: Devices,
        trained_on: ImageSource | None = None,
    ) -> None:
        """With `trained_on`, every score also says whether the samples copy those images."""
        self._settings = settings
        self._preprocess = preprocess
        self._devices = devices
        self._real = real
        self._trained_on = trained_on
        self._thumbnails = Encoder(copying.thumbnails, None, devices)
        self._real_resize = real.resize_at(preprocess.shape[:2], preprocess.resize)
        self._real_count = _count_of(real, settings.real_samples)
        self._measure = _choose_measure(settings, preprocess, devices)
        self._cache_folder = cache.tidied("statistics")
        self._workdir: epath.Path | None = None
        self.batch_size = devices.round_up(settings.batch_size or _ROWS_PER_DEVICE * devices.count)
        self.goal = self._measure.goal

    def keep_statistics_in(self, workdir: epath.Path) -> None:
        """A new slice has empty disks, and would otherwise measure the real images again."""
        self._workdir = workdir

    @functools.cached_property
    def real(self) -> ImageSource:
        """The real images that are measured."""
        return self._some(self._real, self._real_count)

    def score(self, batches: Iterable[jax.Array], count: int) -> Scores:
        """Scores the first `count` rows of global NHWC batches in [-1, 1], sharded by rows."""
        if count < MIN_SAMPLES:
            raise UserError(f"Scoring needs at least {MIN_SAMPLES} samples, not {count}.")
        return self._score(self._as_pixels(batches, count), count)

    def score_source(self, source: ImageSource) -> Scores:
        """Scores up to `eval.samples` images of another source, preprocessed as the real ones."""
        count = _count_of(source, self._settings.samples)
        return self._score(self._read(self._some(source, count)), count)

    def baselines(self) -> dict[str, float]:
        """The goal for noise, and for real pictures other than those that are scored against.

        With too few others, one half of the real pictures is scored against the other half.
        """
        count = min(self._settings.samples, _NOISE_PICTURES)
        rng = np.random.default_rng(self._settings.seed)
        shape = self.batch_size, *self._preprocess.shape
        noise = (
            self._devices.scatter(rng.integers(256, size=shape, dtype=np.uint8))
            for _ in range(0, count, self.batch_size)
        )
        found = {"noise": self._against_real(self._summarise(noise, count, "Scoring noise"))}
        pool, measured = self._trained_on or self._real, self.real.pictures["hash"]
        others = pool.subset(np.flatnonzero(~np.isin(pool.pictures["hash"], measured)))
        if 2 * len(others) >= max(min(self._settings.samples, len(measured)), 2 * MIN_SAMPLES):
            others = self._some(others, self._settings.samples)
            found["real"] = self._against_real(self._summary_of(others))
        elif len(measured) >= 2 * MIN_SAMPLES:
            halves = np.array_split(rng.permutation(len(measured)), 2)
            first, second = (self._summary_of(self.real.subset(np.sort(x))) for x in halves)
            found["real"] = self._measure.against(first)(second)
        return {name: scalars[self.goal] for name, scalars in found.items()}

    def _summary_of(self, source: ImageSource) -> Arrays:
        return self._cached(
            source,
            {"count": len(source), "measure": self._measure.identity},
            lambda: self._summarise(self._read(source), len(source), "Measuring real images"),
        )

    def _score(self, pixels: Iterable[jax.Array], count: int) -> Scores:
        against_real, against_training = self._against_real, self._copying
        thumbnails: list[np.ndarray] = []
        every = -(
            -count // max(copying.MOST_SAMPLES, self.batch_size)
        )  # From all over a sorted source.

        def noting() -> Iterator[jax.Array]:
            for number, batch in enumerate(pixels):
                if against_training and number % every == 0:
                    rows = count - number * len(batch)
                    thumbnails.append(np.asarray(self._thumbnails(batch)["thumbnails"])[:rows])
                yield batch

        summary = self._summarise(noting(), count, "Scoring")
        scalars, alarm = against_real(summary), ""
        if against_training:
            nearness, alarm = against_training.score(np.concatenate(thumbnails))
            scalars |= nearness
        details = {
            **self._measure.identity,
            "samples": count,
            "real_samples": self._real_count,
            "real_split": self._real.split,
            "real_fingerprint": self._real.fingerprint,
            "preprocess": self._preprocess.identity | {"resize": self._real_resize},
        }
        details = {f"eval/{name}": value for name, value in details.items()}
        return Scores(scalars, details, alarm, summary.get("kept"))

    @functools.cached_property
    def _against_real(self) -> Callable[[Arrays], dict[str, float]]:
        return self._measure.against(self._summary_of(self.real))

    @functools.cached_property
    def _copying(self) -> copying.Copying | None:
        if (source := self._trained_on) is None:
            return None
        distinct = source.subset(np.sort(np.unique(source.pictures["hash"], return_index=True)[1]))
        if len(some := self._some(distinct, copying.MOST_PICTURES)) < 3:
            return None

        def compute() -> Arrays:
            with progress_bar(
                "Reading training images", None, "batch", iterable=self._read(some)
            ) as shown:
                found = [each["thumbnails"] for each in self._thumbnails.stream(shown, len(some))]
            return {"thumbnails": np.concatenate(found)}

        return copying.Copying(self._cached(some, {"measure": "thumbnails"}, compute)["thumbnails"])

    def _cached(
        self, source: ImageSource, key: dict[str, Any], compute: Callable[[], Arrays]
    ) -> Arrays:
        key = key | {"data": source.fingerprint, "preprocess": self._preprocess.identity}
        on_this_host = functools.partial(cached_summary, self._cache_folder, key, compute)
        if self._workdir is None:
            return on_this_host()
        return cached_summary(self._workdir / "statistics", key, on_this_host, shared=True)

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

    def _some(self, source: ImageSource, count: int) -> ImageSource:
        if count >= len(source):
            return source
        rng = np.random.default_rng(self._settings.seed)
        return source.subset(np.sort(rng.choice(len(source), count, replace=False)))

    def _read(self, source: ImageSource) -> Iterator[jax.Array]:
        for batch in evaluation_batches(
            source,
            self._preprocess,
            batch_size=self.batch_size,
            host=host_rank(),
            hosts=jax.process_count(),
        ):
            interruption.check()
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
