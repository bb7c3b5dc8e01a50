"""StyleGAN2-ADA with NVIDIA's `auto` settings. Name your images with --config.data.source.

:quick is small enough for a laptop. :cifar is NVIDIA's recipe for CIFAR-10. :finetune trains on
from --config.warm_start, such as an imported snapshot, and takes its sizes from there.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, gan, stylegan2
from jaxgan.settings.values import Derived


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick", "cifar", "finetune")
    config = stylegan2.defaults()
    if variant == "cifar":
        config.data.image_size = 32
        config.steps = gan.steps_for(config, images=100_000_000)
        config.model.options = {"critic": "orig", "group": 32, "style_mixing": 0.0}
        config.penalty.update(r1=0.01, path=0.0)
        # NVIDIA's code lowers the rate for the path penalty's updates even without that penalty.
        config.optimizer.generator_lr = 0.002
        config.average.half_life = 500_000
    if variant == "finetune":
        config.model.z_dim = config.data.image_size = 0  # As in the warm start.
        config.model.options = {"group": 4, "frozen_layers": 0}
        config.steps = gan.steps_for(config, images=1_000_000)
        config.average.ramp = 0.0
        config.augment.ramp_images = 100_000
        # A few photos need no download to be scored, and no hour of sampling.
        config.eval.update(features="swd", samples=2000, real_samples=2000)
        config.checkpoint_every = config.eval_every = config.sample_every = 400
    if variant == "quick":
        gan.use_laptop_sizes(config)
        config.steps = 4000
        config.model.update(width=8, z_dim=64)
        config.model.options = {"w_dim": 64, "channel_base": 512, "critic_mapping_layers": 0}
        # R1 has a weight of 0.05 at 32 px.
        config.penalty.r1 = Derived(lambda pixels: pixels / 20_480, gan.pixels(config))
        config.penalty.path = 0.0
        config.augment.ramp_images = 50_000
        config.optimizer.update(generator_lr=0.0064, critic_lr=0.008)
    return config
