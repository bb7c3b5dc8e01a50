"""A character LSTM. The default is the recipe of the TPUEstimator Shakespeare notebook.

:quick takes minutes on two CPU cores. :long adds steps, and dropout for a text of about 1 MB.
:finetune takes a model of either, in --config.warm_start, to a text of a few pages.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, language


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick", "long", "finetune")
    config = language.defaults()
    if variant:
        config.steps = 600
        config.batch_size = 32
        config.log_every = 50
        config.eval_every = config.sample_every = config.checkpoint_every = 300
        config.model.units = 256
        config.model.embedding_gain = 8.0
        config.optimizer.name = "muon"
        config.optimizer.learning_rate = 1e-2
        config.optimizer.schedule = "linear"
        config.optimizer.warmup_steps = 20
        config.optimizer.beta2 = 0.99
        config.optimizer.weight_decay = 0.2
        config.optimizer.clip_norm = 1.0
        config.eval.batch_size = 16  # Leaves a laptop room for a large text.
        config.eval.temperature = 0.8
    if variant == "long":
        config.steps = 3300
        config.model.dropout = 0.2
    if variant == "finetune":
        config.update(steps=60, batch_size=16, log_every=10, eval_every=5)
        config.model.dropout = 0.2
        config.optimizer.update(learning_rate=2e-3, warmup_steps=5)
    return config
