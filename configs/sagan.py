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
        config.steps = 1400
        config.reuse_fakes = True
        config.pair_labels = True
        # In so short a run, a critic this small learns too slowly under spectral norm.
        config.model.critic_spectral_norm = "none"
        config.optimizer.generator_lr = config.optimizer.critic_lr = 1e-3
        config.optimizer.beta2 = 0.99
    return config
