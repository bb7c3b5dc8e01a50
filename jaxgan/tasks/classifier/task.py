"""The classifier as the loop sees it."""

import dataclasses
import functools
import logging

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data.timm_weights import load_timm
from jaxgan.devices import Devices, Tree
from jaxgan.errors import UserError
from jaxgan.models.backbones import Classifier, backbone
from jaxgan.settings.classifier import FREEZE, weights_source
from jaxgan.tasks import base, descriptions
from jaxgan.tasks.base import Batch, Facts, Metrics, State, Weights
from jaxgan.tasks.classifier import scores
from jaxgan.tasks.classifier.augmentation import Augmentation
from jaxgan.tasks.classifier.data import LabelledImages, open_scored_images
from jaxgan.tasks.classifier.model import ClassifierModel
from jaxgan.tasks.classifier.optimizer import RampThenDecay, fine_tuner, next_rate
from jaxgan.tasks.classifier.predictor import Predictor
from jaxgan.tasks.images import preprocess_for
from jaxgan.tasks.player import Player

_log = logging.getLogger(__name__)


class ClassifierTask(base.Task):
    served = "classifier"

    def __init__(self, config: ConfigDict, facts: Facts, devices: Devices) -> None:
        super().__init__(config, facts, devices)
        frozen = FREEZE.index(config.model.freeze)
        self.network = Classifier(
            backbone(config.model.backbone, self.dtype, frozen), len(facts["class_names"])
        )
        self.augment = Augmentation(**config.augment)
        rate = config.rate
        epoch_steps = rate.epoch_steps or facts["examples"] / config.batch_size
        self.rate = RampThenDecay(
            rate.floor, rate.ramp_epochs, rate.hold_epochs, rate.decay, epoch_steps
        )
        peak = rate.peak * (rate.replicas or devices.count)
        self.optimizer = fine_tuner(self.rate, peak, config.weight_decay, frozen)
        self.predictor = Predictor(
            self.network,
            preprocess_for(config, facts),
            devices,
            batch_size=devices.round_up(config.eval.batch_size or config.batch_size),
            flip=config.eval.flip,
        )

    @staticmethod
    def open_data(config: ConfigDict) -> LabelledImages:
        return LabelledImages(config)

    @staticmethod
    def assumed_facts(config: ConfigDict) -> Facts:
        """Sizes like those of Kaggle's flowers."""
        return {
            "class_names": [str(number) for number in range(config.data.num_classes or 104)],
            "multi_label": False,
            "channels": config.data.channels or 3,
            "examples": 12_800,
            "held_out": 0,
            "fingerprint": "",
        }

    def describe_data(self) -> str:
        return descriptions.training_images(self.config, self.facts)

    def batch_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        rows, size = self.config.batch_size, self.config.data.image_size
        labels = (rows, self.network.classes) if self.facts["multi_label"] else (rows,)
        return {
            "image": jax.ShapeDtypeStruct((rows, size, size, self.facts["channels"]), jnp.uint8),
            "label": jax.ShapeDtypeStruct(labels, jnp.int32),
        }

    def init_state(self, key: jax.Array) -> State:
        variables = self.network.init(key, jnp.zeros((1, 32, 32, 3)), train=False)
        return {self.served: Player.create(variables, self.optimizer)}

    def pretrained(self) -> dict[str, Weights]:
        name, source = self.config.model.backbone, weights_source(self.config)
        if not source:
            _log.info("Training %s from scratch.", name)
            return {}
        try:
            weights = load_timm(name, source)
        except UserError as error:
            raise UserError(
                f"{error}\nThe setting is config.model.weights; 'none' trains from scratch."
            ) from error
        _log.info("Starting from %s (SHA-256 %s).", source, weights.sha256[:12])
        return {self.served: {kind: {"backbone": x} for kind, x in weights.variables.items()}}

    def describe_pretrained(self) -> str:
        return weights_source(self.config)

    def inherit(self, players: dict[str, Weights], facts: Facts) -> dict[str, Weights]:
        if all(facts[key] == self.facts[key] for key in ("class_names", "multi_label")):
            return players
        _log.info("The earlier run had other classes, so the head starts afresh.")
        weights = players[self.served]
        return {self.served: weights | {"params": {"backbone": weights["params"]["backbone"]}}}

    def schedule(self) -> list[base.Update]:
        return [base.Update(self.served, self._update)]

    def _update(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Metrics]:
        player = state[self.served]
        images, labels = self.augment(batch["image"], key, self.devices), batch["label"]

        @functools.partial(jax.value_and_grad, has_aux=True)
        def loss_and_gradients(params: Tree) -> tuple[jax.Array, tuple[jax.Array, Tree]]:
            variables = {"params": params, **player.stats}
            logits, stats = self.network.apply(variables, images, True, mutable=["batch_stats"])
            loss = scores.cross_entropy(logits, labels, self.config.label_smoothing)
            return loss, (logits, stats)

        (loss, (logits, stats)), gradients = loss_and_gradients(player.params)
        metrics = {
            "loss": loss,
            "accuracy": scores.accuracy(logits, labels),
            "learning_rate": next_rate(self.rate, player.optimizer_state),
        }
        player = player.descend(self.devices.whole(gradients), self.optimizer)
        return {self.served: player.replace(stats=stats)}, metrics

    def evaluator(self) -> base.Evaluator | None:
        opened = open_scored_images(self.config, self.facts)
        if opened is None:
            return None
        source, labels = opened
        make_report = scores.flag_report if source.multi_label else scores.class_report
        origin = {"eval/split": source.split, "eval/fingerprint": source.fingerprint}

        def evaluate(weights: Weights) -> base.Report:
            logits = self.predictor.source_logits(weights, source)
            report = make_report(logits, labels, self.facts["class_names"])
            return dataclasses.replace(report, method=origin)

        reference = descriptions.scored_images(source)
        if self.facts["held_out"] and not self.config.data.eval_source:
            reference += ", held out from training"
        if not source.multi_label:
            return base.Evaluator(evaluate, "eval/macro_f1", True, reference)
        if np.ptp(labels, axis=0).any():
            return base.Evaluator(evaluate, "eval/mean_auc", True, reference)
        _log.warning("No flag varies within %s, so it has no AUC.", source.name)
        return base.Evaluator(evaluate, "eval/loss", False, reference)

    def model(self, weights: Weights) -> ClassifierModel:
        return ClassifierModel(self, weights, self.predictor)
