"""The sizes at which `benchmarks.accelerator` times each model on one device."""

from typing import Any

_REAL: dict[str, dict[str, Any]] = {
    "sagan": {"batch_size": 64, "data.image_size": 128, "model.width": 64},
    "stylegan2": {"batch_size": 16, "data.image_size": 256, "data.num_classes": 1},
    "r3gan": {"batch_size": 32, "data.image_size": 64, "data.num_classes": 1},
    "lstm": {"batch_size": 1024, "model.units": 1024},
}
_SHALLOW = {"batch_size": 4, "data.image_size": 8, "model.width": 2, "model.z_dim": 8}
_SMALL: dict[str, dict[str, Any]] = {
    "sagan": {"batch_size": 4, "data.image_size": 32, "model.width": 8},
    "stylegan2": _SHALLOW,
    "r3gan": _SHALLOW | {"model.options": {"blocks": 1}},
    "lstm": {"batch_size": 4, "model.units": 16},
}
MODELS = tuple(_REAL)


def settings_of(model: str, small: bool) -> dict[str, Any]:
    return _REAL[model] | (_SMALL[model] if small else {})
