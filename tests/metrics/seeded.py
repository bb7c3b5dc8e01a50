"""Weights and images that follow from a seed, for these tests and for make_inception.py."""

import numpy as np

from tests.golden.seeded_weights import seeded_tensors


def inception_tensors(shapes):
    """With no shortcuts, Inception needs larger kernels for an image to matter at its far end."""
    return {key: x * 1.25 if x.ndim > 1 else x for key, x in seeded_tensors(shapes).items()}


def images(count, size, channels=3, seed=0):
    """Coarse blocks with some grain, so that there is detail at every scale."""
    rng = np.random.RandomState(seed)  # NumPy promises never to change this stream.
    side = -(-size // 4)
    blocks = rng.randint(0, 216, (count, 4, 4, channels)).repeat(side, 1).repeat(side, 2)
    grain = rng.randint(0, 41, (count, size, size, channels))
    return (blocks[:, :size, :size] + grain).astype(np.uint8)
