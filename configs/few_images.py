"""A GAN for 500 to 10,000 photos. Name their folder with --config.data.source.

Without a variant it is for an accelerator, and :64 takes about an hour on a laptop. Both are at
64 px, and download a ResNet-18. :quick is at 32 px, and downloads nothing.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, gan


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "64", "quick")
    config = gan.defaults()
    config.reuse_fakes = True
    config.data.update(source="", image_size=64, in_memory=True)
    config.model.update(z_dim=64, attention=False, batch_deviation=True)
    config.model.spectral_norm = config.model.critic_spectral_norm = "none"
    config.optimizer.update(generator_lr=1e-3, critic_lr=1e-3, beta2=0.99)
    config.penalty.every = 8

    # Beyond mirroring, it sets in only once the critic starts to learn the images by heart.
    config.augment.update(flip=True, kinds=("colour", "translation", "cutout"))
    config.augment.update(strength=0.0, target=0.8, ramp_images=100_000)

    config.eval.update(features="swd", samples=2000, real_samples=2000, batch_size=100)
    config.log_every = 500
    config.checkpoint_every = config.eval_every = config.sample_every = 2000

    if variant == "quick":
        config.update(steps=30_000, batch_size=16, loss="relativistic")
        config.data.image_size = 32
        config.model.update(blocks="plain", width=24, critic_width=16)
        config.penalty.r1 = config.penalty.r2 = 0.05
    elif variant == "64":
        use_heads(config)
        config.update(steps=24_000, batch_size=8, log_every=200)
        config.checkpoint_every = config.eval_every = config.sample_every = 4000
        config.model.update(width=24, critic_width=4)
    else:
        use_heads(config)
        config.update(steps=40_000, batch_size=32)
        config.model.update(width=32, critic_width=8)
    return config


def use_heads(config: ConfigDict) -> None:
    """Heads on a frozen ResNet do most of the teaching, and the pixel critic a little."""
    config.model.blocks = "modulated"
    # Alone, the heads settle for one picture of each class. The energy varies the pictures'
    # shapes, and reconstruction their colours.
    config.heads.update(backbone="resnet18", maps=2, weight=10.0, energy=50.0)
    config.reconstruction.update(pixels=40.0, features=2.5)
    config.optimizer.update(generator_lr=3e-3, schedule="linear", weight_decay=0.3)
    config.average.update(half_life=500_000, ramp=0.1)
