"""StyleGAN2 (Karras et al., 2020). Variables are named as in NVIDIA's snapshots."""

from jaxgan.models.gan.stylegan2.critic import StyleCritic
from jaxgan.models.gan.stylegan2.generator import StyleGenerator

__all__ = ["StyleCritic", "StyleGenerator"]
