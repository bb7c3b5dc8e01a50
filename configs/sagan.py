"""The Self-Attention GAN on ImageNet at 128 px, as TF-GAN trains it.

:quick learns the packaged Fashion-MNIST sample on a laptop.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, gan


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick")
    config = gan.defaults()
    if not variant:
        gan.resize_imagenet_as_tfgan(config)
    if variant == "quick":
        gan.use_fashion_sample(config)
        config.steps = 2000
        config.batch_size = 16
        config.reuse_fakes = True
        # In so short a run, networks this small learn too slowly under spectral norm. Penalties on
        # the critic's slope take its place. As an update of their own, they compile sooner.
        config.model.spectral_norm = config.model.critic_spectral_norm = "none"
        config.penalty.update(r1=0.5, r2=0.5, every=16, separate=True)
        # These three keep the samples varied.
        config.loss = "relativistic"
        config.model.batch_deviation = True
        config.optimizer.schedule = "linear"
        config.optimizer.update(generator_lr=1.12e-3, critic_lr=1.4e-3)
        config.optimizer.beta2 = 0.99
        config.log_every = 100
        config.checkpoint_every = config.eval_every = config.sample_every = 400
    return config
