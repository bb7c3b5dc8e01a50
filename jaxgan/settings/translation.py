"""The keys of the translation task: those of a GAN, with pictures in place of its noise."""

from ml_collections import ConfigDict

from jaxgan import registry
from jaxgan.errors import UserError
from jaxgan.settings import checks, gan, images, shared
from jaxgan.settings.values import Derived

MAXIMA = gan.MAXIMA | {"cycle.pool": 10_000, "augment.jitter": images.MAX_IMAGE_SIZE}


def defaults() -> ConfigDict:
    """What pix2pix and CycleGAN have in common."""
    config = gan.defaults()
    del config.health, config.pair_labels
    del config.average.standing_batches, config.heads.energy, config.reconstruction.noise
    config.update(task="translation", batch_size=1, steps=80_000, reuse_fakes=True)
    config.update(loss="vanilla", preview_size=6, eval_early=False)
    config.checkpoint_every = config.eval_every = config.sample_every = 4000
    config.data.update(source="", image_size=256, fit="stretch", use_labels=False, holdout=0.1)
    config.data.update(paired=True, swap=False, target="", eval_target="")
    config.data.update(target_channels=0, target_pixel_range="")
    del config.model
    config.model = shared.group(networks="unet", options={}, width=64, critic_width=0)
    config.optimizer.update(generator_lr=2e-4, critic_lr=2e-4, beta1=0.5, schedule="late_linear")
    config.average.decay = 0.0
    config.augment.update(flip=True, jitter=30, crop=0)
    config.cycle = shared.group(weight=0.0, identity=0.0, pool=50)
    config.content = shared.group(features=0.0, colours=0.0)
    config.eval.samples = 1000
    return config


def use_laptop_recipe(config: ConfigDict) -> None:
    """Light networks on small crops, taught by heads on a frozen ResNet-18."""
    config.update(batch_size=4, loss="hinge")
    config.data.update(fit="crop", in_memory=True)
    config.model.update(networks="light", width=16)
    config.heads.update(backbone="resnet18", weight=3.0)
    config.optimizer.update(generator_lr=8e-4, critic_lr=6e-4, beta1=0.0, beta2=0.99)
    config.optimizer.schedule = "linear"
    config.average.decay = 0.995
    use_laptop_scores(config)


def use_laptop_scores(config: ConfigDict) -> None:
    config.eval.update(features="dinov2", samples=100, real_samples=300, batch_size=10)
    config.eval.weights = Derived(
        lambda features: registry.BACKBONE_WEIGHTS["dinov2_small"] if features == "dinov2" else "",
        config.eval.get_ref("features"),
    )


def load_size(config: ConfigDict) -> tuple[int, int]:
    """The size to which a training picture is brought, before it is cropped."""
    height, width = images.size(config.data)
    return height + config.augment.jitter, width + config.augment.jitter


def crop_size(config: ConfigDict) -> tuple[int, int]:
    crop = config.augment.crop
    return (crop, crop) if crop else images.size(config.data)


def check(config: ConfigDict) -> None:
    gan.check_training(config)
    registry.TRANSLATORS.require(config.model.networks, "model.networks")
    checks.one_of(config, (0, 1, 3, 4), "data.target_channels")
    images.pixel_range(config.data, "target_pixel_range")
    checks.at_least(config, 1, "model.width")
    checks.at_least(config, 0, "model.critic_width", "augment.jitter", "cycle.pool")
    checks.within(config, 0, min(load_size(config)) + 1, "augment.crop")
    unpaired = ("cycle.weight", "cycle.identity", "content.features", "content.colours")
    checks.at_least(config, 0, *unpaired)
    if config.data.paired:
        require_off(config, "the pictures are paired", *unpaired, "augment.kinds")
    else:
        require_off(
            config, "no input has a target", "reconstruction.pixels", "reconstruction.features"
        )
        if not (config.cycle.weight or any(config.content.values()) or any(config.terms.values())):
            raise UserError(
                "Nothing ties a result to its input, so the generator would learn to ignore that. "
                "Set config.cycle.weight or config.content.features."
            )
    if not config.heads.backbone:
        require_off(config, "there is no config.heads.backbone", "content.features")
    if not config.cycle.weight:
        require_off(config, "there is no config.cycle.weight", "cycle.identity")
        return
    require_off(config, "a cycle has one update for all its networks", "penalty.separate")
    if not config.reuse_fakes or config.critic_steps > 1:
        raise UserError(
            "A cycle has one update for all its networks, so config.reuse_fakes must be true and "
            "config.critic_steps 1."
        )


def require_off(config: ConfigDict, because: str, *keys: str) -> None:
    for key in filter(config.__getitem__, keys):
        raise UserError(f"config.{key} is {config[key]!r}, but {because}. Turn it off.")
