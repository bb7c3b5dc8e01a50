"""A GAN for 1,000 to 10,000 photos. Name their folder with --config.data.source.

:quick is at 32 px, for a laptop.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, gan


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick")
    config = gan.defaults()
    config.steps = 100_000
    config.batch_size = 32
    config.reuse_fakes = True
    config.data.source = ""
    config.data.image_size = 64
    config.data.resize = "antialias"
    config.data.in_memory = True

    config.model.blocks = "plain"
    config.model.width = 32
    config.model.critic_width = 16
    config.model.z_dim = 64
    config.model.attention = False
    config.model.batch_deviation = True
    config.model.spectral_norm = config.model.critic_spectral_norm = "none"

    config.loss = "relativistic"
    config.penalty.r1 = config.penalty.r2 = 0.1
    config.penalty.every = 8
    config.optimizer.generator_lr = config.optimizer.critic_lr = 1e-3
    config.optimizer.beta2 = 0.99

    # Beyond mirroring, it sets in only once the critic starts to learn the images by heart.
    config.augment.flip = True
    config.augment.kinds = ("colour", "translation", "cutout")
    config.augment.strength = 0.0
    config.augment.target = 0.8
    config.augment.ramp_images = 100_000

    config.eval.features = "swd"
    config.eval.samples = config.eval.real_samples = 2000
    config.eval.batch_size = 100
    config.log_every = 500
    config.checkpoint_every = config.eval_every = config.sample_every = 2000
    if variant == "quick":
        config.steps = 30_000
        config.batch_size = 16
        config.data.image_size = 32
        config.model.width = 24
        config.penalty.r1 = config.penalty.r2 = 0.05
    return config
