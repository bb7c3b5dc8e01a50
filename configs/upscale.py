"""Real-ESRGAN, from one folder of sharp pictures. Name it with --config.data.source.

--config.model.scale is 4, 2 or 1. For real pairs, the source holds the small or damaged pictures,
and --config.data.target the sharp ones. On a laptop, :quick takes 20 minutes and is for real
photos. :faithful takes 15, has no critic, and aims at PSNR on clean reductions.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, translation, upscaling
from jaxgan.settings.values import Derived


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick", "faithful")
    config = upscaling.defaults()
    pixel_steps, critic_steps = 1_000_000, 400_000
    if variant:
        config.eval_every = 50_000
        config.model.update(networks="compact", width=48)
        config.model.options = {"convolutions": 12, "critic": "light"}
        config.augment.turn = True
        config.perceptual.weight = 0.0
        config.degradation.sharpen_targets = False
        config.optimizer.update(name="muon", schedule="linear", warmup_steps=100)
        config.average.decay = 0.995
    if variant == "quick":
        pixel_steps, critic_steps = 3000, 4000
        translation.use_laptop_scores(config)
        config.update(batch_size=8, loss="hinge", checkpoint_every=2000, sample_every=2000)
        config.augment.crop = 96
        config.degradation.kind = "mild"
        config.model.critic_width = 16
        config.heads.update(backbone="resnet18", weight=0.3)
        config.reconstruction.update(pixels=10.0, features=1.0)
        config.adversarial.update(weight=0.1, wait_steps=100)
        config.optimizer.update(generator_lr=5e-4, critic_lr=6e-4, beta1=0.5)
        config.pretrain.rate_factor = 3.0
    if variant == "faithful":
        config.update(steps=32_000, batch_size=4, checkpoint_every=4000, sample_every=4000)
        config.augment.crop = 128
        config.degradation.kind = "bicubic"
        config.adversarial.weight = 0.0
        config.optimizer.generator_lr = 4e-3
        config.eval.update(features="none", samples=100)
        return config
    # A model that has been trained before needs no first stage.
    config.pretrain.steps = Derived(lambda x: 0 if x else pixel_steps, config.get_ref("warm_start"))
    config.steps = Derived(lambda first: first + critic_steps, config.pretrain.get_ref("steps"))
    return config
