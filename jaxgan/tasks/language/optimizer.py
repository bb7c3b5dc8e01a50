"""The optimiser and its rate schedule."""

import jax
import optax
from ml_collections import ConfigDict

from jaxgan.devices import Tree
from jaxgan.tasks import schedules
from jaxgan.tasks.base import Rates

# Sizes Muon's updates like Adam's, so that one learning rate serves both.
_MUON_UPDATE_RMS = 0.2


def rates(settings: ConfigDict) -> Rates:
    # The rise is worked out here in double precision, so that stored runs keep their exact rates.
    peak = settings.learning_rate
    return {"peak": peak, "rise": schedules.warmup_rise(settings, peak)}


def learning_rate(settings: ConfigDict, steps: int, given: Rates | None = None) -> optax.Schedule:
    return schedules.rate_schedule(settings, steps, **(given or rates(settings)))


def build_optimizer(
    settings: ConfigDict, steps: int, given: Rates | None = None
) -> optax.GradientTransformation:
    rate, decay = learning_rate(settings, steps, given), settings.weight_decay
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
