"""timm's golden outputs, and the seeded weights that gave them."""

import functools
import json
import pathlib

import numpy as np

from tests.golden.seeded_weights import seeded_tensors


@functools.cache
def golden(name):
    with np.load(pathlib.Path(__file__).parents[1] / "golden" / f"timm_{name}.npz") as arrays:
        return dict(arrays)


def timm_tensors(name):
    return seeded_tensors(json.loads(str(golden(name)["shapes"])))
