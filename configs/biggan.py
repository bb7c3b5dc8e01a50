"""BigGAN on ImageNet at 128 px (Brock, Donahue and Simonyan, 2019), at batch 2048."""

from ml_collections import ConfigDict

from jaxgan.settings import checks, gan


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant)
    config = gan.defaults()
    config.steps = 250_000
    config.batch_size = 2048
    config.critic_steps = 2
    config.model.width = 96
    config.model.z_dim = 120
    config.model.attention_size = 64
    config.model.shared_embedding = 128
    config.model.hierarchical_noise = True
    config.model.orthogonal_init = True
    config.model.spectral_norm = config.model.critic_spectral_norm = "exact"
    config.optimizer.generator_lr = 5e-5
    config.optimizer.critic_lr = 2e-4
    config.average.decay = 0.9999
    return config
