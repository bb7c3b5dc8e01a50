"""Records of ImageNet's weight, for benchmarks of the input."""

import io
import pathlib
import statistics

import numpy as np
from PIL import Image

from jaxgan.data import sources
from jaxgan.data.images.resizing import Preprocess

PHOTO_SIZE = (500, 375)
PHOTO_BYTES = 110_000
RECORDS_PER_FILE = 1250  # As in ImageNet's 1,024 files.
DISTINCT_PHOTOS = 200
TILE = 125


def make_jpegs(photos: str) -> list[bytes]:
    """Mosaics of photos or of colour clouds, at the quality that gives ImageNet's file size."""
    random = np.random.default_rng(0)
    if photos:
        source = sources.open_source(photos)
        chosen = random.permutation(len(source))[:DISTINCT_PHOTOS]
        tiles = np.stack(list(source.map(Preprocess(TILE, 3), chosen)))
    else:
        tiles = np.stack([clouds(random) for _ in range(DISTINCT_PHOTOS)])
    grid = (DISTINCT_PHOTOS, PHOTO_SIZE[1] // TILE, PHOTO_SIZE[0] // TILE)
    mosaics = tiles[random.integers(len(tiles), size=grid)].swapaxes(2, 3)
    scenes = mosaics.reshape(DISTINCT_PHOTOS, *PHOTO_SIZE[::-1], 3)

    def encode(scene: np.ndarray, quality: int) -> bytes:
        buffer = io.BytesIO()
        Image.fromarray(scene).save(buffer, "JPEG", quality=quality, subsampling="4:4:4")
        return buffer.getvalue()

    def excess(quality: int) -> float:
        return abs(statistics.mean(len(encode(each, quality)) for each in scenes[:8]) - PHOTO_BYTES)

    quality = min(range(70, 101), key=excess)
    return [encode(scene, quality) for scene in scenes]


def clouds(random: np.random.Generator) -> np.ndarray:
    """Noise whose amplitude falls with its frequency, as a photo's does."""
    frequency = np.hypot(np.fft.fftfreq(TILE)[:, None], np.fft.rfftfreq(TILE)).clip(1 / TILE)
    spectra = np.fft.rfft2(random.standard_normal((4, TILE, TILE))) / frequency**1.2
    light, *tints = np.fft.irfft2(spectra, (TILE, TILE))
    pixels = light[..., None] + 0.3 * np.stack(tints, axis=-1)
    return (128 + 50 * pixels / pixels.std()).clip(0, 255).astype(np.uint8)


def write_file(path: pathlib.Path, jpegs: list[bytes]) -> None:
    import tensorflow as tf

    labels = np.random.default_rng(0).permutation(RECORDS_PER_FILE) % 100
    with tf.io.TFRecordWriter(str(path)) as writer:
        for number, label in enumerate(labels):
            example = tf.train.Example()
            features = example.features.feature
            features["image"].bytes_list.value.append(jpegs[number % len(jpegs)])
            features["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())
