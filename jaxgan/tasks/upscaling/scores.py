"""Scoring an upscaler on held-out pictures, beside bicubic enlargement of the same inputs."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxgan import interruption
from jaxgan.data.images.arrays import ArrayReader
from jaxgan.data.images.image_source import ImageSource, spread
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sides import Sides
from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.metrics import fidelity
from jaxgan.metrics.generative.scorer import Scorer
from jaxgan.settings import images
from jaxgan.tasks.base import Evaluator, Report, Weights
from jaxgan.tasks.upscaling import filters
from jaxgan.tasks.upscaling.data import whole_pictures
from jaxgan.tasks.upscaling.degradation import degraded

Upscale = Callable[[Weights, Iterable[np.ndarray]], Iterator[np.ndarray]]

_LUMA = np.array([65.481, 128.553, 24.966]) / 255


class Scoring:
    def __init__(
        self, config: ConfigDict, held_out: Sides, channels: int, upscale: Upscale, devices: Devices
    ) -> None:
        self._config, self._upscale, self._scale = config, upscale, config.model.scale
        chosen = spread(len(held_out.inputs), config.eval.samples)
        self._held_out = Sides(*(each.subset(chosen) for each in held_out))
        self._inputs, self._targets = some_pairs(config, held_out, channels, chosen)
        self._at_one_size = Preprocess(images.size(config.data), channels)
        self._scorer = None
        if config.eval.features != "none":
            real = self._as_source(self._targets)
            self._scorer = Scorer(config.eval, real, self._at_one_size, devices)

    def evaluator(self) -> Evaluator:
        reference = (
            f"{self._held_out.targets.describe()}. PSNR and SSIM are on "
            f"{self._method['eval/colour_space']}, without a border of {self._scale} px"
        )
        if not self._scorer:
            return Evaluator(self._report, "eval/psnr", True, reference)
        keep = self._scorer.keep_statistics_in
        return Evaluator(self._report, self._scorer.goal, False, reference, keep)

    def _report(self, weights: Weights) -> Report:
        scalars, details = self._scores(self._upscale(weights, self._inputs))
        beside: dict[str, float] = {}
        for name, value in scalars.items():
            beside |= {name: value, f"{name}_of_bicubic": self._of_bicubic[name]}
        return Report(beside, {}, details | self._method)

    @functools.cached_property
    def _of_bicubic(self) -> dict[str, float]:
        return self._scores(enlarged(each, self._scale) for each in self._inputs)[0]

    @functools.cached_property
    def _method(self) -> dict[str, object]:
        inputs, targets = (each.fingerprint for each in self._held_out)
        return {
            "eval/colour_space": "luma (BT.601)" if self._at_one_size.channels == 3 else "grey",
            "eval/border": self._scale,
            "eval/inputs": self._config.degradation.kind if inputs == targets else inputs,
            "eval/real_fingerprint": targets,
            "eval/preprocess": self._at_one_size.identity,
        }

    def _scores(self, results: Iterable[np.ndarray]) -> tuple[dict[str, float], dict[str, object]]:
        kept, rows = [], []
        for result, target in zip(results, self._targets, strict=True):
            interruption.check()
            rows.append(np.asarray(_compare(result, target, self._scale)))
            kept += [result] if self._scorer else []
        scalars = dict(zip(("eval/psnr", "eval/ssim"), np.mean(rows, 0).tolist(), strict=True))
        if not self._scorer:
            return scalars, {}
        found, goal = self._scorer.score_source(self._as_source(kept)), self._scorer.goal
        return scalars | {goal: found.scalars[goal]}, found.details

    def _as_source(self, pictures: list[np.ndarray]) -> ImageSource:
        like = self._held_out.targets
        reader = ArrayReader(like.name, np.stack([*map(self._at_one_size, pictures)]))
        positions = np.arange(len(pictures))
        return dataclasses.replace(like, reader=reader, positions=positions, packed=None)


def some_pairs(
    config: ConfigDict, both: Sides, channels: int, chosen: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Inputs and targets, of which no more than the central `data.image_size` is kept."""
    scale, most = config.model.scale, np.array(images.size(config.data)) // config.model.scale

    def centres(source: ImageSource, zoom: int) -> Iterator[np.ndarray]:
        for index, picture in zip(chosen, whole_pictures(source, channels, chosen), strict=True):
            sides = np.array(picture.shape[:2]) // zoom
            if min(sides) < 3:
                name = source.reader.describe(source.positions[index])
                raise UserError(f"{name} is too small to be scored. Remove it.")
            kept = np.minimum(sides, most)
            (top, left), (height, width) = (sides - kept) // 2 * zoom, kept * zoom
            yield picture[top : top + height, left : left + width].copy()

    targets = list(centres(both.targets, scale))
    if both.inputs.fingerprint != both.targets.fingerprint:
        return list(centres(both.inputs, 1)), targets
    kind = config.degradation.kind
    made = (_made(each, index, kind, scale) for each, index in zip(targets, chosen, strict=True))
    return [*map(np.asarray, made)], targets


def enlarged(picture: np.ndarray, scale: int) -> np.ndarray:
    return np.asarray(_bicubic(picture, scale))


@functools.partial(jax.jit, static_argnums=1)
def _bicubic(picture: jax.Array, scale: int) -> jax.Array:
    height, width, _ = picture.shape
    large = filters.bicubic(picture.astype(jnp.float32), height * scale, width * scale)
    return large.round().clip(0, 255).astype(jnp.uint8)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _made(target: jax.Array, seed: jax.Array, kind: str, scale: int) -> jax.Array:
    return jnp.round(255 * degraded(target / 255, jax.random.key(seed), kind, scale)).astype(
        jnp.uint8
    )


@functools.partial(jax.jit, static_argnums=2)
def _compare(result: jax.Array, target: jax.Array, border: int) -> jax.Array:
    def luma(picture: jax.Array) -> jax.Array:
        inner = picture[None, border:-border, border:-border]
        return inner if inner.shape[-1] == 1 else 16 + (inner * _LUMA).sum(-1, keepdims=True)

    return jnp.concatenate([f(luma(result), luma(target)) for f in (fidelity.psnr, fidelity.ssim)])
