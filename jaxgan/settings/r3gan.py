"""R3GAN's recipes for CIFAR-10 and FFHQ, chosen by the image size."""

import numpy as np
from ml_collections import ConfigDict

from jaxgan.settings import gan
from jaxgan.settings.values import Derived


def defaults() -> ConfigDict:
    config = gan.defaults()
    config.data.update(source="", image_size=64)
    config.model.update(blocks="r3gan", width=96, z_dim=64)
    pixels = gan.pixels(config)

    def by_size(cifar: float, ffhq: float) -> Derived:
        return Derived(lambda pixels: cifar if pixels <= 32**2 else ffhq, pixels)

    config.batch_size = by_size(512, 256)
    config.steps = gan.steps_for(config, images=100_000_000)
    config.loss = "relativistic"
    config.fresh_batch = True
    config.penalty.every = 1
    config.augment.update(pipeline="ada", flip=True, colour_share=0.5)
    config.augment.kinds = ("blit", "geometry", "colour", "cutout")

    # Five values ease to these over the burn-in. The strength and the half-life start at zero.
    config.optimizer.update(generator_lr=5e-5, critic_lr=5e-5, beta2=0.99)
    config.penalty.r1 = Derived(_final_gamma, pixels)
    config.penalty.r2 = Derived(float, config.penalty.get_ref("r1"))
    config.augment.strength = by_size(0.55, 0.3)
    config.average.half_life = by_size(5_000_000, 500_000)
    config.burn_in.update(images=20_000_000, rate_factor=4.0, beta2=0.9, penalty_factor=10.0)
    return config


def _final_gamma(pixels: int) -> float:
    """Published for 32, 64 and 256 px. Other sizes are interpolated, or grow with the pixels."""
    sides, gammas = np.log([32, 64, 256]), np.log([0.005, 0.2, 15.0])
    gamma = np.exp(np.interp(np.log(max(pixels, 1)) / 2, sides, gammas)) * max(pixels / 256**2, 1)
    return float(f"{gamma:.3g}")
