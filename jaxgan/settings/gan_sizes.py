"""The image sizes that the built-in GANs can make, and the settings that follow from the size."""

import itertools
import math

from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.models.gan.sizes import Pyramid
from jaxgan.settings import checks, images

_LARGEST_ATTENDING = 128
_LARGEST_ATTENDING_BY_DEFAULT = 64


def check_size(config: ConfigDict) -> None:
    """Refuses a size that no built-in GAN can make, and names the nearest that they can."""
    size = images.size(config.data)
    if Pyramid.of(*size).is_usable:
        return
    nearest, other = nearest_sizes(*size)[:2]
    if config.data.image_height or config.data.image_width:
        flags = f"--config.data.image_height={nearest[0]} --config.data.image_width={nearest[1]}"
    else:
        flags = f"--config.data.image_size={nearest[0]}"
    raise UserError(
        f"The generator cannot make images of {images.size_in_words(size)}, since it doubles a "
        f"first map of up to 15 x 15. The nearest size that it can make is "
        f"{images.size_in_words(nearest)}, and the next is {images.size_in_words(other)}. "
        f"Use {flags}."
    )


def nearest_sizes(height: int, width: int) -> list[tuple[int, int]]:
    """The sizes that can be made, nearest first. For a square, they are all squares."""
    firsts = itertools.product(range(1, 16), range(1, 16), range(1, 12))
    sizes = {
        (rows << doublings, columns << doublings)
        for rows, columns, doublings in firsts
        if (rows == columns or height != width)
        and max(rows, columns) << doublings <= images.MAX_IMAGE_SIZE
    }

    def distance(size: tuple[int, int]) -> tuple[float, ...]:
        taller, wider = math.log(size[0] / height), math.log(size[1] / width)
        return abs(taller) + abs(wider) + abs(taller - wider), *size

    return sorted((size for size in sizes if Pyramid.of(*size).is_usable), key=distance)


def check_attention_and_noise(config: ConfigDict) -> None:
    """For the residual and the plain networks."""
    size = images.size(config.data)
    checks.one_of(config, [0, *_attending_sides(size)], "model.attention_size")
    if config.model.hierarchical_noise:
        checks.at_least(config, 1, "model.shared_embedding")
        parts = Pyramid.of(*size).doublings + 1
        rule = f"a multiple of {parts} for hierarchical noise at {images.size_in_words(size)}"
        checks.require(config, lambda z_dim: z_dim % parts == 0, rule, "model.z_dim")


def attention_side(model: ConfigDict, size: tuple[int, int]) -> int:
    """The longer side of the map that attends, or 0 if none does."""
    sides = _attending_sides(size)
    if not (model.attention and sides):
        return 0
    most = min(max(size) // 4, _LARGEST_ATTENDING_BY_DEFAULT)
    return model.attention_size or max(side for side in sides if side <= max(most, sides[0]))


def _attending_sides(size: tuple[int, int]) -> list[int]:
    """Attention pools its map, so the first map, whose sides may be odd, cannot attend."""
    pyramid = Pyramid.of(*size)
    sides = (max(pyramid.height, pyramid.width) << level for level in range(1, pyramid.doublings))
    return [side for side in sides if side <= _LARGEST_ATTENDING]
