"""The character LSTM's optimiser: AdamW, or Muon for the hidden layers."""

import jax
import optax
from ml_collections import ConfigDict

from jaxgan.devices import Tree

# Sizes Muon's updates like Adam's, so that one learning rate serves both.
_MUON_UPDATE_RMS = 0.2


def build_optimizer(settings: ConfigDict, rate: optax.Schedule) -> optax.GradientTransformation:
    decay = settings.weight_decay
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
