"""The backbones, and the Hugging Face name of each one's ImageNet weights."""

DEFAULT_WEIGHTS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "densenet121": "timm/densenet121.tv_in1k",
    "densenet201": "timm/densenet201.tv_in1k",
}
