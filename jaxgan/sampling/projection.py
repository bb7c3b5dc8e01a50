"""Finding the latent from which a generator draws a given photo most closely."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from etils import epath

from jaxgan.data.images.decoding import BadImage
from jaxgan.data.images.resizing import Preprocess
from jaxgan.devices import Tree
from jaxgan.display import pictures
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import files, storage
from jaxgan.metrics import perceptual
from jaxgan.pretrained.timm_weights import load_timm
from jaxgan.registry import BACKBONE_WEIGHTS
from jaxgan.sampling.latents import Latents
from jaxgan.sampling.rendering import Renderer
from jaxgan.sampling.sampler import Sampler

_log = logging.getLogger(__name__)

STEPS = 400
PIXELS = "pixels"
_MAX_STEPS = 100_000
_MAX_FILE_BYTES = 2**30
_CANDIDATES = 256
_TRIALS = 8  # Each takes a tenth of the steps.
_PEAK_RATE = 0.1  # In standard deviations of the latents.
_ADAM = optax.scale_by_adam()


@dataclasses.dataclass(frozen=True, eq=False)
class Projection:
    latents: Latents  # One row.
    target: np.ndarray  # The photo, fitted as the training images were: uint8 HWC.
    image: np.ndarray  # What `latents` renders to.
    features: str  # What the search compared: "resnet18" or "pixels".

    @property
    def error(self) -> float:
        return pixel_error(self.image, self.target)

    def side_by_side(self) -> np.ndarray:
        return pictures.grid(np.stack([self.target, self.image]), 2)

    def _repr_png_(self) -> bytes:
        return pictures.encode_png(self.side_by_side())


def pixel_error(image: np.ndarray, other: np.ndarray) -> float:
    """The root of the mean squared difference between two uint8 images, from 0 to 255."""
    first, second = (perceptual.premultiplied(each / 127.5 - 1) for each in (image, other))
    return 127.5 * float(np.sqrt(np.mean(np.square(first - second))))


def project(
    model: Sampler,
    photo: epath.PathLike | np.ndarray,
    preprocess: Preprocess,
    classes: np.ndarray,
    steps: int,
    features: str,
    weights: epath.PathLike | None,
) -> Projection:
    """Descends briefly from the random latents that look most alike, then on from the best.

    StyleGAN2 is searched in w, with one style for all slots and the stored noise; others in z.
    """
    if not 1 <= steps <= _MAX_STEPS:
        raise UserError(f"--steps is {steps}, but must be from 1 to {_MAX_STEPS:,}.")
    target = _fitted(preprocess, photo)
    network = _load_network(features, weights)
    candidates = _candidates(model, classes)
    starts = _most_alike(model, candidates, target)
    # One photo has nothing to share out, so each host searches on one device of its own.
    goal = target[None].astype(np.float32) / 127.5 - 1
    generator, network, goal = jax.device_put((jax.device_get(model.weights), network, goal))
    goal_maps = jax.jit(perceptual.embed)(goal, network)
    step = functools.partial(_step, model.renderer, generator, network, goal, goal_maps)
    values, labels = candidates.values, candidates.labels
    peak = _PEAK_RATE * float(np.sqrt(values.var(axis=0).mean()))
    trial_steps = max(steps // 10, 1)
    with progress_bar("Projecting", len(starts) * trial_steps + steps, "steps") as bar:
        descend = functools.partial(_descend, step, peak, bar.update)
        trials = [(*descend(trial_steps, values[[row]], labels[[row]]), row) for row in starts]
        _, found, row = min(trials, key=lambda trial: trial[0])
        _, found = descend(steps, found, labels[[row]])
    if candidates.are_styles:  # The search was free to leave the class in which it began.
        row = np.square(values[:, 0] - found[:, 0]).sum(axis=-1).argmin()
    latents = Latents(found, labels[[row]], model.class_names)
    compared = PIXELS if network is None else perceptual.NETWORK
    return Projection(latents, target, model.render(latents).images[0], compared)


def _fitted(preprocess: Preprocess, photo: epath.PathLike | np.ndarray) -> np.ndarray:
    if not isinstance(photo, str | os.PathLike):
        pixels = np.atleast_3d(np.asarray(photo))
        if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((1,), (3,), (4,)):
            raise UserError(
                f"The image is {pixels.dtype} of shape {pixels.shape}, but must be uint8 "
                "[height, width, channels], or the name of a file."
            )
        return preprocess(pixels)
    path = files.absolute(photo)
    if not path.exists() or path.is_dir():
        raise UserError(f"There is no file {photo}. Name one image, such as photo.jpg.")
    if storage.stamp(str(path)).size > _MAX_FILE_BYTES:
        raise UserError(f"{photo} is over the limit of 1 GiB for an image. Scale it down.")
    try:
        return preprocess(storage.read(str(path)))
    except BadImage as error:
        raise UserError(f"{photo} {error}.") from error


def _load_network(features: str, weights: epath.PathLike | None) -> Tree | None:
    name = perceptual.NETWORK
    if features not in (name, PIXELS):
        raise UserError(f"--features is {features!r}, but must be {name} or {PIXELS}.")
    if features == PIXELS:
        if weights:
            raise UserError(f"--features {PIXELS} needs no --weights. Drop one of the two.")
        _log.info("Comparing pixels only.")
        return None
    try:
        return load_timm(name, os.fspath(weights or BACKBONE_WEIGHTS[name])).variables
    except UserError as error:
        if weights:
            raise
        _log.warning(
            "%s\nComparing pixels only, which gives a blurrier likeness. --weights names such a "
            "folder.",
            error,
        )
        return None


def _candidates(model: Sampler, classes: np.ndarray) -> Latents:
    """Drawn by JAX, so that none is the latent of a seed that a user may have sampled."""
    count = max(_CANDIDATES, len(classes))
    z = np.asarray(jax.random.normal(jax.random.key(0), (count, model.z_dim)))
    latents = Latents(z, np.resize(classes, count))
    return model.styles(latents) if model.has_styles else latents


def _most_alike(model: Sampler, candidates: Latents, target: np.ndarray) -> Sequence[int]:
    """Rows to start from. Each class gets its best before any gets a second."""
    images = (image for batch in model.stream_latents(candidates) for image in batch.images)
    with progress_bar("Choosing a start", len(candidates), "images", iterable=images) as shown:
        order = np.argsort([pixel_error(image, target) for image in shown])
    labels = candidates.labels[order]
    rank_in_class = [np.sum(labels[:place] == label) for place, label in enumerate(labels)]
    return order[np.argsort(rank_in_class, kind="stable")][:_TRIALS].tolist()


def _descend(
    step: Callable, peak: float, tick: Callable, steps: int, values: np.ndarray, labels: np.ndarray
) -> tuple[float, np.ndarray]:
    """The last loss and the latent. The rate rises and falls as in NVIDIA's projector."""
    state = jax.device_put((values, _ADAM.init(values)))
    for time in (np.arange(steps) + 0.5) / steps:
        rate = peak * min(1, 20 * time) * np.sin(np.pi / 2 * min(1, 4 * (1 - time))) ** 2
        state, loss = step(state, labels, np.float32(rate))
        loss.block_until_ready()  # Or the bar would run ahead of the work.
        tick()
    return float(loss), np.asarray(state[0])


@functools.partial(jax.jit, static_argnums=0)
def _step(
    renderer: Renderer,
    weights: Tree,
    network: Tree | None,
    goal: jax.Array,
    goal_maps: list[jax.Array],
    state: Tree,
    labels: jax.Array,
    rate: jax.Array,
) -> tuple[Tree, jax.Array]:
    values, moments = state

    def loss_of(values: jax.Array) -> jax.Array:
        if values.ndim == 3:
            images = renderer.synthesize(weights, values)
        else:
            images = renderer.apply(weights, values, labels)
        # Clipping would stop all gradients, so only what overshoots a saturated pixel is let off.
        images = jnp.where((abs(goal) == 1) & (images * goal > 1), goal, images)
        return perceptual.distance(perceptual.embed(images, network), goal_maps)[0]

    loss, gradient = jax.value_and_grad(loss_of)(values)
    if values.ndim == 3:
        gradient = jnp.broadcast_to(gradient.sum(axis=1, keepdims=True), values.shape)
    direction, moments = _ADAM.update(gradient, moments)
    values -= rate * direction
    if values.ndim == 2:  # Longer noise than training ever drew makes ugly morphs.
        values *= jnp.minimum(1, (values.size**0.5 + 3) / jnp.linalg.norm(values))
    return (values, moments), loss
