"""Training a GAN: its state, its critic schedule, its evaluation and its previews."""

import contextlib
import functools
import logging
import math
from collections.abc import Callable, Iterator

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data.sources import ImageSource
from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.flops import flops_of
from jaxgan.metrics.generative import networks
from jaxgan.metrics.generative.scorer import Scorer
from jaxgan.models.gan.stylegan2 import StyleCritic
from jaxgan.sampling import grids
from jaxgan.sampling.rendering import Renderer
from jaxgan.tasks import modules
from jaxgan.tasks.base import (
    OWN_DATA,
    Evaluator,
    Facts,
    Report,
    State,
    Task,
    Weights,
)
from jaxgan.tasks.gan import health, spacing
from jaxgan.tasks.gan.adversarial import AdversarialTask
from jaxgan.tasks.gan.builder import Builder
from jaxgan.tasks.gan.ema import with_standing_statistics
from jaxgan.tasks.gan.model import GanModel
from jaxgan.tasks.gan.warm_start import growing, inheriting
from jaxgan.tasks.image_task import ImageTask
from jaxgan.tasks.player import Player
from jaxgan.tasks.real_images import RealImages

_log = logging.getLogger(__name__)

_PREVIEW_COLUMNS = 10


class GanTask(ImageTask, AdversarialTask):
    free_keys = ("health.*", "preview_size", "folding", "remat", "heads.weights")
    first_weights_keys = ("warm_start", "model.orthogonal_init")
    input_keys = ("critic_steps", *ImageTask.input_keys)
    scores_held_out = False
    draws_pictures = True

    def __init__(self, config: ConfigDict, facts: Facts, devices: Devices) -> None:
        super().__init__(config, facts, devices)
        spec = modules.Spec(self.image_shape, self.classes, self.dtype, config, devices.kind)
        self.use_builder(Builder(spec, devices))
        self.generator, self.critic = self.builder.generator, self.builder.critic
        self.renderer = Renderer(
            self.generator,
            devices,
            config.model.z_dim,
            self.image_shape,
            self.classes,
            modules.streams,
            lambda: self._shapes_for(self.classes + 1)["average"]["params"],
        )
        self.max_rollbacks = config.health.rollbacks
        if config.model.blocks == "stylegan2":
            self.fine_tuning_recipe = "configs/stylegan2.py:finetune"

    @staticmethod
    def inherits_sizes(config: ConfigDict) -> bool:
        return not config.model.z_dim

    take_sizes = staticmethod(inheriting.take_sizes)

    @staticmethod
    def open_data(config: ConfigDict) -> RealImages:
        try:
            return ImageTask.open_data(config)
        except UserError as error:
            if "imagenet2012" not in config.data.source:
                raise
            raise type(error)(
                f"{error}\nTo train on your own images, add --config.data.source=FOLDER. To try "
                "jaxgan with no data at all, use --config=configs/sagan.py:quick."
            ) from error

    def warm_start(self, players: dict[str, Weights], facts: Facts) -> dict[str, Weights]:
        own = {"generator": self.generator, "average": self.generator, "critic": self.critic}
        names = facts["class_names"], self.facts["class_names"]
        inherited = inheriting.inherit(own, players, *names, self._shapes_for)
        return inherited | self.pretrained() | self._inherited_axes(players)

    def _shapes_for(self, classes: int) -> dict[str, Weights]:
        """Of each player's variables, if there were so many classes."""
        names = {"class_names": list(map(str, range(classes)))}
        task = GanTask(self.config, self.facts | names, self.devices)
        return {name: player.variables for name, player in task.state_shapes.items()}

    def _inherited_axes(self, players: dict[str, Weights]) -> dict[str, Weights]:
        """The encoder is fitted anew, but from its old axes, so that z keeps its meaning."""
        if not (self.builder.reconstructs and "encoder" in players):
            return {}
        axes = players["encoder"]["params"]["axes"]
        fits = axes.shape == self.state_shapes["encoder"].params["axes"].shape
        return {"encoder": {"params": {"axes": axes}}} if fits else {}

    def grow(self, players: dict[str, Weights], earlier: Task) -> dict[str, Weights]:
        assert isinstance(earlier, GanTask)
        same_kind = earlier.config.model.blocks == self.config.model.blocks
        if earlier.image_shape == self.image_shape or not same_kind:
            return players
        wanted = {name: player.variables for name, player in self.state_shapes.items()}
        generators = earlier.generator, self.generator
        average = growing.grown_generator(players["average"], wanted["average"], *generators)
        grown = players | {"generator": average, "average": average}
        if "critic" in players:
            grown["critic"] = growing.grown_critic(players["critic"], wanted["critic"], self.critic)
        return grown

    def finalizer(self) -> Callable[[Player], Player] | None:
        config, batches = self.config, self.config.average.standing_batches
        if not (batches and "batch_stats" in self.state_shapes["average"].stats):
            return None
        noise = batches, config.batch_size // config.accumulate, config.model.z_dim
        return lambda average: with_standing_statistics(
            average, self.generator, noise, self.classes, self.devices
        )

    def evaluator(self) -> Evaluator | None:
        config = self.config
        if config.eval.features == "none":
            return None
        given = self.held_out_images()
        if given is None and self.facts.get(OWN_DATA):
            _log.warning(
                "To score a run on data from Python, give it `eval_data` or data.eval_source."
            )
            return None
        unseen = given and self.unseen(given)
        real = unseen or given or self.real_images().source
        reference = real.describe(config.eval.real_samples)
        if not unseen:
            reference += ". These are training images: config.data.holdout would set others aside"
        scorer = Scorer(config.eval, real, self.preprocess, self.devices, self.trained_on)
        shared = {"eval/shared_with_training": len(given) - len(unseen)} if given and unseen else {}
        all_labels = self._labels_like(scorer.real, config.eval.samples)

        @functools.partial(jax.jit, out_shardings=self.devices.batch_sharding)
        def generate(weights: Weights, first: int, z: jax.Array, labels: jax.Array) -> jax.Array:
            # StyleGAN2's published scores are with fresh noise maps for each sample.
            rngs = modules.streams(jax.random.key(first)) if self.renderer.has_styles else None
            return self.renderer.apply(weights, z, labels, rngs=rngs)

        def samples(model: GanModel) -> Iterator[jax.Array]:
            for start in range(0, config.eval.samples, scorer.batch_size):
                indices = range(start, start + scorer.batch_size)
                labels = all_labels.take(indices, mode="wrap")
                inputs = self.devices.scatter((model.noise(indices), labels))
                yield generate(model.weights, start, *inputs)

        def evaluate(weights: Weights) -> Report:
            scores = scorer.score(samples(self.model(weights)), config.eval.samples)
            return Report(scores.scalars, shared, scores.details, alarm=scores.alarm)

        return Evaluator(
            evaluate, scorer.goal, False, reference, scorer.keep_statistics_in, scorer.baselines
        )

    def evaluation_flops(self) -> float:
        settings, weights = self.config.eval, self.state_shapes["average"].variables
        if settings.features == "none":
            return 0.0
        z, labels = np.zeros((1, self.config.model.z_dim), np.float32), np.zeros(1, np.int32)
        drawing = flops_of(self.renderer.apply, weights, z, labels)
        return settings.samples * (drawing + networks.flops_per_image(settings))

    def check_devices(self, count: int) -> None:
        config = self.config
        group = self.critic.group if isinstance(self.critic, StyleCritic) else 0
        rows = config.batch_size // config.accumulate // count
        if group and count > 1 and rows % group:
            unit = group * config.accumulate * count
            smaller = math.gcd(rows, group)
            other = f", or --config.model.options.group={smaller}" if smaller > 1 else ""
            raise UserError(
                f"The critic compares images in groups of {group}, but each of {count} devices has "
                f"{rows}, so they would wait for each other in every pass. Use "
                f"--config.batch_size={-(-config.batch_size // unit) * unit}{other}."
            )

    def _labels_like(self, real: ImageSource, count: int) -> np.ndarray:
        """Labels in the proportions that `real` has, or else the training images."""
        names, shares = self.facts["class_names"], np.ones(self.classes, int)
        for source in (self.trained_on, real) if names else ():
            if source and source.labels is not None and not source.multi_label:
                with contextlib.suppress(UserError):  # Its classes may be other ones.
                    shares = np.bincount(
                        np.asarray(source.with_classes(names).labels), minlength=self.classes
                    )
        quotas = np.diff(np.rint(shares.cumsum() / shares.sum() * count), prepend=0).astype(int)
        turns = np.concatenate([(np.arange(quota) + 0.5) / max(quota, 1) for quota in quotas])
        return np.repeat(np.arange(self.classes, dtype=np.int32), quotas)[
            turns.argsort(kind="stable")
        ]

    def preview(self, weights: Weights) -> Report:
        model = self.model(weights)
        labels = np.repeat(grids.default_rows(model), _PREVIEW_COLUMNS)
        labels = np.resize(labels, self.config.preview_size or len(labels))
        grid = grids.ClassGrid(model, labels, _PREVIEW_COLUMNS)
        return Report(pictures={"samples": grid.samples()})

    def diagnose(self, state: State, step: int) -> Report:
        model = self.model(state["average"].variables)
        return health.diagnose(model, state, step, lambda: self._real_spacing)

    @functools.cached_property
    def _real_spacing(self) -> float:
        return spacing.of_real_images(self.trained_on, self) if self.trained_on else 0.0

    def model(self, weights: Weights) -> GanModel:
        return GanModel(self, weights, self.renderer)
