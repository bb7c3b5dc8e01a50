"""The keys of the GAN task. The defaults are TF-GAN's Self-Attention GAN."""

from ml_collections import ConfigDict

from jaxgan import registry
from jaxgan.errors import UserError
from jaxgan.settings import checks, gan_sizes, images, scoring, shared


def defaults() -> ConfigDict:
    config = shared.defaults("gan", steps=999_999, batch_size=1024)
    config.data = images.defaults(source="tfds:imagenet2012", image_size=128)
    config.data.resize = "tfgan"
    config.eval = scoring.defaults()
    config.loss = "hinge"
    config.critic_steps = 1
    config.pair_labels = False
    config.preview_size = 0
    config.accumulate = 1
    config.reuse_fakes = False
    config.remat = False
    config.folding = "auto"
    config.model = shared.group(
        blocks="residual",
        options={},
        width=64,
        critic_width=0,
        z_dim=128,
        conditional=True,
        attention=True,
        attention_size=0,
        spectral_norm="bounded",
        critic_spectral_norm="bounded",
        shared_embedding=0,
        hierarchical_noise=False,
        orthogonal_init=False,
        batch_deviation=False,
    )
    config.optimizer = shared.group(
        name="adam", generator_lr=1e-4, critic_lr=4e-4, beta1=0.0, beta2=0.999, epsilon=1e-8
    )
    config.optimizer.update(schedule="constant", warmup_steps=0)
    # The exponential moving average (EMA) of the generator's weights.
    config.average = shared.group(decay=0.999, standing_batches=16)
    config.penalty = shared.group(gradient=0.0, clip=0.0, r1=0.0, r2=0.0, every=16, lecam=0.0)
    config.augment = shared.group(
        flip=False, kinds=(), strength=1.0, target=0.0, ramp_images=500_000
    )
    config.health = shared.group(grace_steps=500, min_variety=0.15, max_accuracy=0.98, rollbacks=0)
    return config


def use_fashion_sample(config: ConfigDict) -> None:
    """A small model on the packaged images, scored with no download."""
    config.data.source = "builtin:fashion_mnist"
    config.data.image_size = 32
    config.data.resize = "antialias"
    config.batch_size = 32
    config.model.width = 16
    config.model.z_dim = 64
    config.average.decay = 0.99
    config.eval.features = "swd"
    config.eval.samples = config.eval.real_samples = 1000
    config.eval.batch_size = 100
    config.log_every = 50
    config.checkpoint_every = config.eval_every = config.sample_every = 200


def check(config: ConfigDict) -> None:
    images.check(config)
    scoring.check(config)
    shared.check_schedule(config)
    registry.GANS.require(config.model.blocks, "model.blocks")
    checks.at_least(config, 1, "model.z_dim")
    if config.model.blocks in registry.GANS.built_in:
        _check_built_in_model(config)
    _check_objective(config)
    checks.one_of(config, ("adam", "rmsprop"), "optimizer.name")
    checks.positive(config, "optimizer.generator_lr", "optimizer.critic_lr", "optimizer.epsilon")
    checks.within(config, 0, 1, "optimizer.beta1", "optimizer.beta2", "average.decay")
    checks.at_least(config, 1, "critic_steps", "accumulate")
    checks.at_least(config, 0, "average.standing_batches")
    checks.at_least(config, 0, *(f"health.{key}" for key in config.health))
    checks.within(config, 0, 4097, "preview_size")
    checks.one_of(config, ("auto", "literal", "dilated", "phases", "products"), "folding")
    if config.reuse_fakes and config.accumulate > 1:
        raise UserError(
            "config.reuse_fakes keeps the whole batch's activations, which config.accumulate "
            "exists to avoid. Choose one of them."
        )


def _check_built_in_model(config: ConfigDict) -> None:
    model = config.model
    gan_sizes.check_size(config)
    checks.at_least(config, 1, "model.width")
    checks.at_least(config, 0, "model.critic_width", "model.shared_embedding")
    if model.blocks == "plain" and model.attention:
        raise UserError("Plain blocks have no attention. Add --config.model.attention=false.")
    norms = ("bounded", "exact", "none")
    checks.one_of(config, norms, "model.spectral_norm", "model.critic_spectral_norm")
    gan_sizes.check_attention_and_noise(config)


def _check_objective(config: ConfigDict) -> None:
    registry.LOSSES.require(config.loss, "loss")
    checks.at_least(config, 0, *(f"penalty.{key}" for key in config.penalty))
    checks.at_least(config, 1, "penalty.every", "augment.ramp_images")
    checks.within(config, 0, 1, "augment.target")
    checks.require(config, lambda value: 0 <= value <= 1, "from 0 to 1", "augment.strength")
    kinds = {"colour", "translation", "cutout"}
    checks.require(config, kinds.issuperset, f"some of {', '.join(sorted(kinds))}", "augment.kinds")
    bounded = config.model.critic_spectral_norm != "none"
    if config.loss == "wasserstein" and not (
        bounded or config.penalty.gradient or config.penalty.clip
    ):
        raise UserError(
            "The Wasserstein loss diverges with an unconstrained critic. Set "
            "config.penalty.gradient, config.penalty.clip or config.model.critic_spectral_norm."
        )
