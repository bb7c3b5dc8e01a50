"""3x3 convolutions with 2x resampling folded in, in the form that suits each device.

Nearest upsampling and mean pooling are each a stride of two and a 2x2 blur. The stride goes into
the convolution. The blur goes into the kernel, which grows to 4x4 and takes 16 multiplications a
cell where the literal form takes 36. A deep map is smaller than its kernel, so it is blurred
itself, which takes 9. All forms agree within rounding; the wrong one is slower than no folding.

    literal     resample and convolve separately
    dilated     one strided or input-dilated convolution
    transposed  for a GPU: one strided convolution, or cuDNN's transpose of one
    phases      a convolution of stride one for each position in a 2x2 cell
    products    for a CPU: Winograd's matrix products for deep maps, and a 4x4 kernel for the others
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from jaxgan.models.conv import convolutions, narrow, strided, transposed, winograd


class _Form(NamedTuple):
    convolution: convolutions.Convolution
    deep: int = 0  # A layer with this many channels, in and out, counts as deep.


_FORMS = {
    "literal": _Form(convolutions.native),
    "dilated": _Form(convolutions.native, deep=512),
    "transposed": _Form(convolutions.native, deep=256),
    "phases": _Form(convolutions.for_old_tpus, deep=256),
    "products": _Form(convolutions.native, deep=64),
}
_FORM_BY_DEVICE_KIND = {"cpu": "products", "TPU v2": "phases", "TPU v3": "phases"}
_WINOGRAD_DEPTH = 32  # Without resampling, it pays in shallower layers.
_PHASES = ((0, 0), (0, 1), (1, 0), (1, 1))


def best_form(device_kind: str) -> str:
    usual = "dilated" if device_kind.startswith("TPU") else "transposed"
    return _FORM_BY_DEVICE_KIND.get(device_kind, usual)


def convolve(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    """Stride one, with zero padding that keeps the size."""
    if form == "products" and len(kernel) == 1:
        return x @ kernel[0, 0].astype(x.dtype)
    if form == "products" and len(kernel) == 3:
        is_deep = min(kernel.shape[2:]) >= _WINOGRAD_DEPTH
        return (winograd if is_deep else narrow).convolve(x, kernel)
    return _FORMS[form].convolution(x, kernel, _all_round(len(kernel) // 2))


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
        return convolve(_upsample(x), kernel, form)
    if len(kernel) == 1 and form != "dilated":
        return _upsample(convolve(x, kernel, form))
    if not _is_deep(kernel, form):
        return _spread(x, _fold(kernel), form)
    if form == "products":
        return winograd.upsample_and_convolve(x, kernel)
    return _window_sums(_spread(x, kernel, form))


def convolve_and_downsample(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    if form == "literal":
        return _window_sums(convolve(x, kernel, form), stride=2) / 4
    if len(kernel) == 1 and form != "dilated":
        return convolve(_window_sums(x, stride=2), kernel / 4, form)
    if not _is_deep(kernel, form):
        return _stride(x, _fold(kernel / 4), form, margin=len(kernel) // 2)
    if form == "products":
        return winograd.convolve_and_downsample(x, kernel)
    return _stride(_window_sums(x, margin=1), kernel / 4, form, margin=0)


def add_upsampled(large: jax.Array, small: jax.Array) -> jax.Array:
    """By cells of 2x2 pixels, so that the upsampled map is never written."""
    n, h, w, channels = small.shape
    cells = large.reshape(n, h, 2, w, 2, channels) + small[:, :, None, :, None]
    return cells.reshape(large.shape)


def convolve_strided(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    """Halves the sides, with a kernel that is 4x4 to begin with."""
    if form == "products":
        return strided.halve(x, kernel)
    if form == "transposed":
        return transposed.stride(x, kernel, 1)
    return convolutions.native(x, kernel, _all_round(1), strides=(2, 2))


def convolve_transposed(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    """Doubles the sides: each pixel paints a 4x4 patch, and the patches are summed."""
    if form == "products":
        return strided.double(x, kernel.swapaxes(2, 3))
    if form == "transposed":
        return transposed.spread(x, kernel.swapaxes(2, 3), 1)
    n, h, w, _ = x.shape
    doubled = jax.ShapeDtypeStruct((n, 2 * h, 2 * w, kernel.shape[-1]), x.dtype)
    halve = functools.partial(convolve_strided, kernel=kernel.swapaxes(2, 3), form=form)
    return jax.linear_transpose(halve, doubled)(x)[0]


def stride_unpadded(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    """A 3x3 kernel at every second pixel, which takes a side of 2s + 1 to s."""
    if form == "products":
        return convolutions.over_odd_cells(x, kernel)
    if form == "transposed":
        return transposed.stride(x, kernel, 0)
    if form == "phases":
        first, *others = (
            convolutions.native(x[:, i::2, j::2], kernel[i::2, j::2], _all_round(0))
            for i, j in _PHASES
        )
        return sum(others, first)
    return convolutions.native(x, kernel, _all_round(0), strides=(2, 2))


def spread_unpadded(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    """Each pixel paints a 3x3 patch, two pixels from the next. A side of s becomes 2s + 1."""
    if form == "transposed":
        return transposed.spread(x, kernel.swapaxes(2, 3), 0)
    n, h, w, _ = x.shape
    spread = jax.ShapeDtypeStruct((n, 2 * h + 1, 2 * w + 1, kernel.shape[-1]), x.dtype)
    stride = functools.partial(stride_unpadded, kernel=kernel.swapaxes(2, 3), form=form)
    return jax.linear_transpose(stride, spread)(x)[0]


def convolve_in_groups(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    """`convolve` within each group of consecutive channels. The kernel is as deep as one group."""
    groups = x.shape[-1] // kernel.shape[2]
    if groups == 1:
        return convolve(x, kernel, form)
    if form == "products":
        return convolutions.by_groups(x, kernel)

    def grouped(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return convolutions.native(x, kernel, _all_round(1), feature_group_count=groups)

    mesh = jax.sharding.get_abstract_mesh()
    if mesh.size <= 1 or len(x) % mesh.size:
        return grouped(x, kernel)
    # XLA would gather the whole batch onto every device for a convolution in groups.
    rows = PartitionSpec(mesh.axis_names)
    return jax.shard_map(grouped, in_specs=(rows, PartitionSpec()), out_specs=rows)(x, kernel)


def _is_deep(kernel: jax.Array, form: str) -> bool:
    return len(kernel) == 3 and min(kernel.shape[2:]) >= _FORMS[form].deep


def _spread(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    """Convolves `x` with zeros between its pixels. A kernel of odd size gives one row more."""
    if form == "dilated":
        padding = _all_round((len(kernel) + 1) // 2)
        return convolutions.native(x, kernel, padding, lhs_dilation=(2, 2))
    if form in ("products", "transposed"):
        spread = spread_unpadded if len(kernel) == 3 else convolve_transposed
        return spread(x, kernel[::-1, ::-1], form)
    odd, convolution = len(kernel) % 2, _FORMS[form].convolution
    phases = [
        convolution(x, kernel[i::2, j::2], ((1 - i, max(i, odd)), (1 - j, max(j, odd))))
        for i, j in _PHASES
    ]
    n, h, w, channels = phases[0].shape
    rows = jnp.stack(phases[:2], axis=3), jnp.stack(phases[2:], axis=3)
    woven = jnp.stack(rows, axis=2).reshape(n, 2 * h, 2 * w, channels)
    return woven[:, : 2 * h - odd, : 2 * w - odd]


def _stride(x: jax.Array, kernel: jax.Array, form: str, margin: int) -> jax.Array:
    """Convolves at every second pixel. The margin is zero or one."""
    if form == "dilated":
        return convolutions.native(x, kernel, _all_round(margin), strides=(2, 2))
    if form in ("products", "transposed"):
        return (convolve_strided if margin else stride_unpadded)(x, kernel, form)
    first, *others = (
        _FORMS[form].convolution(
            x[:, (i + margin) % 2 :: 2, (j + margin) % 2 :: 2],
            kernel[i::2, j::2],
            ((margin * (1 - i), margin * i), (margin * (1 - j), margin * j)),
        )
        for i, j in _PHASES
    )
    return sum(others, first)


def _fold(kernel: jax.Array) -> jax.Array:
    first, *others = (jnp.pad(kernel, ((i, 1 - i), (j, 1 - j), (0, 0), (0, 0))) for i, j in _PHASES)
    return sum(others, first)


def _window_sums(x: jax.Array, stride: int = 1, margin: int = 0) -> jax.Array:
    strides, padding = (1, stride, stride, 1), ((0, 0), *_all_round(margin), (0, 0))
    return jax.lax.reduce_window(x, 0.0, jax.lax.add, (1, 2, 2, 1), strides, padding)


def _upsample(x: jax.Array) -> jax.Array:
    n, h, w, c = x.shape
    return jnp.broadcast_to(x[:, :, None, :, None], (n, h, 2, w, 2, c)).reshape(n, 2 * h, 2 * w, c)


def _all_round(margin: int) -> convolutions.Padding:
    return (margin, margin), (margin, margin)
