"""The classifier's keys. The defaults are the recipe for Kaggle's flowers on eight replicas."""

from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.settings import checks, images, shared
from jaxgan.settings.backbones import DEFAULT_WEIGHTS

# A value of model.freeze, by the number of stages that it freezes.
FREEZE = ("none", "stem", "stage1", "stage2", "stage3", "backbone")


def defaults() -> ConfigDict:
    config = shared.defaults("classifier", steps=2000, batch_size=128)
    config.log_every = 20
    config.eval_every = 100
    config.checkpoint_every = 100
    config.data = images.defaults(source="tfrecords-jpeg-224x224", image_size=224)
    config.data.holdout = 0.1
    config.model = shared.group(backbone="densenet201", weights="imagenet", freeze="none")
    config.augment = shared.group(flip=True, min_crop=1.0, jitter=0.0)
    config.rate = shared.group(
        floor=1e-5,
        peak=5e-5,
        replicas=0,
        ramp_epochs=5.0,
        hold_epochs=0.0,
        decay=0.8,
        epoch_steps=0,
    )
    config.weight_decay = 0.0
    config.label_smoothing = 0.0
    config.eval = shared.group(batch_size=0, flip=False)
    return config


def weights_source(config: ConfigDict) -> str:
    """The Hugging Face name, folder or file to start from; empty to start from scratch."""
    named = {"imagenet": DEFAULT_WEIGHTS[config.model.backbone], "none": ""}
    return named.get(config.model.weights, config.model.weights)


def check(config: ConfigDict) -> None:
    images.check(config)
    checks.at_least(config, 32, "data.image_size")  # A backbone halves it five times.
    checks.one_of(config, tuple(DEFAULT_WEIGHTS), "model.backbone")
    checks.one_of(config, FREEZE, "model.freeze")
    checks.within(config, 0, 1, "data.holdout", "augment.jitter", "label_smoothing")
    checks.require(
        config, lambda x: 0 < x <= 1, "above 0 and at most 1", "augment.min_crop", "rate.decay"
    )
    checks.positive(config, "rate.peak")
    checks.at_least(config, 0, "rate.floor", "rate.replicas", "rate.epoch_steps")
    checks.at_least(config, 0, "rate.ramp_epochs", "rate.hold_epochs")
    checks.at_least(config, 0, "weight_decay", "eval.batch_size")
    if config.model.freeze != "none" and not weights_source(config):
        raise UserError(
            f"config.model.freeze is {config.model.freeze!r}, which would freeze random weights. "
            "To train from scratch, add --config.model.freeze=none."
        )
