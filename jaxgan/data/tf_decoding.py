"""The pipeline's decoding step. TensorFlow decodes plain images, free of Python's lock.

It ignores EXIF rotation and colour profiles and drops alpha, so it gets only the images in which
indexing found none of those, and only where it gives the picture that `Preprocess` gives.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from jaxgan.data.decoding import Format, Preprocess, Stored

_AS_PILLOW = "INTEGER_ACCURATE"


def decoder(
    preprocess: Preprocess,
    stored: Callable[[int, bytes], Stored],
    feature: str = "",
    decodes_jpeg: bool = True,
) -> Callable[..., tf.Tensor]:
    """`stored` takes the image out of a record or a file. `feature` holds it in a record."""
    size, channels = preprocess.size, preprocess.channels

    def in_python(position: np.int64, content: bytes) -> np.ndarray:
        return preprocess(stored(int(position), content))

    def decode(content: tf.Tensor, position: tf.Tensor, header: tf.Tensor) -> tf.Tensor:
        kind, height, width, stored_channels = tf.unstack(header, 4)

        def image() -> tf.Tensor:
            features = {feature: tf.io.FixedLenFeature((), tf.string)}
            return tf.io.parse_single_example(content, features)[feature]

        def with_pillow() -> tf.Tensor:
            return tf.numpy_function(in_python, [position, content], tf.uint8)

        def as_it_is() -> tf.Tensor:  # This op reads PNG too.
            return tf.io.decode_jpeg(image(), channels, dct_method=_AS_PILLOW)

        def as_tfgan() -> tf.Tensor:
            side = tf.minimum(height, width)
            box = [(height - side + 1) // 2, (width - side + 1) // 2, side, side]
            square = tf.io.decode_and_crop_jpeg(image(), box, channels, dct_method=_AS_PILLOW)
            small = tf.raw_ops.ResizeBilinear(
                images=square[None], size=(size, size), align_corners=True
            )
            return tf.cast(small[0] + 0.5, tf.uint8)

        if not feature:
            return tf.ensure_shape(with_pillow(), preprocess.shape)
        fits = stored_channels <= channels
        is_jpeg = fits & (kind == Format.JPEG) & decodes_jpeg
        has_size = (height == size) & (width == size)
        choice = tf.where(
            has_size & (is_jpeg | (fits & (kind == Format.PNG))),
            1,
            tf.where(is_jpeg & (preprocess.resize == "tfgan"), 2, 0),
        )
        pixels = tf.switch_case(choice, [with_pillow, as_it_is, as_tfgan])
        return tf.ensure_shape(pixels, preprocess.shape)

    return decode
