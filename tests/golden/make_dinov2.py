"""Writes dinov2.npz, the features that the ViT and its resizing are held to.

Run it by hand where PyTorch and transformers are installed: python -m tests.golden.make_dinov2
"""

import json
import pathlib
import tempfile

import numpy as np
import PIL.Image
import safetensors.numpy
import torch
import transformers
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from tests.golden.seeded_weights import seeded_images, seeded_tensors

# The seeded network stores positions for 70 px, so these sides shrink them and stretch them.
SEEDED_SIDES = (42, 112)
REAL_SIDES = (112, 224)


@torch.no_grad()
def features(model, side):
    def resize(plane):
        return PIL.Image.fromarray(plane).resize((side, side), PIL.Image.Resampling.BICUBIC)

    planes = np.float32(seeded_images()).transpose(0, 3, 1, 2)
    resized = np.array([[resize(plane) for plane in image] for image in planes]).clip(0, 255)
    pixels = (resized.transpose(0, 2, 3, 1) / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    return model.eval()(torch.tensor(pixels).permute(0, 3, 1, 2).float()).pooler_output.numpy()


def save_seeded(model, folder):
    """Gives the model seeded weights by way of a file, whose names are the published ones."""
    model.save_pretrained(folder)
    file = f"{folder}/model.safetensors"
    shapes = {key: x.shape for key, x in safetensors.numpy.load_file(file).items()}
    safetensors.numpy.save_file(seeded_tensors(shapes), file, {"format": "pt"})
    return shapes


def golden():
    sizes = {"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 2, "image_size": 70}
    with tempfile.TemporaryDirectory() as folder:
        shapes = save_seeded(transformers.Dinov2Model(transformers.Dinov2Config(**sizes)), folder)
        model = transformers.Dinov2Model.from_pretrained(folder)
        arrays = {f"seeded_{side}": features(model, side) for side in SEEDED_SIDES}
    for name in ("small", "base", "large"):
        model = transformers.Dinov2Model.from_pretrained(f"facebook/dinov2-{name}")
        arrays |= {f"{name}_{side}": features(model, side) for side in REAL_SIDES}
    versions = f"{transformers.__version__} {torch.__version__}"
    return arrays | {"shapes": json.dumps(shapes), "versions": versions}


if __name__ == "__main__":
    np.savez_compressed(pathlib.Path(__file__).with_name("dinov2.npz"), **golden())
