"""A Wasserstein GAN with a gradient penalty: five critic updates for each generator update.

:quick learns the packaged Fashion-MNIST sample on a laptop. :clip does too, by clipping weights.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, gan


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick", "clip")
    config = gan.defaults()
    config.loss = "wasserstein"
    config.critic_steps = 5
    config.penalty.gradient = 10.0
    config.model.spectral_norm = config.model.critic_spectral_norm = "none"
    config.optimizer.critic_lr = 1e-4
    config.optimizer.beta2 = 0.9
    if variant:
        gan.use_fashion_sample(config)
        config.steps = 400
        config.log_every = 20
        config.checkpoint_every = config.eval_every = config.sample_every = 100
        config.batch_size = 16
        config.pair_labels = True
        config.model.attention = False
        config.model.critic_width = 8
        config.average.decay = 0.95
        config.optimizer.generator_lr = config.optimizer.critic_lr = 2e-3
    if variant == "clip":
        config.penalty.gradient = 0.0
        config.penalty.clip = 0.1
        config.optimizer.name = "rmsprop"
        config.optimizer.generator_lr = config.optimizer.critic_lr = 1e-3
        config.steps = 500
        # The paper's critic has batch norm. This one has none, and under clipping alone it stakes
        # everything on one feature, with logits in the millions.
        config.penalty.lecam = 0.1
    return config
