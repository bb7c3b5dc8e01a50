"""Training a GAN: its state, its critic schedule, its evaluation and its previews."""

import dataclasses
import functools
import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import flax.errors
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import sources
from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.metrics.generative.scorer import Scorer
from jaxgan.tasks import modules, schedules
from jaxgan.tasks.base import Evaluator, Facts, Metrics, Rates, Report, State, Task, Update, Weights
from jaxgan.tasks.gan import (
    encoder,
    feature_critic,
    grids,
    growing,
    health,
    losses,
    spacing,
    warm_start,
)
from jaxgan.tasks.gan.critic_schedule import critic_schedule
from jaxgan.tasks.gan.ema import with_standing_statistics
from jaxgan.tasks.gan.history import initial_history
from jaxgan.tasks.gan.model import GanModel
from jaxgan.tasks.gan.networks import build_heads, build_networks, build_optimizer
from jaxgan.tasks.gan.objective import Labelled, Objective
from jaxgan.tasks.gan.updates import GanUpdates
from jaxgan.tasks.image_task import ImageTask, RealImages
from jaxgan.tasks.player import Player

_log = logging.getLogger(__name__)

_PREVIEW_COLUMNS = 10
_SAMPLING_PIXELS = 100 * 32 * 32


class GanTask(ImageTask):
    inference_player = "average"
    free_keys = ("health.*", "preview_size", "folding", "remat", "heads.weights")
    first_weights_keys = ("warm_start", "model.orthogonal_init")
    scores_held_out = False

    def __init__(self, config: ConfigDict, facts: Facts, devices: Devices) -> None:
        super().__init__(config, facts, devices)
        spec = modules.Spec(self.image_shape, self.classes, self.dtype, config, devices.kind)
        self.generator, self.critic = build_networks(config.model.blocks, spec)
        self.feature_critic = None
        if backbone := config.heads.backbone:
            self.feature_critic = feature_critic.FeatureCritic(backbone, build_heads(spec), devices)
        self.reconstructs = bool(config.reconstruction.pixels or config.reconstruction.features)
        self.batch_parts = config.accumulate
        self.max_rollbacks = config.health.rollbacks
        self.schedule_depends_on_steps = schedules.depends_on_steps(config.optimizer)
        self.generate = jax.jit(self.apply_generator, out_shardings=devices.batch_sharding)
        rows_per_device = np.clip(_SAMPLING_PIXELS // math.prod(self.image_shape[:2]), 4, 32)
        self.sampling_rows = int(rows_per_device) * devices.count

    @functools.cached_property
    def updates(self) -> GanUpdates:
        """Built on first use, so that a model loads without the code of its loss."""
        config, penalty, devices = self.config, self.config.penalty, self.devices
        loss = losses.checked(config.loss, config.batch_size)
        compares_rows = self.reconstructs or bool(self.feature_critic and config.heads.energy)
        interval = penalty.every * config.critic_steps
        return GanUpdates(
            self.generator,
            Objective(self.critic, loss, penalty, interval, config.augment, devices),
            devices,
            config,
            self.image_shape,
            self.classes,
            pairs_labels=config.pair_labels or loss.paired or penalty.gradient > 0 or compares_rows,
            rates=self.rates(),
            feature_critic=self.feature_critic,
        )

    @staticmethod
    def inherit_sizes(config: ConfigDict, earlier: Callable[[], tuple[ConfigDict, Facts]]) -> None:
        if not config.model.z_dim:
            warm_start.take_sizes(config, *earlier())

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

    def init_state(self, key: jax.Array) -> State:
        generator_key, critic_key = jax.random.split(key)
        rows = max(self.config.batch_size // self.config.accumulate, 1)
        z, labels = jnp.zeros((rows, self.config.model.z_dim)), jnp.zeros(rows, jnp.int32)
        images, generator = modules.initialize(self.generator, generator_key, z, labels)
        fake = Labelled(images.astype(jnp.float32), labels)
        _, critic = modules.initialize(self.critic, critic_key, *fake)
        critic["history"] = initial_history(self.config)
        optimizer = build_optimizer(self.config.optimizer, 0.0)  # Its state holds no rate.
        state = {
            "generator": Player.create(generator, optimizer),
            "critic": Player.create(critic, optimizer),
            "average": Player.create(generator),
        }
        if self.feature_critic:
            heads = self.feature_critic.initial_variables(jax.random.fold_in(critic_key, 1), fake)
            state["heads"] = Player.create(heads, optimizer)
        if self.reconstructs:
            sizes = self.image_shape[2], self.classes, self.config.model.z_dim
            encoder_key = jax.random.fold_in(generator_key, 1)
            state["encoder"] = Player.create(encoder.initial_variables(encoder_key, *sizes))
        return state

    def pretrained(self) -> dict[str, Weights]:
        if not self.feature_critic:
            return {}
        return {"heads": feature_critic.pretrained(self.config.heads)}

    def describe_pretrained(self) -> str:
        if not self.feature_critic:
            return ""
        return f"{feature_critic.weights_source(self.config.heads)}, for the heads alone"

    def warm_start(self, players: dict[str, Weights], facts: Facts) -> dict[str, Weights]:
        def shapes_for(classes: int) -> dict[str, Weights]:
            names = {"class_names": list(map(str, range(classes)))}
            task = GanTask(self.config, self.facts | names, self.devices)
            return {name: player.variables for name, player in task.state_shapes.items()}

        networks = {"generator": self.generator, "average": self.generator, "critic": self.critic}
        live = all(hasattr(each, "carry_over") for each in networks.values())
        helpers = self.pretrained() | self._inherited_axes(players)
        players = {name: each for name, each in players.items() if name in networks}
        if live:
            players = {name: networks[name].carry_over(each) for name, each in players.items()}
        old, new = facts["class_names"], self.facts["class_names"]
        return warm_start.for_new_classes(players, old, new, shapes_for, live) | helpers

    def _inherited_axes(self, players: dict[str, Weights]) -> dict[str, Weights]:
        """The encoder is fitted anew, but from its old axes, so that z keeps its meaning."""
        if not (self.reconstructs and "encoder" in players):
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

    def rates(self) -> Rates:
        settings = self.config.optimizer
        rates = {"generator": settings.generator_lr, "critic": settings.critic_lr}
        return rates | {"heads": self.config.heads.lr} if self.feature_critic else rates

    def resumed(self, state: State, saved_config: Mapping[str, Any]) -> State:
        if self.feature_critic:
            self._require_same_backbone(state["heads"], saved_config["heads"]["weights"])
        was, now = saved_config["augment"], self.config.augment
        if was["strength"] == now.strength and (now.target or not was["target"]):
            return state
        # The strength is in the state, where a controller may have moved it.
        critic, strength = state["critic"], self.devices.replicate(np.float32(now.strength))
        history = critic.stats["history"] | {"augment_strength": strength}
        return state | {"critic": critic.replace(stats=critic.stats | {"history": history})}

    def _require_same_backbone(self, heads: Player, source: str) -> None:
        """The heads' network is in the checkpoint, so its file may move but not change."""
        now = self.config.heads.weights
        if not now or source.endswith(os.path.normpath(now)):
            return
        try:
            wanted = feature_critic.pretrained(self.config.heads)[modules.FROZEN]
        except UserError:
            _log.info("%s cannot be read, and is not needed: the checkpoint has the network.", now)
            return
        held = self.devices.fetch(heads.stats[modules.FROZEN])
        if not jax.tree.all(jax.tree.map(np.array_equal, wanted, held)):
            raise UserError(
                f"config.heads.weights ({now}) holds another network than the one on which this "
                "run's heads have learnt. Undo that, or choose another --workdir."
            )

    def schedule(self) -> list[Update]:
        if self.config.penalty.path and not hasattr(self.generator, "synthesize"):
            raise UserError(
                "The path penalty needs a generator with styles, which "
                f"{self.config.model.blocks!r} is not. Add --config.penalty.path=0."
            )
        return critic_schedule(self.config, self._update)

    def _update(
        self, name: str, method: Callable, reads_batch: bool = True, every: int = 1
    ) -> Update:
        def apply(
            *inputs: Any, rates: Rates | None = None, step: Any = 1, **options: Any
        ) -> tuple[State, Metrics]:
            updates = dataclasses.replace(self.updates, rates=rates or self.rates(), step=step)
            return method(updates, *inputs, **options)

        return Update(name, apply, reads_batch, takes_rates=True, takes_step=True, every=every)

    def finalizer(self) -> Callable[[Player], Player] | None:
        config, batches = self.config, self.config.average.standing_batches
        if not (batches and "batch_stats" in self.state_shapes["average"].stats):
            return None
        noise = batches, config.batch_size // config.accumulate, config.model.z_dim
        return lambda average: with_standing_statistics(
            average, self.generator, noise, self.classes, self.devices
        )

    def apply_generator(
        self, weights: Weights, z: jax.Array, labels: jax.Array, rngs: Any = None
    ) -> jax.Array:
        """The generator outside training. An image depends on its own z and label alone."""
        apply: Callable = functools.partial(self.generator.apply, weights)
        try:
            return apply(z, labels, False, rngs=rngs).astype(jnp.float32)
        except flax.errors.InvalidRngError:
            # It draws noise even now. Every row gets the same draw, as StyleGAN's samples do.
            def one(z: jax.Array, label: jax.Array) -> jax.Array:
                rngs = modules.streams(jax.random.key(0))
                return apply(z[None], label[None], False, rngs=rngs)[0]

            return jax.vmap(one)(z, labels).astype(jnp.float32)

    def evaluator(self) -> Evaluator | None:
        config = self.config
        if config.eval.features == "none":
            return None
        held_out = sources.open_evaluation_source(config.data)
        real = held_out or self.open_data(config).source
        reference = real.describe(config.eval.real_samples)
        if not held_out:
            reference += (
                ". These are training images, since config.data.eval_source names no others"
            )
        scorer = Scorer(config.eval, real, self.preprocess, self.devices)

        @functools.partial(jax.jit, out_shardings=self.devices.batch_sharding)
        def generate(weights: Weights, first: int, z: jax.Array, labels: jax.Array) -> jax.Array:
            # StyleGAN2's published scores are with fresh noise maps for each sample.
            has_styles = hasattr(self.generator, "synthesize")
            rngs = modules.streams(jax.random.key(first)) if has_styles else None
            return self.apply_generator(weights, z, labels, rngs=rngs)

        def samples(model: GanModel) -> Iterator[jax.Array]:
            for start in range(0, config.eval.samples, scorer.batch_size):
                indices = range(start, start + scorer.batch_size)
                labels = np.array(indices, np.int32) % self.classes
                inputs = self.devices.scatter((model.noise(indices), labels))
                yield generate(model.weights, start, *inputs)

        def evaluate(weights: Weights) -> Report:
            scores = scorer.score(samples(self.model(weights)), config.eval.samples)
            return Report(scores.scalars, method=scores.details)

        return Evaluator(
            evaluate, scorer.goal, reference=reference, use_workdir=scorer.keep_statistics_in
        )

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
        return spacing.of_real_images(self.open_data(self.config).source, self)

    def model(self, weights: Weights) -> GanModel:
        return GanModel(self, weights)
