"""3x3 convolutions with 2x resampling folded in, in the form that suits each device.

Upsampling and then convolving, or convolving and then pooling, is one 4x4 convolution of stride
two, whose kernel sums four shifted copies of the 3x3 one. That takes 4 multiplications where the
literal form takes 9. All forms agree within rounding; the wrong one is slower than no folding.

    literal   resample and convolve separately
    dilated   one strided or input-dilated convolution
    phases    2x2 convolutions, one for each position in a 2x2 cell
    products  phases, with matrix products where XLA's CPU convolution is slow
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Padding = tuple[tuple[int, int], tuple[int, int]]

_FORM_BY_DEVICE_KIND = {"cpu": "products", "TPU v2": "phases", "TPU v3": "phases"}


def best_form(device_kind: str) -> str:
    return _FORM_BY_DEVICE_KIND.get(device_kind, "dilated")


def upsample(x: jax.Array) -> jax.Array:
    n, h, w, c = x.shape
    return jnp.broadcast_to(x[:, :, None, :, None], (n, h, 2, w, 2, c)).reshape(n, 2 * h, 2 * w, c)


def cells(x: jax.Array) -> jax.Array:
    """Each 2x2 cell of pixels, along axes 2 and 4."""
    n, h, w, c = x.shape
    return x.reshape(n, h // 2, 2, w // 2, 2, c)


def downsample(x: jax.Array) -> jax.Array:
    return cells(x).mean(axis=(2, 4))


def convolve(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    """Stride one, with zero padding that keeps the size."""
    margin = len(kernel) // 2
    return _convolver(form)(x, kernel, ((margin, margin), (margin, margin)))


def convolve_anywhere(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`convolve`, for a model that is not told its device. The form is chosen as it compiles."""
    return jax.lax.platform_dependent(
        x,
        kernel,
        cpu=functools.partial(convolve, form=best_form("cpu")),
        default=functools.partial(convolve, form="literal"),
    )


def upsample_and_convolve(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    if form == "literal":
        return convolve(upsample(x), kernel, form)
    if len(kernel) == 1:
        return upsample(convolve(x, kernel, form))
    folded = _fold(kernel)
    if form == "dilated":
        return _native(x, folded, ((2, 2), (2, 2)), lhs_dilation=(2, 2))

    def phase(row: int, column: int) -> jax.Array:
        padding = ((1 - row, row), (1 - column, column))
        return _convolver(form)(x, folded[row::2, column::2], padding)

    n, h, w, _ = x.shape
    rows = [jnp.stack([phase(row, 0), phase(row, 1)], axis=3) for row in (0, 1)]
    return jnp.stack(rows, axis=2).reshape(n, 2 * h, 2 * w, kernel.shape[-1])


def convolve_and_downsample(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    if form == "literal":
        return downsample(convolve(x, kernel, form))
    if len(kernel) == 1:
        return convolve(downsample(x), kernel, form)
    folded = _fold(kernel) / 4
    if form == "dilated":
        return _native(x, folded, ((1, 1), (1, 1)), strides=(2, 2))
    padded = cells(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))))
    n, h, _, w, _, c = padded.shape
    deep = padded.swapaxes(2, 3).reshape(n, h, w, 4 * c)
    deep_kernel = folded.reshape(2, 2, 2, 2, c, -1).swapaxes(1, 2).reshape(2, 2, 4 * c, -1)
    return _convolver(form)(deep, deep_kernel, ((0, 0), (0, 0)))


def _fold(kernel: jax.Array) -> jax.Array:
    first, *others = (
        jnp.pad(kernel, ((row, 1 - row), (column, 1 - column), (0, 0), (0, 0)))
        for row in (0, 1)
        for column in (0, 1)
    )
    return sum(others, first)


def _convolver(form: str) -> Callable[[jax.Array, jax.Array, Padding], jax.Array]:
    return _for_cpu if form == "products" else _native


def _native(
    x: jax.Array,
    kernel: jax.Array,
    padding: Padding,
    strides: tuple[int, int] = (1, 1),
    **options: Any,
) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        x, kernel.astype(x.dtype), strides, padding, dimension_numbers=layout, **options
    )


def _for_cpu(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    _, height, width, channels = x.shape
    if len(kernel) == 1:
        return x @ kernel[0, 0].astype(x.dtype)
    if channels >= max(256, 2 * height * width):
        return _by_patches(x, kernel.astype(x.dtype), padding)
    if height * width * channels > 2**15:
        return _with_shifted_gradient(x, kernel.astype(x.dtype), padding)
    return _native(x, kernel, padding)


def _by_patches(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    """For small, deep maps, whose patches take less room than the kernel."""
    size = len(kernel)
    padded = jnp.pad(x, ((0, 0), *padding, (0, 0)))
    h, w = padded.shape[1] - size + 1, padded.shape[2] - size + 1
    shifts = [padded[:, i : i + h, j : j + w] for i in range(size) for j in range(size)]
    return jnp.concatenate(shifts, axis=-1) @ kernel.reshape(-1, kernel.shape[-1])


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _with_shifted_gradient(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    """For large maps, on which only the kernel's gradient is slow."""
    return _native(x, kernel, padding)


def _forward(x: jax.Array, kernel: jax.Array, padding: Padding) -> tuple[jax.Array, Any]:
    return _with_shifted_gradient(x, kernel, padding), (x, kernel)


def _backward(padding: Padding, inputs: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    reach = len(kernel) - 1
    opposite = tuple((reach - before, reach - after) for before, after in padding)
    of_x = _with_shifted_gradient(gradient, kernel[::-1, ::-1].swapaxes(2, 3), opposite)

    # With the pixels of an image in one line, each tap of the kernel is a shift along that line.
    padded = jnp.pad(x, ((0, 0), *padding, (0, 0)))
    n, h, w, channels = padded.shape
    line, length = padded.reshape(n, h * w, channels), h * w - reach * (w + 1)
    gradient = jnp.pad(gradient, ((0, 0), (0, reach), (0, reach), (0, 0)))
    gradient = gradient.reshape(n, h * w, -1)[:, :length].reshape(n * length, -1).T

    def of_tap(shift: jax.Array) -> jax.Array:
        shifted = jax.lax.dynamic_slice_in_dim(line, shift, length, axis=1)
        return gradient @ shifted.reshape(n * length, channels)

    shifts = jnp.array([i * w + j for i in range(reach + 1) for j in range(reach + 1)])
    return of_x, jax.lax.map(of_tap, shifts).swapaxes(1, 2).reshape(kernel.shape)


_with_shifted_gradient.defvjp(_forward, _backward)
