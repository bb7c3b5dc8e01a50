"""The keys under `config.data` for tasks that read images."""

import math
import re
from collections.abc import Sequence

from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.settings import checks, limits

RESIZE_METHODS = ("antialias", "nearest", "tfgan")
FITS = ("crop", "pad", "stretch")
MAX_CLASSES = 100_000
MAX_IMAGE_SIZE = 4096
SIZE_KEYS = ("data.image_size", "data.image_height", "data.image_width")


def defaults(*, source: str, image_size: int) -> ConfigDict:
    data = ConfigDict()
    data.source = source
    data.eval_source = ""
    data.data_dir = ""
    data.split = ""
    data.eval_split = ""
    data.holdout = 0.0
    data.image_size = image_size
    data.image_height = 0
    data.image_width = 0
    data.fit = "crop"
    data.channels = 0
    data.resize = "antialias"
    data.skip_bad_images = False
    data.in_memory = False
    data.use_labels = True
    data.num_classes = 0
    data.first_label = -1
    data.class_names_file = ""
    data.labels_file = ""
    data.check_layout = True
    data.image_feature = ""
    data.label_features = ""
    data.id_feature = ""
    data.image_shape = ""
    data.pixel_range = ""
    data.index_dir = ""
    return data


def check(config: ConfigDict) -> None:
    checks.within(config, 1, MAX_IMAGE_SIZE + 1, "data.image_size")
    checks.within(config, 0, MAX_IMAGE_SIZE + 1, "data.image_height", "data.image_width")
    checks.within(config, 0, 1, "data.holdout")
    checks.one_of(config, FITS, "data.fit")
    checks.one_of(config, (0, 1, 3, 4), "data.channels")
    checks.one_of(config, RESIZE_METHODS, "data.resize")
    checks.within(config, 0, MAX_CLASSES + 1, "data.num_classes")
    checks.one_of(config, (-1, 0, 1), "data.first_label")
    image_shape(config.data)
    pixel_range(config.data)
    pixels = math.prod(size(config.data)) * max(config.data.channels, 3)
    rows, keys = config.get("eval", {}).get("batch_size", 0), size_keys(config.data)
    limits.check_bytes(rows * pixels, "An evaluation batch", ["eval.batch_size", *keys])


def size(data: ConfigDict) -> tuple[int, int]:
    """The height and width that a model sees. `image_size` stands in for either that is not set."""
    return data.image_height or data.image_size, data.image_width or data.image_size


def size_keys(data: ConfigDict) -> list[str]:
    """The one or two keys from which `size` comes."""
    keys = (key if data[key] else "image_size" for key in ("image_height", "image_width"))
    return [f"data.{key}" for key in dict.fromkeys(keys)]


def fitting(data: ConfigDict) -> dict[str, int | str]:
    """The keys of `data`, with their values, that another command needs to see the same pixels."""
    keys = [key.removeprefix("data.") for key in size_keys(data)]
    if data.fit != "crop":
        keys.append("fit")
    if data.channels == 4:
        keys.append("channels")
    return {key: data[key] for key in keys}


def size_in_words(size: Sequence[int]) -> str:
    """Such as "64 px" for a square, and "64 x 48 px" with the height first."""
    return f"{size[0]} px" if size[0] == size[1] else f"{size[0]} x {size[1]} px"


def image_shape(data: ConfigDict) -> tuple[int, ...]:
    """The shape of bare pixels as they are stored, channels last or first; empty if not given."""
    sides = r"[1-9]\d*x[1-9]\d*"
    if data.image_shape and not re.fullmatch(f"{sides}x[1-4]|[1-4]x{sides}", data.image_shape):
        raise UserError(
            f"config.data.image_shape is {data.image_shape!r}, "
            "but must be HEIGHTxWIDTHxCHANNELS, such as 28x28x1, or have the channels first."
        )
    return tuple(int(side) for side in data.image_shape.split("x") if side)


def pixel_range(data: ConfigDict, key: str = "pixel_range") -> tuple[float, float] | None:
    """The values of black and white in pixels that are not bytes, if given."""
    if not data[key]:
        return None
    try:
        black, white = map(float, data[key].split(":"))
    except ValueError:
        black = white = math.nan
    if not -math.inf < black < white < math.inf:
        raise UserError(
            f"config.data.{key} is {data[key]!r}, but must be BLACK:WHITE, such as 0:1 or -1:1."
        )
    return black, white
