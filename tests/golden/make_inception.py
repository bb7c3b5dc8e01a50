"""Makes inception.npz, state_dict_zip.pth and state_dict_stream.pth. No test runs this.

In an environment with torch and torch-fidelity, from the repository's root:

    python -m tests.golden.make_inception

The committed files came from torch 2.13.0 and torch-fidelity 0.4.0. With --keep FOLDER, the
seeded Inception weights (96 MB) are also left there, in both of PyTorch's containers.
"""

import argparse
import pathlib
import tempfile
from unittest import mock

import numpy as np
import torch
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
from torch_fidelity.interpolate_compat_tensorflow import interpolate_bilinear_2d_like_tensorflow1x
from torch_fidelity.metric_prc import calculate_precision_recall_full

from tests.metrics import seeded

HERE = pathlib.Path(__file__).parent


def save_both(state, folder, stem):
    torch.save(state, folder / f"{stem}_zip.pth")
    torch.save(state, folder / f"{stem}_stream.pth", _use_new_zipfile_serialization=False)


def small_state_dict():
    """A layer's real state dict, and tensors that share storage in awkward ways."""
    state = torch.nn.BatchNorm1d(2).state_dict()
    whole = torch.arange(24.0).reshape(2, 3, 4)
    state.update(
        whole=whole,
        permuted=whole.permute(2, 0, 1),
        sliced=whole[1, 1:, ::2],
        half=whole.half(),
        bfloat=whole.bfloat16(),
        parameter=torch.nn.Parameter(whole.double()),
        empty=torch.zeros(0, 3),
    )
    return state


def inception(folder):
    outputs = ["2048", "logits_unbiased"]
    with (
        mock.patch("torch.load"),
        mock.patch.object(FeatureExtractorInceptionV3, "load_state_dict"),
    ):
        state = FeatureExtractorInceptionV3("", outputs, "no file").state_dict()
    shapes = {key: tuple(x.shape) for key, x in state.items() if x.is_floating_point()}
    state.update({key: torch.from_numpy(x) for key, x in seeded.inception_tensors(shapes).items()})
    save_both(state, folder, "inception")
    network = FeatureExtractorInceptionV3("", outputs, str(folder / "inception_zip.pth"))
    features, logits = network(torch.from_numpy(seeded.images(2, 32)).permute(0, 3, 1, 2))
    return {
        "names": np.array(list(shapes), "S"),
        "shapes": np.array([shape + (0,) * (4 - len(shape)) for shape in shapes.values()]),
        "features": features.numpy(),
        "logits": logits.numpy(),
    }


def resized(size):
    image = torch.from_numpy(seeded.images(1, size)).permute(0, 3, 1, 2).float()
    result = interpolate_bilinear_2d_like_tensorflow1x(image, size=(299, 299), align_corners=False)
    return result.permute(0, 2, 3, 1).numpy()[0, :, [0, 150, 298]]


def precision_and_recall():
    with np.load(HERE / "metrics.npz") as golden:
        fake, real = (torch.from_numpy(golden[f"in/{name}"][:, :8]) for name in ("fake", "real"))
    return np.array(calculate_precision_recall_full(fake, real))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--keep", type=pathlib.Path)
    keep = parser.parse_args().keep
    save_both(small_state_dict(), HERE, "state_dict")
    with tempfile.TemporaryDirectory() as scratch:
        np.savez_compressed(
            HERE / "inception.npz",
            **inception(keep or pathlib.Path(scratch)),
            resized_128=resized(128),
            resized_512=resized(512),
            precision_and_recall=precision_and_recall(),
        )
