"""Train GANs, a character LSTM and image classifiers with JAX."""

import pkgutil
from typing import TYPE_CHECKING, Any

from jaxgan.environment import initialize
from jaxgan.errors import Diverged, Stopped, Unavailable, UserError
from jaxgan.registry import register_backbone, register_gan, register_loss, register_task
from jaxgan.version import __version__

if TYPE_CHECKING:
    from jaxgan.devices import Devices
    from jaxgan.settings.images import defaults as image_defaults
    from jaxgan.settings.loading import default_config, load_config
    from jaxgan.shipping.loading import load
    from jaxgan.tasks.base import (
        Evaluator,
        Model,
        Report,
        Samples,
        Signature,
        Task,
        TrainingData,
        Update,
    )
    from jaxgan.tasks.image_task import ImageModel, ImageTask
    from jaxgan.tasks.modules import Spec
    from jaxgan.tasks.player import Player
    from jaxgan.tasks.schedules import rate_schedule
    from jaxgan.training.run import train
    from jaxgan.user_code import import_code

_LAZY = {
    "Devices": "devices:Devices",
    "Evaluator": "tasks.base:Evaluator",
    "ImageModel": "tasks.image_task:ImageModel",
    "ImageTask": "tasks.image_task:ImageTask",
    "Model": "tasks.base:Model",
    "Player": "tasks.player:Player",
    "Report": "tasks.base:Report",
    "Samples": "tasks.base:Samples",
    "Signature": "tasks.base:Signature",
    "Spec": "tasks.modules:Spec",
    "Task": "tasks.base:Task",
    "TrainingData": "tasks.base:TrainingData",
    "Update": "tasks.base:Update",
    "default_config": "settings.loading:default_config",
    "image_defaults": "settings.images:defaults",
    "import_code": "user_code:import_code",
    "load": "shipping.loading:load",
    "load_config": "settings.loading:load_config",
    "rate_schedule": "tasks.schedules:rate_schedule",
    "train": "training.run:train",
}
__all__ = [
    "Devices",
    "Diverged",
    "Evaluator",
    "ImageModel",
    "ImageTask",
    "Model",
    "Player",
    "Report",
    "Samples",
    "Signature",
    "Spec",
    "Stopped",
    "Task",
    "TrainingData",
    "Unavailable",
    "Update",
    "UserError",
    "__version__",
    "default_config",
    "image_defaults",
    "import_code",
    "initialize",
    "load",
    "load_config",
    "rate_schedule",
    "register_backbone",
    "register_gan",
    "register_loss",
    "register_task",
    "train",
]


def __getattr__(name: str) -> Any:
    """Imports JAX only on first use, so that `jaxgan --help` is quick."""
    if name not in _LAZY:
        raise AttributeError(f"module 'jaxgan' has no attribute {name!r}")
    return pkgutil.resolve_name(f"jaxgan.{_LAZY[name]}")


def __dir__() -> list[str]:
    return __all__
