"""A GAN for 1,000 to 10,000 photos. Name their folder with --config.data.source.

:quick is at 32 px, for a laptop.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, gan


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick")
    config = gan.defaults()
    config.steps = 50_000
    config.batch_size = 32
    config.pair_labels = True
    config.data.source = ""
    config.data.image_size = 64
    config.data.resize = "antialias"
    config.model.width = 32
    config.model.attention = False
    config.optimizer.generator_lr = 2e-4
    config.optimizer.beta2 = 0.99
    config.augment.flip = True
    config.augment.kinds = ("colour", "translation", "cutout")
    config.eval.features = "swd"
    config.eval.samples = config.eval.real_samples = 2000
    if variant == "quick":
        config.steps = 5000
        config.data.image_size = 32
        config.model.width = 16
        config.model.z_dim = 64
        config.reuse_fakes = True
        config.optimizer.generator_lr = 1e-3
        config.optimizer.critic_lr = 2e-3
        config.average.decay = 0.995
        config.eval.batch_size = 100
        config.checkpoint_every = config.eval_every = config.sample_every = 500
    return config
