"""Pixels that come without an image file's header: their order, their shape and their range."""

import math
from collections.abc import Sequence

import numpy as np

Shape = tuple[int, ...]

_USUAL_RANGES = [(0, 1), (-0.5, 0.5), (-1, 1), *[(0, 2**bits - 1) for bits in range(8, 17, 2)]]


def is_channels_first(shape: Shape) -> bool:
    """Of an image, or of a stack of them."""
    return shape[-3] <= 4 < shape[-1]


def channels_last(pixels: np.ndarray) -> np.ndarray:
    return np.moveaxis(pixels, -3, -1) if is_channels_first(pixels.shape) else pixels


def range_advice(low: float, high: float) -> str:
    """The flag for pixels from `low` to `high`. It prefers a usual range that they fill."""
    filled = [
        (black, white)
        for black, white in _USUAL_RANGES
        if black <= low and high <= white and high - low > 0.75 * (white - black)
    ]
    black, white = filled[0] if filled else (low, high)
    return "--config.data.pixel_range=" + (f"{black:g}:{white:g}" if low < high else "BLACK:WHITE")


def shape_advice(rows: np.ndarray, stated: Shape = ()) -> str:
    """A sentence on how to give the shape of flat images, with one only if it makes pictures."""
    if shape := likeliest_shape(rows, stated):
        return (
            f"They look like pictures with --config.data.image_shape={'x'.join(map(str, shape))}, "
            "which `jaxgan inspect --out preview.png` lets you check."
        )
    return (
        "No square shape makes pictures of them. If each value is one pixel's grey or one of its "
        "colours, set --config.data.image_shape to HEIGHTxWIDTHxCHANNELS or CHANNELSxHEIGHTxWIDTH. "
        "Otherwise, save the images as PNG files."
    )


def likeliest_shape(rows: np.ndarray, stated: Shape = ()) -> Shape:
    """The stated shape or a square one, channels last or first; empty if none makes pictures."""
    size = rows.shape[1]
    # A square of four channels is not tried, since floats of four bytes would pass for one.
    squares = [(math.isqrt(size // depth),) * 2 + (depth,) for depth in (3, 1)]
    shapes: Sequence[Shape] = [stated] if stated else squares
    shapes = [each for each in shapes if math.prod(each) == size and min(each[:2]) > 4]
    shapes += [(each[2], *each[:2]) for each in shapes if each[2] > 1]
    roughness = {each: _roughness(channels_last(rows.reshape(-1, *each))) for each in shapes}
    return min(
        filter(lambda each: roughness[each] < math.inf, shapes),
        key=roughness.__getitem__,
        default=(),
    )


def _roughness(images: np.ndarray) -> float:
    """How much neighbours differ. It is infinite for pixels that cannot be in the right order.

    In a picture, near pixels are more alike than far ones, and about as much down as across.
    """
    values = images.astype(np.float32)
    down, across = (
        [np.abs(each[:, gap:] - each[:, :-gap]).mean() for gap in (1, 2, 4)]
        for each in (values, values.swapaxes(1, 2))
    )
    ordered = down[0] == min(down) and across[0] == min(across) and down[0] <= 2 * across[0]
    return float(down[0] + across[0]) if ordered else math.inf
