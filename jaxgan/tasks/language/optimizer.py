"""The optimiser and its rate schedule."""

import jax
import optax
from ml_collections import ConfigDict

from jaxgan.devices import Tree

# Sizes Muon's updates like Adam's, so that one learning rate serves both.
_MUON_UPDATE_RMS = 0.2


def learning_rate(settings: ConfigDict, steps: int) -> optax.Schedule:
    """Rises to the peak over the warm-up, then holds or falls to reach zero after the last step."""
    peak, warmup = settings.learning_rate, settings.warmup_steps
    remaining = max(steps - warmup, 1)
    after_warmup = {
        "constant": optax.constant_schedule(peak),
        "linear": optax.linear_schedule(peak, 0.0, remaining),
        "cosine": optax.cosine_decay_schedule(peak, remaining),
    }[settings.schedule]
    if not warmup:
        return after_warmup
    rise = optax.linear_schedule(peak / (warmup + 1), peak, warmup)
    return optax.join_schedules([rise, after_warmup], [warmup])


def build_optimizer(settings: ConfigDict, steps: int) -> optax.GradientTransformation:
    rate, decay = learning_rate(settings, steps), settings.weight_decay
    optimizer = optax.adamw(
        rate, settings.beta1, settings.beta2, settings.epsilon, weight_decay=decay, mask=_matrices
    )
    if settings.name == "muon":
        muon = optax.contrib.muon(
            rate, beta=settings.beta1, weight_decay=decay, consistent_rms=_MUON_UPDATE_RMS
        )
        optimizer = optax.partition({"muon": muon, "adam": optimizer}, _by_method)
    if settings.clip_norm:
        return optax.chain(optax.clip_by_global_norm(settings.clip_norm), optimizer)
    return optimizer


def _matrices(params: Tree) -> Tree:
    return jax.tree.map(lambda x: x.ndim == 2, params)


def _by_method(params: Tree) -> Tree:
    """Muon suits hidden layers. The embedding, the output layer and the biases keep Adam."""
    hidden = ("input_kernel", "recurrent_kernel")
    return jax.tree.map_with_path(
        lambda path, _: "muon" if path[-1].key in hidden else "adam", params
    )
