"""The tasks, networks, losses, terms and backbones that a config can name. This imports no JAX."""

import dataclasses
import os
import pkgutil
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from jaxgan.errors import UserError

if TYPE_CHECKING:
    import jax
    from ml_collections import ConfigDict

    from jaxgan.tasks.base import Task

Part = TypeVar("Part")
Builder = TypeVar("Builder", bound=Callable[..., Any])
OfLogits = Callable[["jax.Array", "jax.Array"], "jax.Array"]


@dataclasses.dataclass(frozen=True)
class Loss:
    """Each player's loss for each example, from the logits of (real, fake) images."""

    critic: OfLogits
    generator: OfLogits
    paired: bool = False  # Whether each fake must have the label of the real image in its row.
    relative: bool = False  # Whether only differences of logits count, so that zero means nothing.


@dataclasses.dataclass(frozen=True)
class RegisteredTerm:
    function: Any  # Of the step; or a Flax module, or its class, that is called with the step.
    player: str


@dataclasses.dataclass(frozen=True)
class TaskSettings:
    defaults: Callable[[], "ConfigDict | Mapping[str, Any]"]
    check: Callable[["ConfigDict"], None]
    MAXIMA: ClassVar[Mapping[str, int]] = {}  # The limits of the task's own sizes.


@dataclasses.dataclass(frozen=True)
class _Origin:
    """Where a part was registered."""

    file: str  # Empty in a notebook.
    code: types.CodeType
    line: int

    @classmethod
    def of_caller(cls) -> "_Origin":
        frame = sys._getframe(2)
        file = frame.f_globals.get("__file__")
        return cls(os.path.realpath(file) if file else "", frame.f_code, frame.f_lineno)

    def repeats(self, earlier: "_Origin") -> bool:
        """Whether this is the same file or notebook being run again, perhaps after an edit."""
        same_run = self.code is earlier.code
        return self.file == earlier.file and (not same_run or self.line == earlier.line)


class Registry(Mapping[str, Part]):
    """Parts by name. A built-in one is given as "module:attribute", and imported on first use."""

    def __init__(self, kind: str, **built_in: str) -> None:
        self.kind = kind
        self.built_in = built_in
        self.added: dict[str, tuple[Part, _Origin]] = {}

    def add(self, name: str, part: Part, origin: _Origin) -> None:
        if not isinstance(name, str) or not name:
            raise UserError(
                f'A {self.kind} is registered under a name such as "mine", not {name!r}.'
            )
        if name in self.built_in:
            raise UserError(f"The {self.kind} {name!r} is built in. Choose another name.")
        if name in self.added and not origin.repeats(earlier := self.added[name][1]):
            raise UserError(
                f"The {self.kind} {name!r} is already registered, at line {earlier.line} of "
                f"{earlier.file or 'a cell'}. Choose another name."
            )
        self.added[name] = part, origin

    def require(self, name: str, key: str = "") -> None:
        """Refuses an unknown name. `key` is the config key that holds it."""
        if name not in self:
            subject = f"config.{key} names" if key else "This run uses"
            others = f"Choose one of {', '.join(map(repr, self))}. " if self else ""
            raise UserError(
                f"{subject} the {self.kind} {name!r}, which is not registered. {others}For a "
                f"{self.kind} of your own, import the file that registers it, or pass --code=FILE."
            )

    def __getitem__(self, name: str) -> Part:
        self.require(name)
        return (
            self.added[name][0] if name in self.added else pkgutil.resolve_name(self.built_in[name])
        )

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self.added

    def __iter__(self) -> Iterator[str]:
        return iter([*self.built_in, *self.added])

    def __len__(self) -> int:
        return len(self.built_in) + len(self.added)


TASKS: Registry[type["Task"]] = Registry(
    "task",
    gan="jaxgan.tasks.gan.task:GanTask",
    language="jaxgan.tasks.language.task:LanguageTask",
    classifier="jaxgan.tasks.classifier.task:ClassifierTask",
    translation="jaxgan.tasks.translation.task:TranslationTask",
    upscaling="jaxgan.tasks.upscaling.task:UpscalingTask",
)
# These are kept apart from the classes, so that a config is checked without importing JAX.
TASK_SETTINGS: Registry[TaskSettings] = Registry(
    "task", **{name: f"jaxgan.settings.{name}" for name in TASKS}
)
GANS: Registry[Callable[..., Any]] = Registry(
    "network",
    residual="jaxgan.tasks.gan.networks:residual",
    plain="jaxgan.tasks.gan.networks:plain",
    skip="jaxgan.tasks.gan.networks:skip",
    modulated="jaxgan.tasks.gan.networks:modulated",
    stylegan2="jaxgan.tasks.gan.staged_networks:stylegan2",
    r3gan="jaxgan.tasks.gan.staged_networks:r3gan",
)
TRANSLATORS: Registry[Callable[..., Any]] = Registry(
    "translator",
    **{name: f"jaxgan.tasks.translation.networks:{name}" for name in ("unet", "resnet", "light")},
    **{name: f"jaxgan.tasks.upscaling.networks:{name}" for name in ("rrdb", "compact")},
)
# To add a loss, write it in tasks/gan/losses.py and name it here, or call `register_loss`.
LOSSES: Registry[Loss] = Registry(
    "loss",
    hinge="jaxgan.tasks.gan.losses:HINGE",
    non_saturating="jaxgan.tasks.gan.losses:NON_SATURATING",
    wasserstein="jaxgan.tasks.gan.losses:WASSERSTEIN",
    relativistic="jaxgan.tasks.gan.losses:RELATIVISTIC",
    lsgan="jaxgan.tasks.gan.losses:LEAST_SQUARES",
    vanilla="jaxgan.tasks.gan.losses:CROSS_ENTROPY",
)
TERMS: Registry[RegisteredTerm] = Registry("term")
# A term's variables and its logged loss go under its name, so it cannot have one of these.
_TAKEN_NAMES: tuple[str, ...] = (
    "generator",
    "critic",
    "average",
    "augment",
    "encoder",
    "heads",
    "path",
)
_TAKEN_NAMES += ("perceptual", "pool", "backward_critic", "backward_augment", "backward_pool")
# The built-in backbones, each with the Hugging Face name of its pretrained weights.
BACKBONE_WEIGHTS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "densenet121": "timm/densenet121.tv_in1k",
    "densenet201": "timm/densenet201.tv_in1k",
    "efficientnet_b0": "timm/efficientnet_b0.ra_in1k",
    "efficientnet_b1": "timm/efficientnet_b1.ft_in1k",
    "efficientnet_b2": "timm/efficientnet_b2.ra_in1k",
    "efficientnet_b3": "timm/efficientnet_b3.ra2_in1k",
    "efficientnet_b4": "timm/efficientnet_b4.ra2_in1k",
    **{f"efficientnet_b{n}": f"timm/tf_efficientnet_b{n}.ns_jft_in1k" for n in (5, 6, 7)},
    **{f"convnext_{size}": f"timm/convnext_{size}.fb_in1k" for size in ("tiny", "small", "base")},
    **{f"vgg{depth}": f"timm/vgg{depth}.tv_in1k" for depth in (16, 19)},
    **{f"dinov2_{size}": f"facebook/dinov2-{size}" for size in ("small", "base", "large")},
}
BACKBONES: Registry[Callable[..., Any]] = Registry(
    "backbone", **{name: f"jaxgan.models.vision.backbones:{name}" for name in BACKBONE_WEIGHTS}
)


def register_gan(name: str) -> Callable[[Builder], Builder]:
    """Decorates `f(spec, **options)`, which returns a generator and a critic.

    `config.model.blocks` chooses it by name, and `config.model.options` holds its options.
    """
    return _decorator(GANS, name, _Origin.of_caller())


def register_translator(name: str) -> Callable[[Builder], Builder]:
    """Like `register_gan`, for pictures from pictures. `config.model.networks` chooses it."""
    return _decorator(TRANSLATORS, name, _Origin.of_caller())


def register_backbone(name: str) -> Callable[[Builder], Builder]:
    """Decorates `f(spec, **options)`, which returns a module from images to [N, features].

    `config.model.backbone` chooses it by name, and `config.model.options` holds its options.
    """
    return _decorator(BACKBONES, name, _Origin.of_caller())


def register_loss(name: str, critic: OfLogits, generator: OfLogits) -> None:
    """Each function maps (real logits, fake logits) to a loss for each example.

    `config.loss` chooses it by name.
    """
    LOSSES.add(name, Loss(critic, generator), _Origin.of_caller())


def register_term(name: str, *, player: str) -> Callable[[Part], Part]:
    """Decorates `f(step)`, which returns a scalar to add to the loss of `player`.

    `config.terms.NAME` is its weight. A term with variables is a Flax module with that call.
    """
    origin = _Origin.of_caller()
    if player not in ("critic", "generator"):
        raise UserError(f'A term\'s player is "critic" or "generator", not {player!r}.')
    if not (isinstance(name, str) and name.isidentifier()) or name in _TAKEN_NAMES:
        raise UserError(
            f"A term cannot be called {name!r}. Use letters, digits and underscores, and none of "
            f"{', '.join(_TAKEN_NAMES)}."
        )

    def register(function: Part) -> Part:
        TERMS.add(name, RegisteredTerm(function, player), origin)
        return function

    return register


def register_task(
    name: str,
    cls: type["Task"],
    defaults: "Mapping[str, Any] | ConfigDict | Callable[[], Any] | None" = None,
    check: Callable[["ConfigDict"], None] | None = None,
) -> None:
    """`defaults` holds, or returns, the task's own keys and any changes to the shared ones.

    `check` raises a UserError for a config that the task cannot run.
    """
    origin = _Origin.of_caller()
    TASKS.add(name, cls, origin)
    keys = defaults if callable(defaults) else lambda: defaults or {}
    TASK_SETTINGS.add(name, TaskSettings(keys, check or (lambda config: None)), origin)


def registering_files() -> set[str]:
    """The users' files that have registered a part."""
    registries: list[Registry[Any]] = [TASKS, GANS, TRANSLATORS, LOSSES, TERMS, BACKBONES]
    return {origin.file for each in registries for _, origin in each.added.values()} - {""}


def _decorator(
    registry: Registry[Callable[..., Any]], name: str, origin: _Origin
) -> Callable[[Builder], Builder]:
    if callable(name):
        raise UserError(f'Give the decorator a name for the {registry.kind}, such as ("mine").')

    def register(builder: Builder) -> Builder:
        registry.add(name, builder, origin)
        return builder

    return register
