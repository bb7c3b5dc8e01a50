"""The keys of the upscaling task: a translation's, with a scale and a way to make its inputs."""

from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.settings import checks, images, limits, shared, translation

DEGRADATIONS = ("bicubic", "mild", "severe")
MAXIMA = translation.MAXIMA | dict.fromkeys(
    ("pretrain.steps", "adversarial.wait_steps"), limits.MAX_STEPS
)
# A translation's keys that mean nothing here. Pictures are cropped, and never resized.
_FIXED = [f"data.{key}" for key in ("paired", "fit", "resize", "in_memory", "target_channels")]
_FIXED += ["augment.jitter"]


def defaults() -> ConfigDict:
    """Real-ESRGAN's second stage."""
    config = translation.defaults()
    config.update(task="upscaling", steps=400_000, batch_size=48, loss="non_saturating")
    config.generator_first = True
    config.checkpoint_every = config.eval_every = config.sample_every = 5000
    config.model.update(networks="rrdb", scale=4)
    config.optimizer.update(generator_lr=1e-4, critic_lr=1e-4, beta1=0.9, beta2=0.99)
    config.optimizer.schedule = "constant"
    config.average.decay = 0.999
    config.augment.update(jitter=0, turn=False)
    config.degradation = shared.group(kind="severe", sharpen_targets=True)
    config.pretrain = shared.group(steps=0, rate_factor=2.0)
    config.adversarial = shared.group(weight=0.1, wait_steps=1000)
    config.perceptual = shared.group(weight=1.0, weights="")
    config.reconstruction.pixels = 0.5  # The paper's 1, since pixels here span twice its range.
    return config


def check(config: ConfigDict) -> None:
    translation.check(config)
    usual = defaults()
    for key in _FIXED:
        if config[key] != usual[key]:
            raise UserError(
                f"config.{key} has no meaning for an upscaler, which crops pictures as they are. "
                "Drop it."
            )
    checks.one_of(config, (1, 2, 4), "model.scale")
    checks.one_of(config, (0, 1, 3), "data.channels")
    checks.one_of(config, DEGRADATIONS, "degradation.kind")
    checks.at_least(config, 0, "adversarial.weight", "adversarial.wait_steps", "perceptual.weight")
    checks.at_least(config, 0, "pretrain.steps")
    checks.positive(config, "pretrain.rate_factor", "reconstruction.pixels")
    sizes = "augment.crop", *images.size_keys(config.data)
    checks.require(config, lambda side: side % 8 == 0, "a multiple of 8", *sizes)
    if len(set(translation.crop_size(config))) > 1:
        translation.require_off(config, "the crops are not square", "augment.turn")
    if config.perceptual.weight and min(translation.crop_size(config)) < 32:
        raise UserError("The perceptual term needs crops of 32 px. Raise config.augment.crop.")
    if not config.adversarial.weight:
        of_critic = [f"penalty.{key}" for key in ("gradient", "r1", "r2", "lecam")]
        because = "config.adversarial.weight is 0, so there is no critic"
        translation.require_off(config, because, "heads.backbone", *of_critic)
    if config.data.target:
        return
    translation.require_off(config, "there is no config.data.target", "data.swap")
    if config.model.scale == 1 and config.degradation.kind == "bicubic":
        raise UserError(
            "At scale 1, a bicubic reduction leaves a picture as it is. Name the clean pictures "
            "with --config.data.target, or add --config.degradation.kind=mild."
        )
