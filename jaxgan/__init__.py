"""Train GANs, a character LSTM and image classifiers with JAX."""

import pkgutil
from typing import TYPE_CHECKING, Any

from jaxgan.environment import initialize, root_logger_kept
from jaxgan.errors import Diverged, Stopped, Unavailable, UserError
from jaxgan.registry import register_backbone, register_gan, register_loss, register_task
from jaxgan.version import __version__

if TYPE_CHECKING:
    from jaxgan.api.models import evaluate, export
    from jaxgan.api.planning import plan
    from jaxgan.api.result import Result
    from jaxgan.api.sources import inspect, pack
    from jaxgan.api.training import train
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
    from jaxgan.tasks.classifier.model import ClassifierModel
    from jaxgan.tasks.gan.model import GanModel
    from jaxgan.tasks.image_task import ImageModel, ImageTask
    from jaxgan.tasks.language.model import LanguageModel
    from jaxgan.tasks.modules import Spec
    from jaxgan.tasks.player import Player
    from jaxgan.tasks.schedules import rate_schedule
    from jaxgan.user_code import import_code

_LAZY = {
    "ClassifierModel": "tasks.classifier.model:ClassifierModel",
    "Devices": "devices:Devices",
    "Evaluator": "tasks.base:Evaluator",
    "GanModel": "tasks.gan.model:GanModel",
    "ImageModel": "tasks.image_task:ImageModel",
    "ImageTask": "tasks.image_task:ImageTask",
    "LanguageModel": "tasks.language.model:LanguageModel",
    "Model": "tasks.base:Model",
    "Player": "tasks.player:Player",
    "Report": "tasks.base:Report",
    "Result": "api.result:Result",
    "Samples": "tasks.base:Samples",
    "Signature": "tasks.base:Signature",
    "Spec": "tasks.modules:Spec",
    "Task": "tasks.base:Task",
    "TrainingData": "tasks.base:TrainingData",
    "Update": "tasks.base:Update",
    "default_config": "settings.loading:default_config",
    "evaluate": "api.models:evaluate",
    "export": "api.models:export",
    "image_defaults": "settings.images:defaults",
    "import_code": "user_code:import_code",
    "inspect": "api.sources:inspect",
    "load": "shipping.loading:load",
    "load_config": "settings.loading:load_config",
    "pack": "api.sources:pack",
    "plan": "api.planning:plan",
    "rate_schedule": "tasks.schedules:rate_schedule",
    "train": "api.training:train",
}
__all__ = [
    "ClassifierModel",
    "Devices",
    "Diverged",
    "Evaluator",
    "GanModel",
    "ImageModel",
    "ImageTask",
    "LanguageModel",
    "Model",
    "Player",
    "Report",
    "Result",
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
    "evaluate",
    "export",
    "image_defaults",
    "import_code",
    "initialize",
    "inspect",
    "load",
    "load_config",
    "pack",
    "plan",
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
    with root_logger_kept():
        return pkgutil.resolve_name(f"jaxgan.{_LAZY[name]}")


def __dir__() -> list[str]:
    return __all__
