"""The pipeline's decoding step, which gives each image to the quickest decoder that gets it right.

The quick decoders ignore EXIF rotation, colour profiles and alpha, so they get only the images in
which indexing found none of those. All others go through `Preprocess`.
"""

import enum
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from jaxgan.data.images import plain_png, quick_jpeg
from jaxgan.data.images.decoding import Format, Preprocess, StoredImage
from jaxgan.data.pipeline import Decode, Window, plain, undecoded


class Decoder(enum.IntEnum):
    PILLOW = 0
    SIMPLEJPEG = 1  # A JPEG that has to be resized. TensorFlow's libjpeg takes a third longer.
    TENSORFLOW = 2  # A JPEG or PNG that has the right size.
    INFLATE = 3  # A PNG of the right size as `jaxgan pack` writes it.


def choose(headers: np.ndarray, preprocess: Preprocess, input_version: int) -> np.ndarray:
    """The decoder for each row of `decoding.header`."""
    kind, height, width, channels = headers.T
    has_size = (height == preprocess.size) & (width == preprocess.size)
    # The first release resized as TF-GAN does in NumPy, which rounds a few pixels the other way.
    resizes_alike = input_version != 1 or preprocess.resize == "antialias"
    rules = {
        Decoder.INFLATE: has_size & (kind == Format.PLAIN_PNG) & (channels == preprocess.channels),
        Decoder.TENSORFLOW: has_size & (channels <= preprocess.channels),
        Decoder.SIMPLEJPEG: (kind == Format.JPEG) & (preprocess.channels == 3) & resizes_alike,
    }
    return np.select(list(rules.values()), list(rules), Decoder.PILLOW).astype(np.int32)


def with_pillow(preprocess: Preprocess, stored: Callable[[int, bytes], StoredImage]) -> Decode:
    """`stored` takes the image out of the record or file at a position."""

    def decode(content: bytes, position: np.int64) -> np.ndarray:
        return preprocess(stored(int(position), content))

    return lambda contents, examples: _in_python(
        decode, preprocess, undecoded(contents, examples), examples["position"]
    )


def for_records(
    preprocess: Preprocess, stored: Callable[[int, bytes], StoredImage], feature: str
) -> Decode:
    """Decodes the image in `feature` with the decoder that each example names."""
    size, _, channels = preprocess.shape

    def simplejpeg(images: tf.Tensor) -> tf.Tensor:
        def decode(jpeg: bytes) -> np.ndarray:
            pixels = quick_jpeg.central_square(jpeg, size, preprocess.resize)
            return preprocess(jpeg) if pixels is None else pixels

        return _in_python(decode, preprocess, images)

    def tensorflow(images: tf.Tensor) -> tf.Tensor:
        def decode(image: tf.Tensor) -> tf.Tensor:  # This op reads PNG too.
            return tf.io.decode_jpeg(image, channels, dct_method="INTEGER_ACCURATE")

        spec = tf.TensorSpec(preprocess.shape, tf.uint8)
        return tf.map_fn(plain(decode), images, fn_output_signature=spec, parallel_iterations=1)

    def inflate(images: tf.Tensor) -> tf.Tensor:
        lengths = tf.strings.length(images) - plain_png.FRAME_BYTES
        bodies = tf.strings.substr(images, tf.fill(tf.shape(images), plain_png.BODY_START), lengths)
        rows = tf.io.decode_raw(tf.io.decode_compressed(bodies, "ZLIB"), tf.uint8)
        return tf.reshape(rows, (-1, 1 + size * channels))[:, 1:]

    def encoded(contents: tf.Tensor, examples: Window) -> tf.Tensor:
        features = {feature: tf.io.FixedLenFeature((), tf.string)}
        return tf.io.parse_example(undecoded(contents, examples), features)[feature]

    decoders: list[Decode] = [
        with_pillow(preprocess, stored),
        lambda *arguments: simplejpeg(encoded(*arguments)),
        lambda *arguments: tensorflow(encoded(*arguments)),
        lambda *arguments: inflate(encoded(*arguments)),
    ]

    def decode(contents: tf.Tensor, examples: Window) -> tf.Tensor:
        chosen = examples["decoder"]
        groups = tf.dynamic_partition(tf.range(tf.size(chosen)), chosen, len(Decoder))
        pixels = [
            decoder(contents, {key: tf.gather(values, rows) for key, values in examples.items()})
            for decoder, rows in zip(decoders, groups, strict=True)
        ]
        return tf.dynamic_stitch(groups, [tf.reshape(x, (-1, *preprocess.shape)) for x in pixels])

    return decode


def _in_python(
    decode: Callable[..., np.ndarray], preprocess: Preprocess, *columns: tf.Tensor
) -> tf.Tensor:
    """Several images share one call of Python, and no images make none."""

    def decode_all(*arrays: np.ndarray) -> np.ndarray:
        return np.stack([decode(*row) for row in zip(*arrays, strict=True)])

    pixels = tf.cond(
        tf.size(columns[0]) > 0,
        lambda: tf.numpy_function(decode_all, columns, tf.uint8),
        lambda: tf.zeros((0, *preprocess.shape), tf.uint8),
    )
    return tf.ensure_shape(pixels, (None, *preprocess.shape))
