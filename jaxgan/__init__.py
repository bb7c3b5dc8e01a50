"""Train GANs, a character LSTM and image classifiers with JAX."""

from etils import epy

from jaxgan.environment import initialize, root_logger_kept
from jaxgan.errors import Diverged, Stopped, Unavailable, UserError
from jaxgan.registry import (
    register_backbone,
    register_gan,
    register_loss,
    register_task,
    register_term,
    register_translator,
)
from jaxgan.version import __version__

# These import JAX only on first use, so that `jaxgan --help` is quick.
with epy.lazy_api_imports(globals()):
    from jaxgan.api.comparing import compare
    from jaxgan.api.models import evaluate, export, load
    from jaxgan.api.result import Result
    from jaxgan.api.sources import inspect, pack
    from jaxgan.api.training import plan, train
    from jaxgan.devices import Devices
    from jaxgan.models.translation.norm import InstanceNorm
    from jaxgan.sampling.latents import Latents
    from jaxgan.sampling.samples import Samples
    from jaxgan.settings.images import defaults as image_defaults
    from jaxgan.settings.loading import default_config, load_config
    from jaxgan.tasks.base import (
        Evaluator,
        Model,
        Report,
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
    from jaxgan.tasks.translation.model import TranslationModel
    from jaxgan.training.cluster.allocator import tune_for_cpu
    from jaxgan.user_code import import_code

__getattr__ = root_logger_kept()(globals()["__getattr__"])

__all__ = [
    "ClassifierModel",
    "Devices",
    "Diverged",
    "Evaluator",
    "GanModel",
    "ImageModel",
    "ImageTask",
    "InstanceNorm",
    "LanguageModel",
    "Latents",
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
    "TranslationModel",
    "Unavailable",
    "Update",
    "UserError",
    "__version__",
    "compare",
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
    "register_term",
    "register_translator",
    "train",
    "tune_for_cpu",
]
