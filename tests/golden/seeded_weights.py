"""Weights and images from a NumPy seed, for both timm and the ports to be run on."""

import zlib

import numpy as np


def _uniform(name, shape):
    # RandomState's stream, unlike Generator's, is promised never to change.
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)


def seeded_tensors(shapes):
    """A state dict of the given {name: shape}, scaled so that activations stay near 1."""
    tensors = {}
    for name, shape in shapes.items():
        noise = _uniform(name, shape)
        if len(shape) > 1:
            values = noise * np.sqrt(4 / np.prod(shape[1:]))
        elif name.endswith((".weight", ".running_var")):
            values = 1 + 0.5 * noise
        else:
            values = 0.2 * noise
        tensors[name] = values.astype(np.float32)
    return tensors


def seeded_images():
    """Two uint8 images of blotches and noise, whose sides turn both odd and even when halved."""
    blotches = _uniform("blotches", (2, 8, 10, 3)).repeat(8, axis=1).repeat(8, axis=2)[:, :, :75]
    return (128 + 100 * blotches + 25 * _uniform("noise", blotches.shape)).astype(np.uint8)
