"""The networks of ESRGAN (Wang et al., 2018) and Real-ESRGAN (Wang et al., 2021).

Inside, pixels run from 0 to 1, as they do for the originals' weights.
"""

import functools
import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding
from jaxgan.models.gan import layers
from jaxgan.models.gan.layers import LayerOptions
from jaxgan.models.gan.pointwise import add_bias, leaky_relu

Init = Callable[[jax.Array, tuple[int, ...]], jax.Array]

_RESIDUAL_SHARE = 0.2


def _uniform(fan_in: int, gain: float = 1.0) -> Init:
    """PyTorch's default. It is drawn flat, which compiles sooner."""
    limit = gain / math.sqrt(fan_in)
    return lambda key, shape: jax.random.uniform(
        key, (math.prod(shape),), minval=-limit, maxval=limit
    ).reshape(shape)


class Conv(nn.Module):
    """A 3x3 convolution. `start` names how it is initialised."""

    features: int
    form: str
    start: str = "uniform"
    operation: Callable[[jax.Array, jax.Array, str], jax.Array] = folding.convolve

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        fan_in = 9 * x.shape[-1]

        def near_identity(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
            centre = jnp.pad(
                jnp.eye(shape[2], shape[3])[None, None], ((1, 1), (1, 1), (0, 0), (0, 0))
            )
            return centre + _uniform(fan_in, 0.5)(key, shape)

        kernels: dict[str, Init] = {
            "uniform": _uniform(fan_in),
            "small": lambda key, shape: 0.1 * math.sqrt(2 / fan_in) * jax.random.normal(key, shape),
            "identity": near_identity,
            "zero": nn.initializers.zeros,
        }
        kernel = self.param("kernel", kernels[self.start], (3, 3, x.shape[-1], self.features))
        first_bias = _uniform(fan_in, gain=self.start == "uniform")
        bias = self.param("bias", first_bias, (self.features,))
        return add_bias(self.operation(x, kernel, self.form), bias)


class DenseBlock(nn.Module):
    growth: int
    form: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        seen = x
        for number in range(1, 5):
            new = Conv(self.growth, self.form, "small", name=f"conv{number}")(seen)
            seen = jnp.concatenate([seen, leaky_relu(new)], axis=-1)
        return x + _RESIDUAL_SHARE * Conv(x.shape[-1], self.form, "small", name="conv5")(seen)


class Rrdb(nn.Module):
    """A residual-in-residual dense block, as the body of a scan."""

    growth: int
    form: str

    @nn.compact
    def __call__(self, x: jax.Array, _: None) -> tuple[jax.Array, None]:
        h = x
        for number in range(1, 4):
            h = DenseBlock(self.growth, self.form, name=f"rdb{number}")(h)
        return x + _RESIDUAL_SHARE * h, None


class RrdbGenerator(nn.Module):
    """It always enlarges by four, so for a lower scale it first folds pixels into channels."""

    options: LayerOptions
    scale: int = 4
    width: int = 64
    growth: int = 32
    blocks: int = 23

    @property
    def stride(self) -> int:
        return 4 // self.scale

    @property
    def halo(self) -> int:
        """A pixel reaches 15 further with each block, but its effect fades long before."""
        return 32 * self.stride

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        form = self.options.form
        conv = functools.partial(Conv, self.width, form)
        x = conv(name="conv_first")(fold((images + 1) / 2, self.stride).astype(self.options.dtype))
        # As a loop, so that 23 blocks take no longer to compile than one.
        body = nn.scan(
            nn.remat(Rrdb) if self.options.remat else Rrdb,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            length=self.blocks,
        )
        x += conv(name="conv_body")(body(self.growth, form, name="body")(x, None)[0])
        for name in ("conv_up1", "conv_up2"):
            x = leaky_relu(conv(operation=folding.upsample_and_convolve, name=name)(x))
        x = Conv(images.shape[-1], form, name="conv_last")(leaky_relu(conv(name="conv_hr")(x)))
        return 2 * x.astype(jnp.float32) - 1


class PRelu(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        slope = self.param("scale", nn.initializers.constant(0.25), x.shape[-1:])
        return jnp.where(x >= 0, x, jnp.broadcast_to(slope, x.shape).astype(x.dtype) * x)


class CompactGenerator(nn.Module):
    """A plain chain at the input's size. It starts as nearest upscaling, and learns the change."""

    options: LayerOptions
    scale: int = 4
    width: int = 64
    convolutions: int = 32  # Between the first and the last.
    stride = 1

    @property
    def halo(self) -> int:
        return self.convolutions + 2

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        form, x = self.options.form, ((images + 1) / 2).astype(self.options.dtype)
        for number in range(self.convolutions + 1):
            # With no skips, a deep chain learns far sooner if it starts by passing its input on.
            x = Conv(self.width, form, "identity" if number else "uniform", name=f"conv{number}")(x)
            x = PRelu(name=f"slope{number}")(x)
        cell = self.scale**2
        change = Conv(images.shape[-1] * cell, form, "zero", name="conv_last")(x)
        return unfold(jnp.repeat(images, cell, axis=-1) + 2 * change, self.scale)


class UNetCritic(nn.Module):
    """Gives a logit for each pixel."""

    options: LayerOptions  # Of its inner layers. The first and the last have no spectral norm.
    width: int = 64

    @nn.compact
    def __call__(self, images: jax.Array, inputs: None, train: bool = False) -> jax.Array:
        options, width = self.options.for_pass_of(self), self.width

        def inner(number: int, x: jax.Array, features: int, halves: bool = False) -> jax.Array:
            size, operation = (4, folding.convolve_strided) if halves else (3, folding.convolve)
            conv = layers.Conv(features, size, options, operation, False, name=f"conv{number}")
            return leaky_relu(conv(x))

        pixels = ((images + 1) / 2).astype(options.dtype)
        maps = [leaky_relu(Conv(width, options.form, name="conv0")(pixels))]
        for number in (1, 2, 3):
            maps.append(inner(number, maps[-1], width * 2**number, halves=True))
        x = maps.pop()
        for number in (4, 5, 6):
            x = inner(number, _doubled(_doubled(x, 1), 2), x.shape[-1] // 2) + maps.pop()
        return Conv(1, options.form, name="conv9")(inner(8, inner(7, x, width), width))[..., 0]


def fold(x: jax.Array, side: int) -> jax.Array:
    """PyTorch's pixel unshuffle."""
    n, h, w, channels = x.shape
    cells = x.reshape(n, h // side, side, w // side, side, channels)
    return jax.lax.collapse(cells.transpose(0, 1, 3, 5, 2, 4), 3)


def unfold(x: jax.Array, side: int) -> jax.Array:
    n, h, w, depth = x.shape
    cells = x.reshape(n, h, w, depth // side**2, side, side).transpose(0, 1, 4, 2, 5, 3)
    return cells.reshape(n, h * side, w * side, depth // side**2)


def _doubled(x: jax.Array, axis: int) -> jax.Array:
    """Bilinear, on half-pixel centres."""
    padded = jnp.pad(x, [(1, 1) if each == axis else (0, 0) for each in range(x.ndim)], "edge")
    sides = (jax.lax.slice_in_dim(padded, n, n + x.shape[axis], axis=axis) for n in (0, 2))
    both = jnp.stack([0.75 * x + 0.25 * each for each in sides], axis=axis + 1)
    return jax.lax.collapse(both, axis, axis + 2)
