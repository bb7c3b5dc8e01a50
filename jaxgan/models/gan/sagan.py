"""The Self-Attention GAN's generator and critic, with BigGAN's conditioning as an option."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding
from jaxgan.models.gan.layers import BatchNorm, Conv, Dense, LayerOptions, SelfAttention
from jaxgan.models.gan.pointwise import relu
from jaxgan.models.gan.sizes import Pyramid


def width_multiples(doublings: int) -> tuple[int, ...]:
    """The widths of the critic's blocks, as in BigGAN. The generator's run the other way."""
    if doublings <= 5:
        return (1, 2, 4, 8, 16)[:doublings]
    return (1,) * (doublings - 5) + (2, 4, 8, 8, 16)


class GeneratorBlock(nn.Module):
    features: int
    classes: int
    options: LayerOptions
    train: bool
    momentum: float

    @nn.compact
    def __call__(self, x: jax.Array, condition: jax.Array) -> jax.Array:
        norm = functools.partial(BatchNorm, self.classes, self.options, self.train, self.momentum)
        conv = functools.partial(Conv, self.features, options=self.options)
        h = nn.relu(norm(name="norm1")(x, condition))
        h = conv(3, operation=folding.upsample_and_convolve, name="conv1")(h)
        h = nn.relu(norm(name="norm2")(h, condition))
        h = conv(3, name="conv2")(h)
        if self.options.form == "transposed":
            return folding.add_upsampled(h, conv(1, name="shortcut")(x))
        return h + conv(1, operation=folding.upsample_and_convolve, name="shortcut")(x)


class Generator(nn.Module):
    image_size: int | tuple[int, int] = 128  # The side, or the height and the width.
    channels: int = 3
    classes: int = 1000  # One means unconditional.
    width: int = 64
    attention_size: int = 32  # The longer side of the map that attends; 0 for none.
    shared_embedding: int = 0  # If positive, every norm projects one embedding of this size.
    hierarchical_noise: bool = False  # Each block's norms also see their own part of z.
    momentum: float = 0.999
    options: LayerOptions = LayerOptions()

    @property
    def pyramid(self) -> Pyramid:
        size = self.image_size
        return Pyramid.of(*size) if isinstance(size, tuple) else Pyramid.of(size, size)

    @nn.compact
    def __call__(self, z: jax.Array, labels: jax.Array, train: bool = False) -> jax.Array:
        """Float32 NHWC images in [-1, 1]."""
        options = self.options.for_pass_of(self)
        widths = [self.width * each for each in width_multiples(self.pyramid.doublings)[::-1]]
        z, conditions = self._conditions(z, labels, len(widths))
        block = nn.remat(GeneratorBlock) if options.remat else GeneratorBlock
        attention = nn.remat(SelfAttention) if options.remat else SelfAttention

        x = self._first_map(z, widths[0], options)
        for number, (width, condition) in enumerate(zip(widths, conditions, strict=True), 1):
            name = f"block{number}"
            x = block(width, self.classes, options, train, self.momentum, name=name)(x, condition)
            if max(x.shape[1:3]) == self.attention_size:
                x = attention(options, name="attention")(x)
        x = nn.relu(BatchNorm(1, options, train, self.momentum, name="norm")(x, labels))
        return jnp.tanh(Conv(self.channels, 3, options, name="to_image")(x).astype(jnp.float32))

    def _first_map(self, z: jax.Array, width: int, options: LayerOptions) -> jax.Array:
        shape = self.pyramid.height, self.pyramid.width, width
        x = Dense(math.prod(shape), options, name="dense")(z.astype(options.dtype))
        return x.reshape(z.shape[0], *shape)

    def _conditions(
        self, z: jax.Array, labels: jax.Array, blocks: int
    ) -> tuple[jax.Array, list[jax.Array]]:
        """The first layer's noise, and what each block's norms are conditioned on."""
        if not self.shared_embedding:
            return z, [labels] * blocks
        shape = (self.classes, self.shared_embedding)
        embedded = self.param("embedding", nn.initializers.orthogonal(), shape)[labels]
        if not self.hierarchical_noise:
            return z, [embedded] * blocks
        first, *parts = jnp.split(z, blocks + 1, axis=-1)
        return first, [jnp.concatenate([embedded, part], axis=-1) for part in parts]


class CriticBlock(nn.Module):
    features: int
    options: LayerOptions
    takes_images: bool = False
    pools: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        conv = functools.partial(Conv, self.features, options=self.options)
        h = relu(conv(3, name="conv1")(x if self.takes_images else relu(x)))
        if not self.pools:
            return x + conv(3, name="conv2")(h)
        h = conv(3, operation=folding.convolve_and_downsample, name="conv2")(h)
        return h + conv(1, operation=folding.convolve_and_downsample, name="shortcut")(x)


class Projection(nn.Module):
    """How well features agree with their label's embedding."""

    classes: int
    options: LayerOptions

    @nn.compact
    def __call__(self, features: jax.Array, labels: jax.Array) -> jax.Array:
        embeddings = self.options.kernel(self, (features.shape[-1], self.classes)).T
        return jnp.sum(features * embeddings[labels], axis=-1)


class BatchDeviation(nn.Module):
    """Minibatch standard deviation over four rows, which exposes collapse (Karras, 2018)."""

    @nn.compact
    def __call__(self, features: jax.Array, batches: int) -> jax.Array:
        rows = math.gcd(len(features) // batches, 4)
        groups = features.reshape(-1, rows, batches, features.shape[-1])
        deviations = jnp.sqrt(groups.var(axis=1, keepdims=True) + 1e-6).mean(axis=-1)
        # The weight is scaled by 10, because Adam moves a single scalar slowly.
        weight = 10 * self.param("weight", nn.initializers.zeros, ())
        return weight * jnp.repeat(deviations, rows, axis=1).reshape(-1)


class Critic(nn.Module):
    classes: int = 1000
    width: int = 64
    attention_size: int = 32
    batch_deviation: bool = False
    options: LayerOptions = LayerOptions()

    @nn.compact
    def __call__(
        self, images: jax.Array, labels: jax.Array, train: bool = False, batches: int = 1
    ) -> jax.Array:
        """One float32 logit for each image. The rows may be those of several batches in turn."""
        options, doublings = (
            self.options.for_pass_of(self),
            Pyramid.of(*images.shape[1:3]).doublings,
        )
        widths = [self.width * each for each in width_multiples(doublings)]
        block = nn.remat(CriticBlock) if options.remat else CriticBlock
        attention = nn.remat(SelfAttention) if options.remat else SelfAttention

        x = images.astype(options.dtype)
        for number, width in enumerate(widths, 1):
            x = block(width, options, takes_images=number == 1, name=f"block{number}")(x)
            if max(x.shape[1:3]) == self.attention_size:
                x = attention(options, name="attention")(x)
        x = block(widths[-1], options, pools=False, name=f"block{len(widths) + 1}")(x)
        # Scaled to the sum of a 4x4 map, so that the same settings suit every size.
        features = nn.relu(x).sum(axis=(1, 2), dtype=jnp.float32) * (16 / math.prod(x.shape[1:3]))
        return self._logits(features, labels, batches, options)

    def _logits(
        self, features: jax.Array, labels: jax.Array, batches: int, options: LayerOptions
    ) -> jax.Array:
        logits = Dense(1, options, name="dense")(features)[:, 0]
        if self.classes > 1:
            logits += Projection(self.classes, options, name="projection")(features, labels)
        if self.batch_deviation:
            logits += BatchDeviation(name="deviation")(features, batches)
        return logits
