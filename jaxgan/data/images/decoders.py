"""The pipeline's decoding step, which gives each image to the quickest decoder that gets it right.

The quick decoders ignore EXIF rotation, colour profiles and alpha, so they get only the images in
which indexing found none of those. All others go through `Preprocess`.
"""

import enum
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from jaxgan.data.images import quick_jpeg
from jaxgan.data.images.decoding import StoredImage
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.pipeline import Decode, Window, no_autograph, undecoded

_AS_PILLOW = "INTEGER_ACCURATE"


class Decoder(enum.IntEnum):
    PILLOW = 0
    SIMPLEJPEG = 1  # A JPEG to antialias, which it does by decoding at a fraction of the size.
    CROP_AND_RESIZE = 2  # A JPEG to resize as TF-GAN does. Only the part that it keeps is decoded.
    TENSORFLOW = 3  # A JPEG or PNG that has the right size.


def choose(pictures: np.ndarray, preprocess: Preprocess) -> np.ndarray:
    """The decoder for each `survey.PICTURE`."""
    if preprocess.half:
        return np.full(len(pictures), Decoder.PILLOW, np.int32)
    height, width, channels = preprocess.shape
    has_size = (pictures["height"] == height) & (pictures["width"] == width)
    fits = pictures["plain"] & (pictures["grey"] | (channels == 3)) & (channels < 4)
    jpeg = pictures["plain"] & (pictures["format"] == b"JPEG")
    as_tfgan = (preprocess.resize, preprocess.fit) == ("tfgan", "crop")
    rules = {
        Decoder.TENSORFLOW: has_size & fits,
        Decoder.SIMPLEJPEG: jpeg & preprocess.suits_quick_jpeg,
        Decoder.CROP_AND_RESIZE: jpeg & fits & as_tfgan,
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
    size, channels = preprocess.shape[:2], preprocess.channels

    def simplejpeg(images: tf.Tensor) -> tf.Tensor:
        def decode(jpeg: bytes) -> np.ndarray:
            pixels = quick_jpeg.central_crop(jpeg, size)
            return preprocess(jpeg) if pixels is None else pixels

        return _in_python(decode, preprocess, images)

    def crop_and_resize(jpeg: tf.Tensor) -> tf.Tensor:
        height, width, _ = tf.unstack(tf.image.extract_jpeg_shape(jpeg), 3)
        # This is `central_box`, in TensorFlow's operations.
        in_proportion = tf.round([width * size[0] / size[1], height * size[1] / size[0]])
        kept = tf.clip_by_value(tf.cast(in_proportion, tf.int32), 1, [height, width])
        rows, columns = tf.unstack(kept, 2)
        top, left = (height - rows + 1) // 2, (width - columns + 1) // 2
        # Colour is interpolated between columns, so the edges need a margin to come out right.
        start, end = tf.maximum(left - 4, 0), tf.minimum(left + columns + 4, width)
        box = [top, start, rows, end - start]
        band = tf.io.decode_and_crop_jpeg(jpeg, box, channels, dct_method=_AS_PILLOW)
        part = tf.slice(tf.expand_dims(band, 0), [0, 0, left - start, 0], [1, rows, columns, -1])
        small = tf.raw_ops.ResizeBilinear(images=part, size=size, align_corners=True)
        return tf.cast(small + 0.5, tf.uint8)

    def tensorflow(image: tf.Tensor) -> tf.Tensor:  # This op reads PNG too.
        return tf.io.decode_jpeg(image, channels, dct_method=_AS_PILLOW)

    def each(decode: Callable[[tf.Tensor], tf.Tensor], images: tf.Tensor) -> tf.Tensor:
        shaped = no_autograph(lambda image: tf.reshape(decode(image), preprocess.shape))
        spec = tf.TensorSpec(preprocess.shape, tf.uint8)
        return tf.map_fn(shaped, images, fn_output_signature=spec, parallel_iterations=1)

    def encoded(contents: tf.Tensor, examples: Window) -> tf.Tensor:
        features = {feature: tf.io.FixedLenFeature((), tf.string)}
        return tf.io.parse_example(undecoded(contents, examples), features)[feature]

    decoders: list[Decode] = [
        with_pillow(preprocess, stored),
        lambda *arguments: simplejpeg(encoded(*arguments)),
        lambda *arguments: each(crop_and_resize, encoded(*arguments)),
        lambda *arguments: each(tensorflow, encoded(*arguments)),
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
