"""The classifier's keys. The defaults are the recipe for Kaggle's flowers on eight replicas."""

import contextlib
import math

from ml_collections import ConfigDict

from jaxgan import registry
from jaxgan.errors import UserError
from jaxgan.settings import checks, images, limits, shared

# A value of model.freeze, by the number of stages that it freezes.
FREEZE = ("none", "stem", "stage1", "stage2", "stage3", "backbone")
MAXIMA = {"rate.epoch_steps": limits.MAX_STEPS, "rate.replicas": 100_000}


def defaults() -> ConfigDict:
    config = shared.defaults("classifier", steps=2000, batch_size=128)
    config.log_every = 20
    config.eval_every = 100
    config.checkpoint_every = 100
    config.data = images.defaults(source="tfrecords-jpeg-224x224", image_size=224)
    config.data.update(holdout=0.1, folds=0, fold=0)
    config.model = shared.group(
        backbone="densenet201", weights="imagenet", freeze="none", options={}
    )
    config.augment = shared.group(flip=False, min_crop=1.0, jitter=0.0, mixup=0.0, cutmix=0.0)
    config.rate = shared.group(
        floor=1e-5,
        peak=5e-5,
        replicas=0,
        ramp_epochs=5.0,
        hold_epochs=0.0,
        decay=0.8,
        epoch_steps=0,
    )
    config.optimizer = shared.group(schedule="ramp_decay", warmup_steps=0)
    config.weight_decay = 0.0
    config.label_smoothing = 0.0
    config.class_weights = ""
    config.eval = shared.group(batch_size=0, flip=False)
    return config


def weights_source(config: ConfigDict) -> str:
    """The Hugging Face name, folder or file to start from; empty to start from scratch."""
    named = {"imagenet": registry.BACKBONE_WEIGHTS.get(config.model.backbone, ""), "none": ""}
    return named.get(config.model.weights, config.model.weights)


def listed_class_weights(config: ConfigDict) -> list[float]:
    """The numbers in `class_weights`, of which "" and "balanced" have none."""
    if config.class_weights in ("", "balanced"):
        return []
    with contextlib.suppress(ValueError):
        weights = [float(each) for each in config.class_weights.split(",")]
        if all(0 <= each < math.inf for each in weights) and any(weights):
            return weights
    raise UserError(
        f"config.class_weights is {config.class_weights!r}, but must be 'balanced', or a number "
        "from 0 up for each class, as in 1,2.5,1."
    )


def check(config: ConfigDict) -> None:
    images.check(config)
    shared.check_schedule(config, "ramp_decay")
    _check_backbone(config)
    checks.within(config, 0, 1, "augment.jitter", "label_smoothing")
    checks.require(
        config, lambda x: 0 < x <= 1, "above 0 and at most 1", "augment.min_crop", "rate.decay"
    )
    checks.positive(config, "rate.peak")
    checks.at_least(config, 0, "rate.floor", "rate.replicas", "rate.epoch_steps")
    checks.at_least(config, 0, "rate.ramp_epochs", "rate.hold_epochs")
    checks.at_least(config, 0, "weight_decay", "eval.batch_size", "augment.mixup", "augment.cutmix")
    listed_class_weights(config)
    checks.require(config, lambda n: n == 0 or 2 <= n <= 100, "0, or from 2 to 100", "data.folds")
    wanted = "from 0 to one less than config.data.folds, which must be set too"
    checks.require(config, lambda n: 0 <= n < max(config.data.folds, 1), wanted, "data.fold")
    if config.optimizer.schedule == "ramp_decay" and config.optimizer.warmup_steps:
        raise UserError(
            "The schedule 'ramp_decay' warms up over config.rate.ramp_epochs. To use "
            "config.optimizer.warmup_steps, set config.optimizer.schedule to one of "
            f"{', '.join(shared.SCHEDULES)}."
        )


def _check_backbone(config: ConfigDict) -> None:
    registry.BACKBONES.require(config.model.backbone, "model.backbone")
    checks.one_of(config, FREEZE, "model.freeze")
    if config.data.channels == 4:
        raise UserError(
            "config.data.channels is 4, but a classifier's backbone takes no alpha channel. "
            "Leave the key out, and it sees transparent images on white."
        )
    if config.model.backbone in registry.BACKBONES.built_in:
        checks.at_least(config, 32, *images.size_keys(config.data))  # These halve it five times.
        _check_origin_of_weights(config)
    elif weights_source(config):
        raise UserError(
            f"config.model.weights reads timm's files for the built-in backbones only. Start "
            f"{config.model.backbone!r} from config.warm_start, or load weights in its module."
        )
    if config.model.freeze != "none" and not weights_source(config):
        raise UserError(
            f"config.model.freeze is {config.model.freeze!r}, which would freeze random weights. "
            "To train from scratch, add --config.model.freeze=none."
        )


def _check_origin_of_weights(config: ConfigDict) -> None:
    """EfficientNet's two kinds of weights have the same tensors, so only their names differ."""
    name, source = config.model.backbone, weights_source(config)
    if not name.startswith("efficientnet") or "from_tensorflow" in config.model.options:
        return
    is_port = "tf_efficientnet" in source
    if "efficientnet" in source and is_port != ("/tf_" in registry.BACKBONE_WEIGHTS[name]):
        raise UserError(
            f"By its name, {source} was trained in {'TensorFlow' if is_port else 'PyTorch'}, "
            f"whose padding {name} does not use by default. Add "
            f"--config.model.options.from_tensorflow={is_port}."
        )
