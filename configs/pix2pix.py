"""pix2pix, from pairs of pictures. Name them with --config.data.source.

Each picture has its input on the left and its target on the right, or --config.data.target is a
second folder with the same names. :quick takes 20 minutes on a laptop.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, translation


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick")
    config = translation.defaults()
    config.update(steps=80_000, loss="vanilla")
    config.model.networks = "unet"
    config.reconstruction.pixels = 100.0
    if variant == "quick":
        translation.use_laptop_recipe(config)
        config.steps = 9000
        config.checkpoint_every = config.sample_every = 1000
        config.model.options = {"levels": 3, "blocks": 3, "keeps_input": False}
        config.augment.crop = 96
        config.reconstruction.update(pixels=10.0, features=2.0)
    return config
