"""CycleGAN, between two unpaired sets: from --config.data.source to --config.data.target.

A source with the folders trainA and trainB needs no target. :quick takes 20 minutes on a laptop,
and learns one direction only.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, translation


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick")
    config = translation.defaults()
    config.update(steps=260_000, loss="lsgan")
    config.data.paired = False
    config.model.networks = "resnet"
    config.cycle.update(weight=10.0, identity=5.0)
    if variant == "quick":
        translation.use_laptop_recipe(config)
        config.steps = 11_000
        config.checkpoint_every = config.sample_every = 2000
        config.augment.update(jitter=0, crop=80)
        config.cycle.update(weight=0.0, identity=0.0)
        config.content.update(features=2.6, colours=4.0)
    return config
