"""Training or fine-tuning an image classifier: one update a step."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxgan import user_code
from jaxgan.data.sources import ImageSource
from jaxgan.devices import Devices, Tree
from jaxgan.errors import UserError
from jaxgan.flops import flops_of
from jaxgan.metrics.classification import Counts
from jaxgan.models.vision.backbones import Classifier
from jaxgan.pretrained.dinov2_weights import load_dinov2_backbone
from jaxgan.pretrained.timm_weights import load_timm
from jaxgan.registry import BACKBONES
from jaxgan.settings.classifier import FREEZE, listed_class_weights, weights_source
from jaxgan.tasks import base, modules, schedules
from jaxgan.tasks.base import Batch, Facts, Metrics, Rates, State, Weights
from jaxgan.tasks.classifier import mistakes, scores
from jaxgan.tasks.classifier.augmentation import Augmentation
from jaxgan.tasks.classifier.data import LabelledImages, in_model_numbering
from jaxgan.tasks.classifier.loss import CrossEntropy, class_weights
from jaxgan.tasks.classifier.mixing import Mixing
from jaxgan.tasks.classifier.model import ClassifierModel
from jaxgan.tasks.classifier.optimizer import RampThenDecay, Rate, fine_tuner, next_rate, with_peak
from jaxgan.tasks.classifier.predictor import Predictor
from jaxgan.tasks.image_task import ImageTask
from jaxgan.tasks.player import Player

_log = logging.getLogger(__name__)

KeepMistakes = Callable[[list[mistakes.Mistake], ImageSource], None]

_UNEVEN = 5  # From this ratio of the largest class to the smallest, class weights are suggested.
_ASSUMED_HELD_OUT = 3712  # To plan with, as in Kaggle's flower competition.


class ClassifierTask(ImageTask):
    inference_player = "classifier"
    first_weights_keys = ("warm_start", "model.weights")

    def __init__(self, config: ConfigDict, facts: Facts, devices: Devices) -> None:
        super().__init__(config, facts, devices)
        frozen = FREEZE.index(config.model.freeze)
        self.network = Classifier(self._backbone(frozen), self.classes)
        augment = config.augment
        self.augment = Augmentation(augment.flip, augment.min_crop, augment.jitter)
        self.mix = Mixing(augment.mixup, augment.cutmix)
        weights = class_weights(config, facts)
        self.loss = CrossEntropy(facts["multi_label"], config.label_smoothing, weights)
        self.epoch_steps = facts["examples"] / config.batch_size
        self.rate = self._rate()
        self.schedule_depends_on_steps = schedules.depends_on_steps(config.optimizer)
        self.optimizer = fine_tuner(self.rate, self.rates()["peak"], config.weight_decay, frozen)
        self.predictor = Predictor(
            self.network,
            self.preprocess,
            devices,
            batch_size=devices.round_up(config.eval.batch_size or config.batch_size),
            flip=config.eval.flip,
        )

    def _backbone(self, frozen: int) -> nn.Module:
        config, name, size = self.config, self.config.model.backbone, self.image_shape[:2]
        spec = modules.Spec((*size, 3), self.classes, self.dtype, config, self.devices.kind)
        backbone = modules.build(BACKBONES, name, spec)
        if name in BACKBONES.built_in:
            return backbone.clone(frozen=frozen)
        images = jax.ShapeDtypeStruct((config.batch_size, *spec.shape), jnp.float32)
        what, features = f"The backbone {name!r}", (config.batch_size, None)
        variables = modules.check(backbone, what, "(images, train)", (images,), features)
        with user_code.reporting_faults(f"{what} may draw random numbers only in training"):
            jax.eval_shape(lambda *inputs: backbone.apply(*inputs, False), variables, images)
        return backbone

    def _rate(self) -> Rate:
        config, rate = self.config, self.config.rate
        if config.optimizer.schedule != "ramp_decay":
            schedule = functools.partial(schedules.rate_schedule, config.optimizer, config.steps)
            return lambda step, peak: schedule(peak)(step)
        epoch_steps = rate.epoch_steps or self.epoch_steps
        return RampThenDecay(
            rate.floor, rate.ramp_epochs, rate.hold_epochs, rate.decay, epoch_steps
        )

    @staticmethod
    def open_data(config: ConfigDict) -> LabelledImages:
        return LabelledImages.open(config)

    @staticmethod
    def assumed_facts(config: ConfigDict) -> Facts:
        """Sizes like those of Kaggle's flowers."""
        classes = config.data.num_classes or len(listed_class_weights(config)) or 104
        return {
            "class_names": list(map(str, range(classes))),
            "multi_label": False,
            "channels": config.data.channels or 3,
            "examples": 12_800,
            "held_out": 0,
            "fingerprint": "",
        }

    def augmentations(self) -> list[str]:
        augment = self.config.augment
        kinds = {"mirroring": augment.flip, "cropping": augment.min_crop < 1}
        kinds |= {"colour jitter": augment.jitter, "mixup": augment.mixup, "CutMix": augment.cutmix}
        return [name for name, is_used in kinds.items() if is_used]

    def batch_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        flags = jax.ShapeDtypeStruct((self.config.batch_size, self.classes), jnp.int32)
        return super().batch_shapes() | ({"label": flags} if self.facts["multi_label"] else {})

    def init_state(self, key: jax.Array) -> State:
        images = jnp.zeros((1, *self.image_shape[:2], 3))
        _, variables = modules.initialize(self.network, key, images, False)
        player = Player.create(variables, self.optimizer)
        # The first update sets the peak, so that this program is the same at any rate.
        return {self.inference_player: with_peak(player, jnp.float32(0))}

    def pretrained(self) -> dict[str, Weights]:
        name, source = self.config.model.backbone, weights_source(self.config)
        if not source:
            _log.info("Training %s from scratch.", name)
            return {}
        try:
            load = load_dinov2_backbone if name.startswith("dinov2") else load_timm
            weights = load(name, source)
        except UserError as error:
            raise UserError(
                f"{error}\nThe setting is config.model.weights; 'none' trains from scratch."
            ) from error
        _log.info("Starting from %s (SHA-256 %s).", source, weights.sha256[:12])
        variables = {kind: {"backbone": tree} for kind, tree in weights.variables.items()}
        return {self.inference_player: variables}

    def describe_pretrained(self) -> str:
        return weights_source(self.config)

    def warm_start(self, players: dict[str, Weights], facts: Facts) -> dict[str, Weights]:
        if all(facts[key] == self.facts[key] for key in ("class_names", "multi_label")):
            return players
        _log.info("The earlier run had other classes, so the head starts afresh.")
        weights = players[self.inference_player]
        body = {name: params for name, params in weights["params"].items() if name != "head"}
        return {self.inference_player: weights | {"params": body}}

    def schedule(self) -> list[base.Update]:
        return [base.Update(self.inference_player, self._update, takes_rates=True)]

    def rates(self) -> Rates:
        return {"peak": self.config.rate.peak * (self.config.rate.replicas or self.devices.count)}

    def resumed(self, state: State, saved_config: Mapping[str, Any]) -> State:
        """The stored peak stays if only the number of devices has changed."""
        if all(saved_config["rate"][key] == self.config.rate[key] for key in ("peak", "replicas")):
            return state
        peak = self.devices.replicate(np.float32(self.rates()["peak"]))
        return {self.inference_player: with_peak(state[self.inference_player], peak)}

    def _update(
        self, state: State, batch: Batch, key: jax.Array, rates: Rates | None = None
    ) -> tuple[State, Metrics]:
        player: Tree = state[self.inference_player]
        stored, first = player.optimizer_state.hyperparams["peak"], (rates or self.rates())["peak"]
        player = with_peak(player, jnp.where(stored > 0, stored, first))
        images, labels = self.augment(batch["image"], key, self.devices), batch["label"]
        targets = jnp.float32(labels) if labels.ndim == 2 else jax.nn.one_hot(labels, self.classes)
        images, targets = self.mix(images, targets, key, self.devices)

        @functools.partial(jax.value_and_grad, has_aux=True)
        def loss_and_gradients(params: Tree) -> tuple[jax.Array, tuple[jax.Array, Tree]]:
            variables = {"params": params, **player.stats}
            logits, stats, sown = modules.apply_training(self.network, variables, key, images)
            return self.loss(logits, targets) + (0 if sown is None else sown), (logits, stats)

        (loss, (logits, stats)), gradients = loss_and_gradients(player.params)
        metrics = {
            "loss": loss,
            "accuracy": scores.accuracy(logits, targets, self.facts["multi_label"]),
            "learning_rate": next_rate(self.rate, player.optimizer_state),
        }
        gradients = self.devices.constrain_gradients(gradients, self.config.shard_parameters)
        player = player.apply_gradients(gradients, self.optimizer)
        return {self.inference_player: player.with_stats(stats)}, metrics

    def scored_images(self) -> tuple[ImageSource, np.ndarray, int] | None:
        """The images to score on, their labels, and how many more were left out as trained on."""
        if (given := self.held_out_images(LabelledImages)) is None:
            return None
        if not len(source := self.unseen(given)):
            raise UserError(
                f"All the {given.describe()} are also trained on, so a score on them would "
                "mislead. Score on other images, or train with --mode=train."
            )
        return source, in_model_numbering(source, self.facts), len(given) - len(source)

    def evaluation_flops(self) -> float:
        weights = self.state_shapes[self.inference_player].variables
        image = np.zeros((1, *self.image_shape), np.uint8)
        return _ASSUMED_HELD_OUT * flops_of(self.predictor.logits, weights, image)

    def remark_on(self, data: base.TrainingData) -> None:
        super().remark_on(data)
        if hint := self._hint_for_uneven_classes():
            _log.info("%s", hint)

    def _hint_for_uneven_classes(self) -> str:
        source = None if self.config.class_weights else self.trained_on
        if source is None or source.labels is None or source.multi_label:
            return ""
        counts = np.unique(source.labels, return_counts=True)[1]
        return (
            f"The classes are uneven, with {counts.min():,} to {counts.max():,} training images, "
            "so the rare ones may never be guessed. Training with --config.class_weights=balanced "
            "gives each class the same weight."
        ) * bool(counts.max() >= _UNEVEN * counts.min())

    def evaluator(self, keep_mistakes: KeepMistakes | None = None) -> base.Evaluator | None:
        if (scored := self.scored_images()) is None:
            return None
        (source, labels, shared), names = scored, self.facts["class_names"]
        details = {"eval/shared_with_training": shared} if self.trained_on else {}
        make_report = scores.flag_report if source.multi_label else scores.class_report
        origin = {"eval/split": source.split, "eval/fingerprint": source.fingerprint}
        method = origin | {
            "eval/flip": self.config.eval.flip,
            "eval/preprocess": self.preprocess.identity,
        }

        def evaluate(weights: Weights) -> base.Report:
            logits = self.predictor.source_logits(weights, source)
            report = make_report(logits, labels, names)
            if keep_mistakes:
                keep_mistakes(mistakes.find(logits, labels, names), source)
            return dataclasses.replace(report, method=method, details={**report.details, **details})

        reference = source.describe()
        if not source.multi_label:
            commonest = np.full_like(labels, np.bincount(labels).argmax())
            counts = Counts.of_classes(labels, commonest, len(names))
            return base.Evaluator(
                evaluate,
                "eval/macro_f1",
                True,
                reference,
                baselines=lambda: {"commonest": counts.macro(counts.f1)},
                advice=self._hint_for_uneven_classes(),
            )
        if np.ptp(labels, axis=0).any():
            return base.Evaluator(
                evaluate, "eval/mean_auc", True, reference, baselines=lambda: {"chance": 0.5}
            )
        _log.warning("No flag varies within %s, so it has no AUC.", source.name)
        return base.Evaluator(evaluate, "eval/loss", False, reference)

    def model(self, weights: Weights) -> ClassifierModel:
        return ClassifierModel(self, weights, self.predictor)
