"""StyleGAN2-ADA with NVIDIA's `auto` settings for eight devices."""

from ml_collections import ConfigDict

from jaxgan.settings import gan
from jaxgan.settings.values import Derived


def defaults() -> ConfigDict:
    config = gan.defaults()
    config.data.source = ""
    config.data.image_size = 256
    config.model.update(blocks="stylegan2", z_dim=512)

    pixels = gan.pixels(config)
    config.batch_size = Derived(lambda pixels: 64 if pixels < 1024**2 else 32, pixels)
    batch = config.get_ref("batch_size")
    config.steps = gan.steps_for(config, images=25_000_000)
    for key in ("generator_lr", "critic_lr"):
        config.optimizer[key] = Derived(
            lambda pixels: 0.0025 if pixels < 1024**2 else 0.002, pixels
        )
    config.optimizer.beta2 = 0.99

    config.loss = "non_saturating"
    config.generator_first = True
    config.pair_labels = True  # So that the fakes' classes are as frequent as the real ones.
    config.penalty.update(separate=True, every=16, path=2.0, path_every=4)
    config.penalty.r1 = Derived(
        lambda pixels, batch: 0.0002 * pixels / max(batch, 1), pixels, batch
    )
    config.average.half_life = Derived(lambda batch: 10_000 * batch // 32, batch)
    config.average.ramp = 0.05
    config.augment.update(
        pipeline="ada", kinds=("blit", "geometry", "colour"), strength=0.0, target=0.6
    )
    config.eval_every = 3200  # About 200,000 images.
    config.checkpoint_every = config.sample_every = 800
    return config
