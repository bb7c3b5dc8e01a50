"""Drawing images from noise, seeds and latents."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from numpy.typing import ArrayLike
from scipy import special

from jaxgan.devices import Tree
from jaxgan.display import pictures
from jaxgan.errors import UserError
from jaxgan.models.gan.sagan import Generator
from jaxgan.sampling import latents as latent_files
from jaxgan.sampling.classes import Classes, HasClasses
from jaxgan.sampling.latents import Latents, Numbers, mix_styles, parse_numbers, seed_noise
from jaxgan.sampling.rendering import Program, Renderer
from jaxgan.sampling.samples import Samples


class Sampler(HasClasses):
    """A generator with its weights. Films, grids and projections are all drawn through this."""

    renderer: Renderer
    weights: Tree

    @property
    def z_dim(self) -> int:
        return self.renderer.z_dim

    @property
    def has_styles(self) -> bool:
        """Whether the generator maps its noise to styles, as StyleGAN2 does."""
        return self.renderer.has_styles

    def generate(self, z: ArrayLike, labels: ArrayLike | None = None) -> np.ndarray:
        """Float NHWC images in [-1, 1], from noise [N, z_dim] and N class numbers or names.

        StyleGAN2's and R3GAN's may stray beyond that range.
        """
        z, labels = self._checked(z, labels)
        return self._run(self.renderer.generate, z, labels)

    def apply(self, z: ArrayLike, labels: ArrayLike | None = None) -> jax.Array:
        """Like `generate`, but a pure JAX function for `jit` and `grad`. Labels are numbers."""
        z = jnp.asarray(z, jnp.float32)
        self._check_shapes(z.shape, None if labels is None else np.shape(labels))
        labels = jnp.zeros(len(z), jnp.int32) if labels is None else jnp.asarray(labels)
        return self.renderer.apply(self.weights, z, labels)

    def sample(
        self,
        count: int = 64,
        *,
        classes: Classes = (),
        seed: int = 0,
        truncation: float | None = None,
        psi: float = 1.0,
    ) -> Samples:
        """uint8 images, whose labels cycle through `classes` (by default, all of them)."""
        labels = self.cycle_labels(count, classes)
        return _gathered(self.stream(labels, seed=seed, truncation=truncation, psi=psi))

    def stream(
        self,
        labels: np.ndarray,
        *,
        seed: int = 0,
        truncation: float | None = None,
        psi: float = 1.0,
    ) -> Iterator[Samples]:
        """One image for each label, a batch at a time."""
        noise = functools.partial(self.noise, seed=seed, truncation=truncation)
        return self._samples(self.renderer.image_program(psi), noise, labels)

    def noise(
        self, indices: Sequence[int], *, seed: int = 0, truncation: float | None = None
    ) -> np.ndarray:
        """A row for each index, which depends on that index and the seed alone.

        With `truncation`, values follow a normal distribution cut off at that many deviations.
        """
        if seed < 0:
            raise UserError(f"The seed is {seed}, but must be at least 0.")
        z = np.stack([np.random.default_rng([seed, i]).normal(size=self.z_dim) for i in indices])
        return _truncated(z, truncation)

    def latents(
        self, seeds: Numbers, classes: Classes = (), *, truncation: float | None = None
    ) -> Latents:
        """The latents of seeds such as [7, 40] or "7,40-43", paired in order with `classes`.

        The shorter list repeats. Without `classes`, a seed's class is its remainder by their count.
        """
        numbers = np.array(parse_numbers(seeds))
        labels = (
            self.class_numbers(classes) if np.size(classes) else numbers % self.renderer.classes
        )
        count = max(len(numbers), len(labels))
        chosen = np.resize(numbers, count).tolist()
        z = _truncated(seed_noise(chosen, self.z_dim), truncation)
        origins = [{"seed": seed} for seed in chosen]
        return Latents(z, np.resize(labels, count).astype(np.int32), self.class_names, origins)

    def load_latents(self, path: epath.PathLike, classes: Classes = ()) -> Latents:
        """What `Latents.save` or NVIDIA's projector wrote. `classes` replaces the file's."""
        values, stored = latent_files.read_latents(path)
        self._check_latents(values, str(path))
        if self.class_names and not (stored or np.size(classes)):
            raise UserError(f"{path} has no labels, but this model has classes. Give --classes.")
        labels = self.cycle_labels(len(values), classes if np.size(classes) else stored)
        if values.ndim == 3 and stored and np.any(labels != self.class_numbers(stored)):
            raise UserError(f"{path} holds styles, whose class cannot change. Drop --classes.")
        return Latents(values, labels, self.class_names)

    def join(self, *parts: Latents) -> Latents:
        """All the rows, in order. Those without an origin are numbered."""
        if not parts:
            raise UserError("There are no latents to draw. `model.latents(seeds)` makes some.")
        for part in parts:
            self._check_latents(part.values, "The argument")
        if any(part.are_styles for part in parts):
            parts = tuple(map(self.styles, parts))
        numbered = ({"latent": number} for number in itertools.count())
        origins = [part.origins or list(itertools.islice(numbered, len(part))) for part in parts]
        return Latents(
            np.concatenate([part.values for part in parts], dtype=np.float32),
            self.class_numbers(np.concatenate([part.labels for part in parts]).tolist()),
            self.class_names,
            list(itertools.chain(*origins)),
        )

    def render(self, *latents: Latents, psi: float = 1.0) -> Samples:
        """A uint8 image for each latent. `psi` below 1 pulls StyleGAN2's towards its average."""
        return _gathered(self.stream_latents(self.join(*latents), psi=psi))

    def stream_latents(self, latents: Latents, *, psi: float = 1.0) -> Iterator[Samples]:
        """Like `render`, a batch at a time."""
        program = self.renderer.image_program(psi, latents.are_styles)
        return self._samples(program, latents.values.__getitem__, latents.labels)

    def styles(self, latents: Latents) -> Latents:
        """The same latents as StyleGAN2's styles, before any truncation."""
        if not self.has_styles:
            raise UserError("Only a StyleGAN2 has styles to mix. This model can morph instead.")
        if latents.are_styles:
            return latents
        styles = self._run(self.renderer.to_styles, latents.values, latents.labels)
        return dataclasses.replace(latents, values=styles)

    def mix(self, latents: Latents, others: Latents, slots: Numbers | None = None) -> Latents:
        """Each of `latents` with the styles of each of `others` in `slots`, such as "3-7".

        Early slots set the shape, and late ones the colours. The default is the later half.
        """
        first, second = (self.styles(self.join(each)) for each in (latents, others))
        return mix_styles(first, second, slots)

    def attention(self, z: ArrayLike, labels: ArrayLike | None = None) -> np.ndarray:
        """[N, height, width, height / 2, width / 2]: how much each position attends to others."""
        generator = self.renderer.generator
        if not isinstance(generator, Generator):
            raise UserError("Only the built-in generator has attention maps to show.")
        if not (side := generator.attention_size):
            raise UserError("This model has no attention layer (config.model.attention is off).")
        apply = functools.partial(generator.apply, mutable="intermediates")
        _, sown = jax.jit(apply)(self.weights, *self._checked(z, labels))
        (weights,) = sown["intermediates"]["attention"]["weights"]
        size = self.renderer.image_shape[:2]
        height, width = (each * side // max(size) for each in size)
        return np.asarray(weights).reshape(-1, height, width, height // 2, width // 2)

    def batches(
        self, program: Program, count: int, inputs: Callable[[np.ndarray], Tree]
    ) -> Iterator[np.ndarray]:
        """The program's output for `count` rows, whose arrays `inputs` gives from their indices.

        It fetches each batch one call late, so that the devices work while the host does.
        """
        devices, rows = self.renderer.devices, self.renderer.rows

        def start(first: int) -> tuple[jax.Array, int]:
            kept = np.arange(first, min(first + rows, count))
            # Always the same shape: it compiles once, and an image never depends on the count.
            padded = np.arange(rows).clip(max=len(kept) - 1)
            arrays = [array[padded] for array in inputs(kept)]
            return program(self.weights, *devices.scatter(arrays)), len(kept)

        started = itertools.chain(map(start, range(0, count, rows)), [(None, 0)])
        for (images, kept), _next in itertools.pairwise(started):
            yield devices.fetch(images)[:kept]

    def _run(self, program: Program, z: np.ndarray, labels: np.ndarray) -> np.ndarray:
        parts = self.batches(program, len(z), lambda rows: (z[rows], labels[rows]))
        return np.concatenate(list(parts))

    def _samples(self, program: Program, values: Callable, labels: np.ndarray) -> Iterator[Samples]:
        def inputs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return values(rows), self.class_numbers(labels[rows].tolist())

        rows = self.renderer.rows
        for number, images in enumerate(self.batches(program, len(labels), inputs)):
            yield Samples(pictures.to_uint8(images), labels[number * rows : (number + 1) * rows])

    def _check_latents(self, values: np.ndarray, what: str) -> None:
        shapes = [(self.z_dim,)]
        if self.has_styles and values.shape[1:] not in shapes:
            z, labels = np.zeros((1, self.z_dim), np.float32), np.zeros(1, np.int32)
            styles = jax.eval_shape(self.renderer.to_styles, self.weights, z, labels)
            shapes.append(styles.shape[1:])
        if values.shape[1:] not in shapes:
            raise UserError(
                f"{what} has latents of shape {values.shape[1:]}, but this model's are "
                f"{' or '.join(map(str, shapes))}. Use the model that they were made for."
            )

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


def _gathered(parts: Iterator[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


def _truncated(z: np.ndarray, truncation: float | None) -> np.ndarray:
    if truncation is not None:
        if not truncation >= 0:
            raise UserError(f"The truncation is {truncation}, but must be at least 0.")
        tail = special.ndtr(-truncation)
        z = special.ndtri(tail + special.ndtr(z) * (1 - 2 * tail))
    return z.astype(np.float32)
