"""R3GAN's recipe for the image size. Name your images with --config.data.source.

:quick is small enough for a laptop.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, gan, r3gan


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick")
    config = r3gan.defaults()
    if variant == "quick":
        gan.use_laptop_sizes(config)
        config.fresh_batch = False
        config.steps = 4000
        config.model.width = 8
        config.model.options = {"blocks": 1, "channel_base": 256, "group_width": 128}
        config.optimizer.update(generator_lr=5e-4, critic_lr=5e-4)
        config.penalty.update(r1=0.05, every=4)
        config.augment.kinds = ()  # In so short a run, it would only slow learning down.
        config.average.half_life = 4000
        config.burn_in.images = 64_000
    return config
