"""Small pictures and configs for the translation's tests."""

import numpy as np
from PIL import Image

TINY = {"steps": 2, "batch_size": 2, "data.image_size": 16, "augment.jitter": 4, "augment.crop": 0}
TINY |= {"model.networks": "light", "model.width": 4, "model.options": {"levels": 1, "blocks": 0}}
TINY |= {"folding": "literal", "eval.features": "swd", "log_every": 1, "data.holdout": 0.25}
TINY |= {"optimizer.schedule": "constant", "average.decay": 0.5}


def blobs(seed, height=16, width=16):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def write(folder, pictures, suffix="png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"p{number}.{suffix}")
    return folder


def write_pairs(folder, seeds=range(12)):
    """Side by side. Each target is its input's negative."""
    return write(folder, [np.concatenate([blobs(n), 255 - blobs(n)], axis=1) for n in seeds])
