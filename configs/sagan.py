"""The Self-Attention GAN on ImageNet at 128 px, as TF-GAN trains it.

:quick learns the packaged Fashion-MNIST sample on a laptop.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, gan


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick")
    config = gan.defaults()
    if variant == "quick":
        gan.use_fashion_sample(config)
        config.steps = 1200
        config.reuse_fakes = True
        # In so short a run, networks this small learn too slowly under spectral norm. Penalties on
        # the critic's slope take its place.
        config.model.spectral_norm = config.model.critic_spectral_norm = "none"
        config.penalty.r1 = config.penalty.r2 = 3.0
        config.penalty.every = 8
        # These two keep the samples varied.
        config.loss = "relativistic"
        config.model.batch_deviation = True
        config.optimizer.generator_lr = config.optimizer.critic_lr = 1e-3
        config.optimizer.beta2 = 0.99
    return config
