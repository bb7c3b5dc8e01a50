"""The GAN task."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import sources
from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.metrics.scorer import Scorer
from jaxgan.tasks import descriptions
from jaxgan.tasks.base import Batch, Evaluator, Facts, Report, State, Task, Update, Weights
from jaxgan.tasks.gan import health, sheets, warm_start
from jaxgan.tasks.gan.average import with_standing_statistics
from jaxgan.tasks.gan.history import initial_history
from jaxgan.tasks.gan.model import GanModel
from jaxgan.tasks.gan.networks import build_networks, build_optimizer
from jaxgan.tasks.gan.objective import Objective
from jaxgan.tasks.gan.updates import Game
from jaxgan.tasks.images import host_batches, preprocess_for
from jaxgan.tasks.player import Player

_PREVIEW_COLUMNS = 10
_SAMPLING_PIXELS = 100 * 32 * 32


@dataclasses.dataclass(frozen=True)
class RealImages:
    config: ConfigDict
    source: sources.ImageSource

    @property
    def facts(self) -> Facts:
        source = self.source
        conditional = self.config.model.conditional and len(source.class_names) > 1
        return {
            "class_names": list(source.class_names) if conditional else [],
            "channels": self.config.data.channels or source.channels,
            "examples": len(source),
            "fingerprint": source.fingerprint,
        }

    def batches(self, start: int) -> Iterator[Batch]:
        for batch in host_batches(self.source, self.config, self.facts, start):
            if not self.config.model.conditional:
                batch = {**batch, "label": np.zeros(len(batch["label"]), np.int32)}
            yield batch


class GanTask(Task):
    served = "average"
    free_keys = ("health.*", "preview_size", "folding", "remat")

    def __init__(self, config: ConfigDict, facts: Facts, devices: Devices) -> None:
        super().__init__(config, facts, devices)
        classes = max(len(facts["class_names"]), 1)
        self.generator, self.critic = build_networks(config, classes, facts["channels"], devices)
        self.batch_parts = config.accumulate
        self.max_rollbacks = config.health.rollbacks
        self.preprocess = preprocess_for(config, facts)
        self.game = Game(
            config,
            devices,
            self.generator,
            Objective(config, self.critic, devices),
            build_optimizer(config.optimizer, config.optimizer.generator_lr),
            build_optimizer(config.optimizer, config.optimizer.critic_lr),
        )
        self.generate = jax.jit(self.generator.apply, out_shardings=devices.by_rows)
        self.sampling_rows = devices.round_up(max(_SAMPLING_PIXELS // config.data.image_size**2, 4))

    @staticmethod
    def open_data(config: ConfigDict) -> RealImages:
        try:
            source = sources.open_training_source(config.data)
        except UserError as error:
            if "imagenet2012" not in config.data.source:
                raise
            raise UserError(
                f"{error}\nTo train on your own images, add --config.data.source=FOLDER. To try "
                "jaxgan with no data at all, use --config=configs/sagan.py:quick."
            ) from error
        if source.multi_label and config.model.conditional:
            raise UserError(
                f"{source.name} has several labels for each image, but a GAN takes one. "
                "Ignore them with --config.model.conditional=false."
            )
        return RealImages(config, source)

    @staticmethod
    def assumed_facts(config: ConfigDict) -> Facts:
        classes = (config.data.num_classes or 1000) if config.model.conditional else 0
        return {
            "class_names": list(map(str, range(classes))),
            "channels": config.data.channels or 3,
        }

    def describe_data(self) -> str:
        return descriptions.training_images(self.config, self.facts)

    def batch_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        rows, size = self.config.batch_size, self.config.data.image_size
        return {
            "image": jax.ShapeDtypeStruct((rows, size, size, self.facts["channels"]), jnp.uint8),
            "label": jax.ShapeDtypeStruct((rows,), jnp.int32),
        }

    def init_state(self, key: jax.Array) -> State:
        generator_key, critic_key = jax.random.split(key)
        z, labels = jnp.zeros((1, self.config.model.z_dim)), jnp.zeros(1, jnp.int32)
        images, generator = self.generator.init_with_output(generator_key, z, labels)
        critic = dict(self.critic.init(critic_key, images, labels))
        critic["history"] = initial_history(self.config.augment)
        return {
            "generator": Player.create(generator, self.game.generator_optimizer),
            "critic": Player.create(critic, self.game.critic_optimizer),
            "average": Player.create(generator),
        }

    def inherit(self, players: dict[str, Weights], facts: Facts) -> dict[str, Weights]:
        return warm_start.inherit(players, facts["class_names"], self.facts["class_names"])

    def schedule(self) -> list[Update]:
        config, game = self.config, self.game
        critic_update = Update("critic", game.critic_update)
        generator_update = Update("generator", game.generator_update, reads_batch=False)
        schedule = [critic_update] * config.critic_steps + [generator_update]
        if config.reuse_fakes:
            schedule[-2:] = [Update("critic and generator", game.joint_update)]
        if config.penalty.r1 or config.penalty.r2:
            first = schedule[0]
            apply = functools.partial(first.apply, lazy_turn=True)  # type: ignore[call-arg]
            penalised = Update(f"penalised {first.name}", apply)
            lazily = dataclasses.replace(first, lazy=penalised, lazy_every=config.penalty.every)
            schedule[0] = lazily if config.penalty.every > 1 else penalised
        return schedule

    def settling(self) -> Callable[[Player], Player]:
        return lambda average: with_standing_statistics(
            average, self.generator, self.config, self.devices
        )

    def evaluator(self) -> Evaluator | None:
        config = self.config
        if config.eval.features == "none":
            return None
        held_out = sources.open_evaluation_source(config.data)
        real = held_out or self.open_data(config).source
        reference = descriptions.scored_images(real, config.eval.real_samples)
        if not held_out:
            reference += (
                ". These are training images, since config.data.eval_source names no others"
            )
        scorer = Scorer(config.eval, real, self.preprocess, self.devices)

        def samples(model: GanModel) -> Iterator[jax.Array]:
            for start in range(0, config.eval.samples, scorer.batch_size):
                indices = range(start, start + scorer.batch_size)
                labels = np.array(indices, np.int32) % self.generator.classes
                inputs = self.devices.scatter((model.noise(indices), labels))
                yield self.generate(model.weights, *inputs)

        def evaluate(weights: Weights) -> Report:
            scores = scorer.score(samples(self.model(weights)), config.eval.samples)
            return Report(scores.scalars, method=scores.details)

        return Evaluator(evaluate, scorer.goal, reference=reference)

    def preview(self, weights: Weights) -> Report:
        model = self.model(weights)
        labels = np.repeat(sheets.default_rows(model), _PREVIEW_COLUMNS)
        labels = np.resize(labels, self.config.preview_size or len(labels))
        return Report(pictures={"samples": sheets.Sheet(model, labels, _PREVIEW_COLUMNS).samples()})

    def diagnose(self, state: State, step: int) -> Report:
        return health.diagnose(self.model(state["average"].variables), state, step)

    def model(self, weights: Weights) -> GanModel:
        return GanModel(self, weights)
