"""What the loop asks of a task."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from jaxgan.devices import Devices, Tree
from jaxgan.display import notebook, pictures, verdict
from jaxgan.errors import UserError
from jaxgan.tasks.player import Player

State = dict[str, Player]
Batch = Mapping[str, Any]
Metrics = dict[str, jax.Array]
# What a model must know of its data, such as class names or a vocabulary. Stored as JSON.
Facts = dict[str, Any]
# A fact of a migrated run: this release may read its data otherwise than the one that began it.
OTHER_READING = "other_reading"
# The fingerprint that an earlier format gave to this very data, if the stored run has that one.
EARLIER_FINGERPRINT = "earlier_fingerprint"
# A fact of a run that was given a TrainingData, and so never read its config's source.
OWN_DATA = "own_data"
# The Flax variables of the model that users get: "params", and any statistics.
Weights = dict[str, Tree]
# Learning rates by name. They are floats on the host, and float32 scalars inside an update.
Rates = Mapping[str, Any]

_LEAST_SHARDED_MOMENT = 2**20  # Under `shard_optimizer`, each one costs a collective more.


@dataclasses.dataclass(frozen=True, eq=False)
class Update:
    """One entry of a schedule: a pure function of the state, a batch and a key."""

    name: str
    apply: Callable[..., tuple[State, Metrics]]
    reads_batch: bool = True  # If not, it gets the batch that the update before it got.
    takes_rates: bool = False  # Whether `apply` also takes `rates=`, the values of `Task.rates`.
    takes_step: bool = False  # Whether `apply` also takes `step=`, which counts from 1.
    every: int = 1  # It runs at steps 1, 1 + every and so on.
    otherwise: "Update | None" = None  # What runs in its place at the other steps.
    after: int = 0  # With `until`, the stage of the run outside which nothing runs in its place.
    until: float = math.inf

    def at(self, step: int) -> "Update | None":
        return self.otherwise if (step - 1) % self.every else self


@dataclasses.dataclass(frozen=True)
class Report:
    """What an evaluation or a preview found. Pictures and texts go to samples/NAME_STEP."""

    scalars: Mapping[str, float] = dataclasses.field(default_factory=dict)
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Any JSON.
    method: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Equal if comparable.
    pictures: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # uint8 HWC.
    texts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    alarm: str = ""  # In plain words, how training has gone wrong.


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """Scores weights. Every host calls it, and gets the same report."""

    evaluate: Callable[[Weights], Report]  # Its keys start with "eval/".
    goal: str  # The scalar that picks the best checkpoint.
    higher_is_better: bool = False
    reference: str = ""  # What the scores are measured against, as a phrase.
    use_workdir: Callable[[epath.Path], None] = lambda _: None  # Told where it may keep files.
    # The goal's value for other things than the model, by the names in `display.verdict`.
    baselines: Callable[[], Mapping[str, float]] = dict
    advice: str = ""  # It follows the verdict.

    def verdict(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        """The baselines, and what one step's `scores` mean in words. Every host calls it."""
        found = {f"{self.goal}_of_{name}": value for name, value in self.baselines().items()}
        words = verdict.in_words({**scores, **found}, self.goal, self.higher_is_better)
        return found | {"verdict": f"{words} {self.advice}".strip()}


@dataclasses.dataclass(frozen=True)
class Signature:
    """A model as one function of weights and arrays, for export."""

    apply: Callable[..., Any]  # From (weights, *inputs) to one array.
    inputs: Mapping[str, tuple[str, Any]]  # name: (shape such as "batch, 128", dtype)


class TrainingData(Protocol):
    @property
    def facts(self) -> Facts:
        """A resume is refused if these change."""

    def batches(self, start: int) -> Iterator[Batch]:
        """This host's rows of global batch number `start`, and of all later ones."""


class Model:
    """A trained model, as `jaxgan.load` returns it. It needs no data and no TensorFlow.

    `jaxgan sample` calls a method `sample`, if the model has one, with `seed` and the other flags
    that were given as keyword arguments. It returns `Samples` or text.
    """

    step: int | None = None  # Of the checkpoint that it was loaded from.

    def __init__(self, task: "Task", weights: Weights) -> None:
        self.task = task
        self.weights = weights

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """`load` returns a subclass, with methods of its own."""

    def signature(self) -> Signature:
        """What a StableHLO, SavedModel or LiteRT export computes."""
        raise UserError(
            f"{type(self).__name__} has no `signature` method, so only its weights can be "
            "exported. Use the format safetensors."
        )

    def __repr__(self) -> str:
        count = sum(array.size for array in jax.tree.leaves(self.weights["params"]))
        return f"{type(self).__name__} with {count:,} parameters"

    @functools.cached_property
    def _preview(self) -> Report:
        return self.task.preview(self.weights)

    def _repr_png_(self) -> bytes | None:
        return next(map(pictures.encode_png, self._preview.pictures.values()), None)

    def _repr_html_(self) -> str:
        names = self.task.facts.get("class_names", ())
        files = {name: pictures.encode_png(each) for name, each in self._preview.pictures.items()}
        return notebook.card(repr(self), names, files, self._preview.texts)


class Task(abc.ABC):
    """Building one touches no file and no device, so that `plan` can compile it anywhere."""

    inference_player: ClassVar[str]  # The player whose variables are sampled, scored and exported.
    example_unit: ClassVar[str] = "images"
    # Glob patterns of the task's own config keys that a resume may change, since they leave the
    # trained weights as they would have been.
    free_keys: ClassVar[tuple[str, ...]] = ()
    # The keys that only choose a new run's weights. A resume refuses to change them.
    first_weights_keys: ClassVar[tuple[str, ...]] = ("warm_start",)
    input_keys: ClassVar[tuple[str, ...]] = ("batch_size",)  # They set the size of a step's input.
    fine_tuning_recipe = ""  # If set, an imported model cannot resume, and is fine-tuned with this.
    scores_held_out = True  # If so, a workdir stands for its best step and not its newest.
    draws_pictures = False  # If so, `preview` also runs at a few early steps.
    epoch_steps = math.inf  # The steps of a pass over the data. A short one is scored early.
    schedule_depends_on_steps = False  # Whether changing config.steps moves the learning rates.
    batch_parts = 1  # Into how many equal parts an update cuts its batch.
    max_rollbacks = 0  # How often an alarm sends the run back to a healthy checkpoint.

    def __init__(self, config: ConfigDict, facts: Facts, devices: Devices) -> None:
        self.config = config
        self.facts = facts
        self.devices = devices
        self.dtype = devices.compute_dtype(config.precision)
        self.data: TrainingData | None = None  # What the job that built this task has opened.

    @staticmethod
    @abc.abstractmethod
    def open_data(config: ConfigDict) -> TrainingData: ...

    @classmethod
    def reopen_data(cls, config: ConfigDict, facts: Facts) -> TrainingData:
        """`open_data` for a stored run, whose weights were made for these `facts`."""
        return cls.open_data(config)

    @staticmethod
    @abc.abstractmethod
    def assumed_facts(config: ConfigDict) -> Facts:
        """Facts to plan with when the data is not at hand."""

    @staticmethod
    def inherits_sizes(config: ConfigDict) -> bool:
        """Whether `config` leaves some keys to its warm start."""
        return False

    @staticmethod  # noqa: B027
    def take_sizes(config: ConfigDict, earlier: ConfigDict, facts: Facts) -> None:
        """Fills those keys in, from the config and the facts of the warm start."""

    def check_data(self, data: TrainingData) -> None:
        """For `--check`: reads enough of the data to show a mistake."""
        next(data.batches(0))

    def remark_on(self, data: TrainingData) -> None:  # noqa: B027
        """Logs anything more that the user should know of the data before step 1."""

    def describe_data(self) -> str:
        """What the run trains on, as a phrase such as "2,561 images of 5 classes at 64 px"."""
        return self.config.get("data", {}).get("source", "")

    def augmentations(self) -> list[str] | None:
        """The random changes to the training data, in words; None if the task has none to offer."""
        return None

    @abc.abstractmethod
    def batch_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        """The shapes of one global batch."""

    @abc.abstractmethod
    def init_state(self, key: jax.Array) -> State:
        """Pure; runs under `jit`."""

    @functools.cached_property
    def state_shapes(self) -> State:
        return jax.eval_shape(lambda: self.init_state(jax.random.key(0)))

    @functools.cached_property
    def state_shardings(self) -> State:
        """Which arrays of the state each device holds whole, and which only a share of."""
        config, devices = self.config, self.devices

        def of(player: Player) -> Player:
            if config.shard_parameters:
                return jax.tree.map(devices.shares_of, player)
            whole = jax.tree.map(lambda _: devices.replicated, player)
            if not config.shard_optimizer:
                return whole
            shares = jax.tree.map(
                lambda x: devices.shares_of(x, _LEAST_SHARDED_MOMENT), player.optimizer_state
            )
            return whole.replace(optimizer_state=shares)

        return {name: of(player) for name, player in self.state_shapes.items()}

    def pretrained(self) -> dict[str, Weights]:
        """By player, NumPy variables that replace their initial values in a new run.

        A tree may be partial. This is called before anything is compiled, and never on resume.
        """
        return {}

    def describe_pretrained(self) -> str:
        """Where `pretrained` takes its weights from, as a phrase; empty if it gives none."""
        return ""

    def warm_start(self, players: dict[str, Weights], facts: Facts) -> dict[str, Weights]:
        """Like `pretrained`, from the variables and facts of the run in `config.warm_start`."""
        return players

    def grow(self, players: dict[str, Weights], earlier: "Task") -> dict[str, Weights]:
        """Adapts the weights that `warm_start` gave from `earlier`'s image size to this one."""
        return players

    @abc.abstractmethod
    def schedule(self) -> list[Update]:
        """The updates of one step, in order. Repeat the same object to compile it once."""

    def rates(self) -> Rates:
        """The updates get these as arguments, so a run at other rates needs no new compilation."""
        return {}

    def resumed(self, state: State, saved_config: Mapping[str, Any]) -> State:
        """A restored state, brought in line with any setting that has changed since it was saved.

        `saved_config` is the JSON form of the config at that time.
        """
        return state

    def finalizer(self) -> Callable[[Player], Player] | None:
        """A pure function that readies the inference player to be saved or sampled, if any."""
        return None

    def evaluator(self) -> Evaluator | None:
        """Opens the evaluation data and any weights now, so that mistakes show before step 1."""
        return None

    def evaluation_flops(self) -> float:
        """Of one evaluation, from shapes alone, for `plan`."""
        return 0.0

    def check_devices(self, count: int) -> None:  # noqa: B027
        """For `--check`: refuses a batch that would make so many devices wait for each other."""

    def preview(self, weights: Weights) -> Report:
        """Samples that show how training goes. Every host calls it."""
        return Report()

    def diagnose(self, state: State, step: int) -> Report:
        """Signs of health. Every host calls it, and must get the same alarm."""
        return Report()

    @abc.abstractmethod
    def model(self, weights: Weights) -> Model: ...
