"""StyleGAN2's generator: a mapping from z to styles, and a synthesis from styles to an image."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.models.conv import folding, resampling
from jaxgan.models.gan.pointwise import add_bias, leaky_relu
from jaxgan.models.gan.stages import Stages, normal
from jaxgan.models.gan.stylegan2.layers import Dense, Mapping, for_class_count

_W_AVG_DECAY = 0.995


class StyledConv(nn.Module):
    """A modulated convolution. Scaling its input and output lets all examples share one kernel."""

    features: int
    form: str
    clamp: float
    doubles: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, w: jax.Array) -> jax.Array:
        kernel = self.param("kernel", normal(), (3, 3, x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        style = Dense(x.shape[-1], initial_bias=1.0, name="affine")(w)
        variance = jnp.dot(style**2, jnp.square(kernel).sum(axis=(0, 1)), precision="highest")
        gain = jax.lax.rsqrt(variance + 1e-8)

        x *= _per_channel(style, x)
        if self.doubles:
            x = resampling.blur(folding.spread_unpadded(x, kernel, self.form), 1, self.form)
            gain *= 4  # Spreading shares each pixel among four.
        else:
            x = folding.convolve(x, kernel, self.form)
        x = x * _per_channel(gain, x) + self._noise(*x.shape[:3]).astype(x.dtype)
        # This is activate(x + bias). With the factor between the two sums, LiteRT's converter
        # cannot merge the noise and the bias into a constant as large as the map.
        return leaky_relu(add_bias(math.sqrt(2) * x, math.sqrt(2) * bias), 1.0, self.clamp)

    def _noise(self, rows: int, *sides: int) -> jax.Array:
        """Fresh for each example if there is a "noise" key, and otherwise the stored map."""
        strength = self.param("noise_strength", nn.initializers.zeros, ())
        stored = self.variable(
            "frozen", "noise_const", lambda: normal()(self.make_rng("params"), sides)
        )
        if not self.has_rng("noise"):
            return strength * stored.value[..., None]
        drawn = jax.random.normal(self.make_rng("noise"), (rows, math.prod(sides)))
        return strength * drawn.reshape(rows, *sides, 1)


class ToImage(nn.Module):
    channels: int
    clamp: float

    @nn.compact
    def __call__(self, x: jax.Array, w: jax.Array) -> jax.Array:
        kernel = self.param("kernel", normal(), (1, 1, x.shape[-1], self.channels))
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        style = Dense(x.shape[-1], initial_bias=1.0, name="affine")(w) / math.sqrt(x.shape[-1])
        # This kernel is so small that each image gets its own, which saves a pass over the map.
        image = jnp.einsum("nhwc,nco->nhwo", x, (style[..., None] * kernel[0, 0]).astype(x.dtype))
        image = image.astype(jnp.float32) + bias
        return jnp.clip(image, -self.clamp, self.clamp) if self.clamp else image


class SynthesisBlock(nn.Module):
    stages: Stages
    resolution: int
    channels: int
    clamp: float

    @nn.compact
    def __call__(self, x: jax.Array | None, styles: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The next map and its share of the image. The first block has no `x`, and two styles."""
        stages, width = self.stages, self.stages.width(self.resolution)
        if x is None:
            const = self.param("const", normal(), (*stages.pyramid[:2], width))
            x = jnp.broadcast_to(const, (styles.shape[0], *const.shape))
        else:
            x = x.astype(stages.dtype_at(self.resolution))
            x = StyledConv(width, stages.form, self.clamp, True, name="conv0")(x, styles[:, 0])
        x = StyledConv(width, stages.form, self.clamp, name="conv1")(x, styles[:, -2])
        return x, ToImage(self.channels, self.clamp, name="torgb")(x, styles[:, -1])


class Synthesis(nn.Module):
    stages: Stages
    channels: int
    clamp: float

    @nn.compact
    def __call__(self, styles: jax.Array) -> jax.Array:
        def block(resolution: int) -> SynthesisBlock:
            lifted = self.stages.lifted(SynthesisBlock)
            return lifted(self.stages, resolution, self.channels, self.clamp, name=f"b{resolution}")

        x, image = block(4)(None, styles[:, :2])
        for level, resolution in enumerate(self.stages.resolutions[1:], 1):
            # A block's last slot is also the next block's first.
            x, detail = block(resolution)(x, styles[:, 2 * level - 1 : 2 * level + 2])
            image = resampling.upsample(image, self.stages.form) + detail
        return image


class StyleMapping(Mapping):
    """The mapping, with the moving average of its output that truncation pulls towards."""

    def setup(self) -> None:
        self.w_avg = self.variable("moving", "w_avg", jnp.zeros, self.features)

    def observe(self, w: jax.Array) -> None:
        mean = jax.lax.stop_gradient(w.mean(axis=0))
        self.w_avg.value = mean + _W_AVG_DECAY * (self.w_avg.value - mean)

    def truncate(self, w: jax.Array, psi: float) -> jax.Array:
        return self.w_avg.value + psi * (w - self.w_avg.value)


class StyleGenerator(nn.Module):
    stages: Stages
    channels: int = 3
    classes: int = 1  # One means unconditional.
    w_dim: int = 512
    mapping_layers: int = 2
    mapping_gain: float = 0.01
    clamp: float = 256.0  # Zero for none.
    style_mixing: float = 0.9  # The chance that an example takes its later styles from another z.

    def setup(self) -> None:
        self.mapping = StyleMapping(
            self.w_dim, self.classes, self.mapping_layers, self.mapping_gain
        )
        self.synthesis = Synthesis(self.stages, self.channels, self.clamp)

    @property
    def slots(self) -> int:
        return 2 * len(self.stages.resolutions)

    def __call__(self, z: jax.Array, labels: jax.Array, train: bool = False) -> jax.Array:
        """Float32 NHWC images, near [-1, 1] but not clipped to it."""
        return self.synthesize(self.styles(z, labels, train))

    def styles(self, z: jax.Array, labels: jax.Array, train: bool = False) -> jax.Array:
        """[N, slots, w_dim]. Training mixes styles, and moves their average."""
        if not (train and self.style_mixing):
            w = self.mapping(z, labels)
            if train:
                self.mapping.observe(w)
            return jnp.repeat(w[:, None], self.slots, axis=1)
        z_key, coin_key, cut_key = jax.random.split(self.make_rng("noise"), 3)
        both = jnp.stack([z, jax.random.normal(z_key, z.shape)], axis=1)
        w, other = jnp.unstack(self.mapping(both, jnp.stack([labels] * 2, axis=1)), axis=1)
        self.mapping.observe(w)
        # Drawn for each example, so that the devices' shares of a batch play no part.
        mixes = jax.random.bernoulli(coin_key, self.style_mixing, (len(z), 1))
        cut = jax.random.randint(cut_key, (len(z), 1), 1, self.slots)
        later = mixes & (jnp.arange(self.slots) >= cut)
        return jnp.where(later[..., None], other[:, None], w[:, None])

    def truncate(self, styles: jax.Array, psi: float, cutoff: int | None = None) -> jax.Array:
        """Pulls the slots below `cutoff`, by default all of them, towards the average style."""
        pulled = jnp.arange(self.slots) < (self.slots if cutoff is None else cutoff)
        return jnp.where(pulled[:, None], self.mapping.truncate(styles, psi), styles)

    def synthesize(self, styles: jax.Array) -> jax.Array:
        return self.synthesis(styles)

    @nn.nowrap
    def carry_over(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Fits a stored generator to this one's number of classes, with its styles as they were.

        Classes widen the first mapping layer. A new class starts with no say in it, and where the
        classes go, the mean class is folded into its bias.
        """
        variables = for_class_count(variables, self.classes)
        mapping = dict(variables["params"].get("mapping", {}))
        if "fc0" not in mapping or ("embed" in mapping) == (self.classes > 1):
            return variables
        kernel, bias = mapping["fc0"]["kernel"], mapping["fc0"]["bias"]
        if embed := mapping.pop("embed", None):
            mean = embed["kernel"].mean(axis=0) + embed["bias"]
            mean /= np.sqrt(np.square(mean).mean() + 1e-8)
            z_dim = len(kernel) - len(mean)
            bias = bias + mean @ kernel[z_dim:] / math.sqrt(len(kernel))
            fitted = kernel[:z_dim]
        else:
            fitted = np.pad(kernel, ((0, self.w_dim), (0, 0)))
        mapping["fc0"] = {"kernel": fitted * math.sqrt(len(fitted) / len(kernel)), "bias": bias}
        return variables | {"params": variables["params"] | {"mapping": mapping}}


def _per_channel(values: jax.Array, like: jax.Array) -> jax.Array:
    return values[:, None, None].astype(like.dtype)
