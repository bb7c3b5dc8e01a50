"""A trained generator."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from jaxgan import pictures
from jaxgan.errors import UserError
from jaxgan.tasks.base import Model, Signature

if TYPE_CHECKING:
    from jaxgan.tasks.gan.task import GanTask

Classes = Sequence[int | str]


class Samples(NamedTuple):
    images: np.ndarray  # uint8 NHWC
    labels: np.ndarray


class GanModel(Model):
    task: "GanTask"

    @property
    def class_names(self) -> list[str]:
        """Empty if the model is unconditional."""
        return self.task.facts["class_names"]

    @property
    def z_dim(self) -> int:
        return self.task.config.model.z_dim

    def generate(self, z: ArrayLike, labels: ArrayLike | None = None) -> np.ndarray:
        """Float NHWC images in [-1, 1], from noise [N, z_dim] and N class numbers or names."""
        z, labels = self._checked(z, labels)
        devices, rows = self.task.devices, self.task.sampling_rows
        parts = []
        for start in range(0, len(z), rows):
            # Always the same shape: it compiles once, and an image never depends on the count.
            kept = np.arange(start, start + rows).clip(max=len(z) - 1)
            inputs = devices.scatter((z[kept], labels[kept]))
            parts.append(devices.fetch(self.task.generate(self.weights, *inputs)))
        return np.concatenate(parts)[: len(z)]

    def sample(
        self,
        count: int = 64,
        *,
        classes: Classes = (),
        seed: int = 0,
        truncation: float | None = None,
    ) -> Samples:
        """uint8 images, whose labels go round `classes` (by default, all of them)."""
        parts = self.stream(self.cycle_labels(count, classes), seed=seed, truncation=truncation)
        return Samples(*map(np.concatenate, zip(*parts, strict=True)))

    def stream(
        self, labels: np.ndarray, *, seed: int = 0, truncation: float | None = None
    ) -> Iterator[Samples]:
        """One image for each label, a batch at a time."""
        for start in range(0, len(labels), self.task.sampling_rows):
            part = labels[start : start + self.task.sampling_rows]
            z = self.noise(range(start, start + len(part)), seed=seed, truncation=truncation)
            yield Samples(pictures.to_uint8(self.generate(z, part)), part)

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

    def cycle_labels(self, count: int, classes: Classes = ()) -> np.ndarray:
        if count < 1:
            raise UserError(f"The number of samples is {count}, but must be at least 1.")
        return np.resize(self.class_numbers(classes), count)

    def class_numbers(self, classes: Classes = ()) -> np.ndarray:
        """The numbers of the classes named or numbered; by default, of all of them."""
        if not len(classes):
            return np.arange(self.task.generator.classes, dtype=np.int32)
        return np.array([self._class_number(each) for each in classes], np.int32)

    def attention(self, z: ArrayLike, labels: ArrayLike | None = None) -> np.ndarray:
        """[N, side, side, side / 2, side / 2]: how much each position attends to each other."""
        side = self.task.generator.attention_size
        if not side:
            raise UserError("This model has no attention layer (config.model.attention is off).")
        apply = functools.partial(self.task.generator.apply, mutable="intermediates")
        _, sown = jax.jit(apply)(self.weights, *self._checked(z, labels))
        (weights,) = sown["intermediates"]["attention"]["weights"]
        return np.asarray(weights).reshape(-1, side, side, side // 2, side // 2)

    def signature(self) -> Signature:
        inputs = {"z": (f"batch, {self.z_dim}", np.float32), "labels": ("batch", np.int32)}
        return Signature(self.task.generator.apply, inputs)

    def _checked(self, z: ArrayLike, labels: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        z = np.asarray(z, np.float32)
        if z.ndim != 2 or z.shape[1] != self.z_dim or not len(z):
            raise UserError(f"z has shape {z.shape}, but must be (N, {self.z_dim}).")
        if labels is None and self.class_names:
            raise UserError("This model has classes, so it needs a label for each row of z.")
        labels = np.zeros(len(z), int) if labels is None else np.asarray(labels)
        if labels.shape != (len(z),):
            raise UserError(f"labels has shape {labels.shape}, but must be ({len(z)},).")
        return z, self.class_numbers(labels.tolist())

    def _class_number(self, name: int | str) -> int:
        names, count = self.class_names, self.task.generator.classes
        if isinstance(name, str) and name in names:
            return names.index(name)
        if str(name).isdecimal() and int(name) < count:
            return int(name)
        if not names:
            raise UserError(f"There is no class {name!r}: this model is unconditional.")
        listed = ", ".join(names[:12]) + (", ..." if count > 12 else "")
        raise UserError(f"There is no class {name!r}. Give 0 to {count - 1}, or a name: {listed}.")
