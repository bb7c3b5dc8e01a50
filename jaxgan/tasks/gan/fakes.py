"""Making fakes for a batch of real images."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.devices import Devices, Tree
from jaxgan.tasks import modules
from jaxgan.tasks.base import Batch, State
from jaxgan.tasks.gan import encoder
from jaxgan.tasks.gan.augment.diffaugment import mirror


class Examples(NamedTuple):
    images: jax.Array  # NHWC floats in [-1, 1].
    condition: Tree  # What the critic is told beside them, such as their labels.


class Pair(NamedTuple):
    """Real images, and a fake for each of them."""

    real: Examples
    fake: Examples
    key: jax.Array  # For all that is drawn after the fakes.
    inputs: tuple[Tree, ...] = ()  # The generator's.
    stats: dict[str, Tree] = {}  # noqa: RUF012  (The generator's, after this pass.)
    sown_loss: jax.Array | None = None
    target: jax.Array | None = None  # What each fake should equal, if not its real image.


MakeFakes = Callable[[State, Batch, jax.Array], Pair]


@dataclasses.dataclass(frozen=True)
class FromNoise:
    """Fakes from noise and class labels."""

    generator: nn.Module
    devices: Devices
    z_dim: int
    classes: int
    flip: bool
    pairs_labels: bool  # Whether a fake has the label of the real image in its row.
    encoder_noise: float

    def __call__(self, state: State, batch: Batch, key: jax.Array) -> Pair:
        real, z, labels, key = self.draw(batch, key)
        if "encoder" in state:  # For a reconstruction loss, each z encodes the image in its row.
            z = encoder.encode(state["encoder"], *real, z, self.encoder_noise)
        variables = state["generator"].variables
        images, stats, sown = modules.apply_training(self.generator, variables, key, z, labels)
        fake = Examples(images.astype(jnp.float32), labels)
        return Pair(real, fake, key, (z, labels), stats, sown)

    def draw(
        self, batch: Batch, key: jax.Array
    ) -> tuple[Examples, jax.Array, jax.Array, jax.Array]:
        """The real images as floats, noise and labels for as many fakes, and a fresh key."""
        z_key, label_key, mirror_key, key = jax.random.split(key, 4)
        images = mirror(batch["image"], mirror_key) if self.flip else batch["image"]
        labels = batch["label"] if self.classes > 1 else jnp.zeros_like(batch["label"])
        real = Examples(images * (2 / 255) - 1, labels)
        z = jax.random.normal(z_key, (len(labels), self.z_dim))
        if not self.pairs_labels:
            labels = jax.random.randint(label_key, labels.shape, 0, self.classes)
        real, z, labels = self.devices.shard_batch((real, z, labels))
        return real, z, labels, key

    def fit_encoder(self, state: State, batch: Batch, key: jax.Array) -> State:
        return state | {"encoder": encoder.fit(state["encoder"], *self.draw(batch, key)[0])}


def made_once(
    make_fakes: MakeFakes, generator: str, state: State, batch: Batch, key: jax.Array
) -> MakeFakes:
    """Makes fakes now. The result gives them again, with their gradients, in no further pass."""

    def make(params: Tree) -> tuple[Tree, Pair]:
        pair = make_fakes(state | {generator: state[generator].replace(params=params)}, batch, key)
        return (pair.fake.images, pair.sown_loss), pair

    outputs, pull_back, pair = jax.vjp(make, state[generator].params, has_aux=True)
    replay: Tree = jax.custom_vjp(lambda params: outputs)
    replay.defvjp(lambda params: (outputs, None), lambda _, gradients: pull_back(gradients))

    def again(state: State, *_: object) -> Pair:
        images, sown_loss = replay(state[generator].params)
        return pair._replace(fake=pair.fake._replace(images=images), sown_loss=sown_loss)

    return again
