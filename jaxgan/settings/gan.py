"""The keys of the GAN task. The defaults are TF-GAN's Self-Attention GAN, but for its resize."""

from ml_collections import ConfigDict

from jaxgan import registry
from jaxgan.errors import UserError
from jaxgan.settings import checks, gan_sizes, images, limits, scoring, shared
from jaxgan.settings.values import Derived

AUGMENT_KINDS = {
    "diffaugment": ("colour", "translation", "cutout"),
    "ada": ("blit", "geometry", "colour", "cutout"),
}
MAXIMA = {
    **dict.fromkeys(("average.half_life", "burn_in.images", "augment.ramp_images"), 2_000_000_000),
    **dict.fromkeys(("model.width", "model.critic_width", "heads.width"), 2048),
    **dict.fromkeys(("model.z_dim", "model.shared_embedding"), 16_384),
    "critic_steps": 1000,
    "accumulate": 4096,
    "average.standing_batches": 10_000,
    "penalty.path_every": limits.MAX_STEPS,
    "eval.samples": 10_000_000,
    "eval.real_samples": 100_000_000,
}


def defaults() -> ConfigDict:
    config = shared.defaults("gan", steps=999_999, batch_size=1024)
    config.data = images.defaults(source="tfds:imagenet2012", image_size=128)
    config.eval = scoring.defaults()
    config.loss = "hinge"
    config.critic_steps = 1
    config.generator_first = False
    config.fresh_batch = False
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
    config.optimizer.update(schedule="constant", warmup_steps=0, weight_decay=0.0)
    # The exponential moving average (EMA) of the generator's weights.
    config.average = shared.group(decay=0.999, standing_batches=16, half_life=0, ramp=0.0)
    config.penalty = shared.group(gradient=0.0, clip=0.0, r1=0.0, r2=0.0, every=16, lecam=0.0)
    config.penalty.update(path=0.0, path_every=4, separate=False)
    config.augment = shared.group(
        flip=False, kinds=(), strength=1.0, target=0.0, ramp_images=500_000
    )
    config.augment.update(pipeline="diffaugment", colour_share=1.0)
    config.heads = shared.group(backbone="", weights="", weight=1.0, energy=0.0, width=64, lr=1e-3)
    config.heads.maps = 3
    config.reconstruction = shared.group(pixels=0.0, features=0.0, noise=0.005)
    config.terms = {}  # The weight of each registered term, by its name.
    config.burn_in = shared.group(images=0, rate_factor=1.0, beta2=0.9, penalty_factor=1.0)
    config.health = shared.group(grace_steps=500, min_variety=0.15, max_accuracy=0.98, rollbacks=0)
    config.health.min_spacing = 0.5
    return config


def resize_imagenet_as_tfgan(config: ConfigDict) -> None:
    """TF-GAN's resize aliases, so it is kept only where its published scores can be matched."""
    config.data.resize = Derived(
        lambda source: "tfgan" if "imagenet2012" in source else "antialias",
        config.data.get_ref("source"),
    )


def use_fashion_sample(config: ConfigDict) -> None:
    """A small model on the packaged images, scored with no download."""
    config.data.source = "builtin:fashion_mnist"
    config.data.image_size = 32
    config.batch_size = 32
    config.model.width = 16
    config.model.z_dim = 64
    config.average.decay = 0.99
    config.eval.features = "swd"
    config.eval.samples = config.eval.real_samples = 1000
    config.eval.batch_size = 100
    config.log_every = 50
    config.checkpoint_every = config.eval_every = config.sample_every = 200


def use_laptop_sizes(config: ConfigDict) -> None:
    """Small batches of the user's own images at 32 px, scored with no download."""
    config.data.update(image_size=32, in_memory=True)
    config.batch_size = 16
    config.reuse_fakes = True
    config.generator_first = False
    config.augment.flip = True
    config.eval.update(features="swd", samples=1000, real_samples=1000, batch_size=100)
    config.log_every = 100
    config.checkpoint_every = config.eval_every = config.sample_every = 1000


def pixels(config: ConfigDict) -> Derived:
    """The pixels in an image, for a recipe whose other settings follow the size."""
    sides = (config.data.get_ref(f"image_{key}") for key in ("size", "height", "width"))
    return Derived(lambda size, height, width: (height or size) * (width or size), *sides)


def steps_for(config: ConfigDict, images: int) -> Derived:
    return Derived(lambda batch: -(-images // max(batch, 1)), config.get_ref("batch_size"))


def check(config: ConfigDict) -> None:
    if not config.model.z_dim:  # It is checked again once the sizes are known.
        rule = "a workdir or an export, since this config takes its sizes from there (z_dim is 0)"
        checks.require(config, bool, rule, "warm_start")
        return
    check_training(config)
    registry.GANS.require(config.model.blocks, "model.blocks")
    checks.at_least(config, 1, "model.z_dim")
    if config.model.blocks in registry.GANS.built_in:
        _check_built_in_model(config)
    checks.at_least(config, 0, "average.standing_batches", "heads.energy")
    checks.at_least(config, 0, *(f"health.{key}" for key in config.health))
    checks.positive(config, "reconstruction.noise")


def check_training(config: ConfigDict) -> None:
    """The keys that do not depend on what the generator is given."""
    if (updates := config.steps * config.critic_steps) >= 2**31:
        raise UserError(
            f"config.steps times config.critic_steps is {updates:,} updates, but the limit is "
            f"{2**31 - 1:,}."
        )
    images.check(config)
    scoring.check(config)
    shared.check_schedule(config)
    _check_objective(config)
    _check_heads_and_reconstruction(config)
    checks.one_of(config, ("adam", "rmsprop", "muon"), "optimizer.name")
    checks.positive(config, "optimizer.generator_lr", "optimizer.critic_lr", "optimizer.epsilon")
    checks.within(config, 0, 1, "optimizer.beta1", "optimizer.beta2", "average.decay")
    checks.at_least(config, 0, "optimizer.weight_decay")
    checks.at_least(config, 1, "critic_steps", "accumulate")
    checks.within(config, 0, 4097, "preview_size")
    checks.one_of(
        config, ("auto", "literal", "dilated", "transposed", "phases", "products"), "folding"
    )
    checks.at_least(config, 0, "average.half_life", "average.ramp", "burn_in.images")
    checks.positive(config, "burn_in.rate_factor", "burn_in.penalty_factor")
    checks.within(config, 0, 1, "burn_in.beta2")
    if config.reuse_fakes and config.fresh_batch:
        raise UserError(
            "config.reuse_fakes updates the critic and the generator on one batch, so it cannot "
            "go with config.fresh_batch. Set one of them to false."
        )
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
    if model.blocks not in ("residual", "plain", "skip", "modulated"):
        return  # The other networks' builders check their options.
    if model.blocks != "residual" and model.attention:
        raise UserError(
            f"{model.blocks.title()} blocks have no attention. Add --config.model.attention=false."
        )
    if model.blocks == "modulated" and (model.shared_embedding or model.hierarchical_noise):
        raise UserError(
            "Modulated blocks already see the class and all the noise. Add "
            "--config.model.shared_embedding=0 --config.model.hierarchical_noise=false."
        )
    norms = ("bounded", "exact", "none")
    checks.one_of(config, norms, "model.spectral_norm", "model.critic_spectral_norm")
    gan_sizes.check_attention_and_noise(config)


def _check_heads_and_reconstruction(config: ConfigDict) -> None:
    # DINOv2 is not on offer: it judges the samples, and training against it would flatter them.
    checks.one_of(config, ("", *scoring.RESNETS), "heads.backbone")
    checks.positive(config, "heads.weight", "heads.lr")
    checks.at_least(config, 2, "heads.width")
    checks.within(config, 1, 4, "heads.maps")
    checks.at_least(config, 0, "reconstruction.pixels", "reconstruction.features")
    if config.reconstruction.features and not config.heads.backbone:
        raise UserError(
            "config.reconstruction.features compares the features that the heads see, but there "
            "are no heads. Set it to 0, or add --config.heads.backbone=resnet18."
        )


def _check_objective(config: ConfigDict) -> None:
    registry.LOSSES.require(config.loss, "loss")
    for name in config.terms:
        registry.TERMS.require(name, "terms")
    weights = [f"terms.{name}" for name in config.terms]
    checks.require(config, lambda value: type(value) in (int, float), "a number", *weights)
    checks.at_least(config, 0, *weights, *(f"penalty.{key}" for key in config.penalty))
    checks.at_least(config, 1, "penalty.every", "penalty.path_every", "augment.ramp_images")
    checks.within(config, 0, 1, "augment.target")
    shares = "augment.strength", "augment.colour_share"
    checks.require(config, lambda value: 0 <= value <= 1, "from 0 to 1", *shares)
    checks.one_of(config, AUGMENT_KINDS, "augment.pipeline")
    kinds = AUGMENT_KINDS[config.augment.pipeline]
    rule = f"some of {', '.join(sorted(kinds))} when augment.pipeline is {config.augment.pipeline}"
    checks.require(config, set(kinds).issuperset, rule, "augment.kinds")
    bounded = config.model.get("critic_spectral_norm", "none") != "none"
    if config.loss == "wasserstein" and not (
        bounded or config.penalty.gradient or config.penalty.clip
    ):
        raise UserError(
            "The Wasserstein loss diverges with an unconstrained critic. Set "
            "config.penalty.gradient, config.penalty.clip or config.model.critic_spectral_norm."
        )
