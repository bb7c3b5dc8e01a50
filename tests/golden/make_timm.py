"""Writes timm_*.npz, the outputs that the backbones are held to.

Run it by hand where PyTorch and timm are installed: python -m tests.golden.make_timm
"""

import json
import pathlib

import numpy as np
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from tests.golden.seeded_weights import seeded_images, seeded_tensors

BACKBONES = ("resnet18", "resnet50", "densenet121", "densenet201")
BACKBONES += ("efficientnet_b0", "tf_efficientnet_b5", "convnext_tiny", "vgg16")
REAL_WEIGHTS = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}


@torch.no_grad()
def features_and_logits(model):
    pixels = (seeded_images() / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    maps = model.double().forward_features(torch.tensor(pixels).permute(0, 3, 1, 2))
    features, logits = model.forward_head(maps, pre_logits=True), model.forward_head(maps)
    return features.float().numpy(), logits.float().numpy()


def golden(name):
    model = timm.create_model(name)
    if name.startswith("vgg"):  # jaxgan pools the last map, and has no hidden dense layers.
        model.pre_logits, model.head.fc = torch.nn.Identity(), torch.nn.Linear(512, 1000)
    shapes = {key: tuple(x.shape) for key, x in model.state_dict().items() if x.is_floating_point()}
    tensors = {key: torch.tensor(x) for key, x in seeded_tensors(shapes).items()}
    model.load_state_dict(model.state_dict() | tensors)
    arrays = {"shapes": json.dumps(shapes), "versions": f"{timm.__version__} {torch.__version__}"}
    arrays["features"], arrays["logits"] = features_and_logits(model.eval())
    arrays["training_features"], _ = features_and_logits(model.train())
    if name in REAL_WEIGHTS:
        real = timm.create_model(REAL_WEIGHTS[name], pretrained=True)
        _, arrays["real_logits"] = features_and_logits(real.eval())
    return arrays


if __name__ == "__main__":
    for name in BACKBONES:
        path = pathlib.Path(__file__).with_name(f"timm_{name.removeprefix('tf_')}.npz")
        if not path.exists():
            np.savez_compressed(path, **golden(name))
