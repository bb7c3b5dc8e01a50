"""Moving averages over the critic's recent batches, saved with its state for LeCam and ADA."""

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from jaxgan.tasks.base import Metrics

History = dict[str, jax.Array]

_DECAY = 0.99


def initial_history(augment: ConfigDict) -> History:
    values = {
        "real_logit": 0.0,
        "fake_logit": 0.0,
        "accuracy": 0.5,
        "real_deviation": 0.5,
        "augment_strength": augment.strength,
    }
    return {name: jnp.float32(value) for name, value in values.items()}


def observe(real_images: jax.Array, real: jax.Array, fake: jax.Array) -> Metrics:
    """Sums up a batch, given the logits of its real and fake images."""
    # A few pixels keep the reduction over devices small.
    stride = max(real_images.shape[1] // 8, 1)
    pixels = real_images[:, stride // 2 :: stride, stride // 2 :: stride]
    # Wasserstein and relativistic logits have no natural zero, so their midpoint is the threshold.
    midpoint = (real.mean() + fake.mean()) / 2
    return {
        "data/deviation": jnp.sqrt(pixels.var(axis=0).mean()),
        "critic/real_logit": real.mean(),
        "critic/fake_logit": fake.mean(),
        "critic/real_accuracy": jnp.mean(real > midpoint),
        "critic/fake_accuracy": jnp.mean(fake < midpoint),
    }


def advance(history: History, seen: Metrics, augment: ConfigDict, batch_size: int) -> History:
    accuracy = (seen["critic/real_accuracy"] + seen["critic/fake_accuracy"]) / 2
    strength = history["augment_strength"]
    if augment.target:
        # A critic that wins too easily is learning the images by heart (Karras et al., 2020).
        strength += jnp.sign(accuracy - augment.target) * batch_size / augment.ramp_images

    def moved(name: str, value: jax.Array) -> jax.Array:
        return _DECAY * history[name] + (1 - _DECAY) * value

    return {
        "real_logit": moved("real_logit", seen["critic/real_logit"]),
        "fake_logit": moved("fake_logit", seen["critic/fake_logit"]),
        "accuracy": moved("accuracy", accuracy),
        "real_deviation": moved("real_deviation", seen["data/deviation"]),
        "augment_strength": jnp.clip(strength, 0, 1),
    }
