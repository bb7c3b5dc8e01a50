"""What training remembers of recent batches, for LeCam, ADA and the path penalty.

It is saved with the critic's state, and a warm start leaves it behind.
"""

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from jaxgan.tasks.base import Metrics

History = dict[str, jax.Array]

_DECAY = 0.99
_ADA_INTERVAL = 4  # The steps from one change of the strength to the next.


def initial_history(config: ConfigDict) -> History:
    values = {
        "real_logit": 0.0,
        "fake_logit": 0.0,
        "accuracy": 0.5,
        "real_deviation": 0.5,
        "augment_strength": config.augment.strength,
    }
    if config.augment.pipeline == "ada":
        values |= {"real_signs": 0.0, "sign_batches": 0.0}
    if config.penalty.path:
        values["path_length"] = 0.0
    return {name: jnp.float32(value) for name, value in values.items()}


def observe(real_images: jax.Array, real: jax.Array, fake: jax.Array) -> Metrics:
    """Sums up a batch, given the logits of its real and fake images."""
    # A few pixels keep the reduction over devices small.
    stride = max(real_images.shape[1] // 8, 1)
    pixels = real_images[:, stride // 2 :: stride, stride // 2 :: stride]
    # Two plain means share one all-reduce, where `var` would wait for the first.
    variance = jnp.square(pixels).mean(axis=0) - jnp.square(pixels.mean(axis=0))
    # Wasserstein and relativistic logits have no natural zero, so their midpoint is the threshold.
    midpoint = (real.mean() + fake.mean()) / 2
    return {
        "data/deviation": jnp.sqrt(jnp.maximum(variance.mean(), 0)),
        "critic/real_logit": real.mean(),
        "critic/fake_logit": fake.mean(),
        "critic/real_accuracy": jnp.mean(real > midpoint),
        "critic/fake_accuracy": jnp.mean(fake < midpoint),
    }


def advance(history: History, seen: Metrics, augment: ConfigDict, batch_size: int) -> History:
    accuracy = (seen["critic/real_accuracy"] + seen["critic/fake_accuracy"]) / 2
    strength = history["augment_strength"]
    if augment.target and augment.pipeline != "ada":
        # A critic that wins too easily is learning the images by heart (Karras et al., 2020).
        strength += jnp.sign(accuracy - augment.target) * batch_size / augment.ramp_images
        strength = jnp.clip(strength, 0, 1)

    def moved(name: str, value: jax.Array) -> jax.Array:
        return _DECAY * history[name] + (1 - _DECAY) * value

    return history | {
        "real_logit": moved("real_logit", seen["critic/real_logit"]),
        "fake_logit": moved("fake_logit", seen["critic/fake_logit"]),
        "accuracy": moved("accuracy", accuracy),
        "real_deviation": moved("real_deviation", seen["data/deviation"]),
        "augment_strength": strength,
    }


def count_signs(history: History, mean_sign: jax.Array) -> History:
    """Notes for ADA's controller the mean sign of one batch of real images' logits."""
    signs, batches = history["real_signs"] + mean_sign, history["sign_batches"] + 1
    return history | {"real_signs": signs, "sign_batches": batches}


def steer(history: History, step: jax.Array | int, augment: ConfigDict, batch_size: int) -> History:
    """ADA's controller: every fourth step, the strength moves to bring the signs to the target."""
    excess = history["real_signs"] / history["sign_batches"] - augment.target
    change = jnp.sign(excess) * (_ADA_INTERVAL * batch_size / augment.ramp_images)
    strength = jnp.maximum(history["augment_strength"] + change, 0)
    zero = jnp.float32(0)
    steered = {"augment_strength": strength, "real_signs": zero, "sign_batches": zero}
    due = step % _ADA_INTERVAL == 0
    return history | {name: jnp.where(due, steered[name], history[name]) for name in steered}
