"""A trained generator."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from jaxgan.display import pictures
from jaxgan.errors import UserError
from jaxgan.models.gan.sagan import Generator
from jaxgan.tasks.base import Samples as Samples
from jaxgan.tasks.base import Signature
from jaxgan.tasks.image_task import Classes as Classes
from jaxgan.tasks.image_task import ImageModel

if TYPE_CHECKING:
    from jaxgan.tasks.gan.task import GanTask


class GanModel(ImageModel):
    task: "GanTask"

    @property
    def z_dim(self) -> int:
        return self.task.config.model.z_dim

    def generate(self, z: ArrayLike, labels: ArrayLike | None = None) -> np.ndarray:
        """Float NHWC images in [-1, 1], from noise [N, z_dim] and N class numbers or names."""
        z, labels = self._checked(z, labels)
        return np.concatenate(list(self._batches(labels, lambda rows: z[rows])))

    def apply(self, z: ArrayLike, labels: ArrayLike | None = None) -> jax.Array:
        """Like `generate`, but a pure JAX function for `jit` and `grad`. Labels are numbers."""
        z = jnp.asarray(z, jnp.float32)
        self._check_shapes(z.shape, None if labels is None else np.shape(labels))
        labels = jnp.zeros(len(z), jnp.int32) if labels is None else jnp.asarray(labels)
        return self.task.apply_generator(self.weights, z, labels)

    def sample(
        self,
        count: int = 64,
        *,
        classes: Classes = (),
        seed: int = 0,
        truncation: float | None = None,
    ) -> Samples:
        """uint8 images, whose labels cycle through `classes` (by default, all of them)."""
        parts = self.stream(self.cycle_labels(count, classes), seed=seed, truncation=truncation)
        return Samples(*map(np.concatenate, zip(*parts, strict=True)))

    def stream(
        self, labels: np.ndarray, *, seed: int = 0, truncation: float | None = None
    ) -> Iterator[Samples]:
        """One image for each label, a batch at a time."""
        rows = self.task.sampling_rows
        noise = functools.partial(self.noise, seed=seed, truncation=truncation)
        for number, images in enumerate(self._batches(labels, noise)):
            yield Samples(pictures.to_uint8(images), labels[number * rows : (number + 1) * rows])

    def _batches(self, labels: np.ndarray, noise: Callable) -> Iterator[np.ndarray]:
        """Fetches each batch one call late, so that the devices work while the host does."""
        devices, rows = self.task.devices, self.task.sampling_rows

        def start(first: int) -> tuple[jax.Array, int]:
            kept = np.arange(first, min(first + rows, len(labels)))
            # Always the same shape: it compiles once, and an image never depends on the count.
            padded = np.arange(rows).clip(max=len(kept) - 1)
            inputs = noise(kept)[padded], self.class_numbers(labels[kept].tolist())[padded]
            return self.task.generate(self.weights, *devices.scatter(inputs)), len(kept)

        started = itertools.chain(map(start, range(0, len(labels), rows)), [(None, 0)])
        for (images, count), _next in itertools.pairwise(started):
            yield devices.fetch(images)[:count]

    def noise(
        self, indices: Sequence[int], *, seed: int = 0, truncation: float | None = None
    ) -> np.ndarray:
        """A row for each index, which depends on that index and the seed alone.

        With `truncation`, values follow a normal distribution cut off at that many deviations.
        """
        if seed < 0:
            raise UserError(f"The seed is {seed}, but must be at least 0.")
        z = np.stack([np.random.default_rng([seed, i]).normal(size=self.z_dim) for i in indices])
        if truncation is not None:
            if not truncation >= 0:
                raise UserError(f"The truncation is {truncation}, but must be at least 0.")
            tail = special.ndtr(-truncation)
            z = special.ndtri(tail + special.ndtr(z) * (1 - 2 * tail))
        return z.astype(np.float32)

    def attention(self, z: ArrayLike, labels: ArrayLike | None = None) -> np.ndarray:
        """[N, side, side, side / 2, side / 2]: how much each position attends to each other."""
        generator = self.task.generator
        if not isinstance(generator, Generator):
            raise UserError("Only the built-in generator has attention maps to show.")
        if not (side := generator.attention_size):
            raise UserError("This model has no attention layer (config.model.attention is off).")
        apply = functools.partial(generator.apply, mutable="intermediates")
        _, sown = jax.jit(apply)(self.weights, *self._checked(z, labels))
        (weights,) = sown["intermediates"]["attention"]["weights"]
        return np.asarray(weights).reshape(-1, side, side, side // 2, side // 2)

    def signature(self) -> Signature:
        inputs = {"z": (f"batch, {self.z_dim}", np.float32), "labels": ("batch", np.int32)}
        return Signature(self.task.apply_generator, inputs)

    def _checked(self, z: ArrayLike, labels: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        z = np.asarray(z, np.float32)
        self._check_shapes(z.shape, None if labels is None else np.shape(labels))
        labels = np.zeros(len(z), int) if labels is None else np.asarray(labels)
        return z, self.class_numbers(labels.tolist())

    def _check_shapes(self, z: tuple[int, ...], labels: tuple[int, ...] | None) -> None:
        if len(z) != 2 or z[1] != self.z_dim or not z[0]:
            raise UserError(f"z has shape {z}, but must be (N, {self.z_dim}).")
        if labels is None and self.class_names:
            raise UserError("This model has classes, so it needs a label for each row of z.")
        if labels not in (None, z[:1]):
            raise UserError(f"labels has shape {labels}, but must be ({z[0]},).")
