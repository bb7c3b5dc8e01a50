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
        config.update(batch_size=4, checkpoint_every=4000, sample_every=4000, eval_every=50_000)
        config.model.update(networks="compact", width=48, critic_width=32)
        config.model.options = {"convolutions": 12, "critic": "light"}
        config.augment.update(crop=128, turn=True)
        config.perceptual.weight = 0.0
        config.degradation.sharpen_targets = False
        config.optimizer.update(name="muon", schedule="linear", warmup_steps=100)
        config.average.decay = 0.995
    if variant == "quick":  # It has no perceptual term, which leaves a grid in so short a run.
        pixel_steps, critic_steps = 9000, 7000
        translation.use_laptop_scores(config)
        config.loss, config.degradation.kind = "hinge", "mild"
        config.adversarial.update(weight=0.008, wait_steps=100)
        config.optimizer.update(generator_lr=5e-4, critic_lr=1e-3, beta1=0.8)
        config.pretrain.rate_factor = 8.0
    if variant == "faithful":
        config.steps, config.degradation.kind = 32_000, "bicubic"
        config.adversarial.weight = 0.0
        config.optimizer.generator_lr = 4e-3
        config.eval.update(features="none", samples=100)
        return config
    # A model that has been trained before needs no first stage.
    config.pretrain.steps = Derived(lambda x: 0 if x else pixel_steps, config.get_ref("warm_start"))
    config.steps = Derived(lambda first: first + critic_steps, config.pretrain.get_ref("steps"))
    return config
