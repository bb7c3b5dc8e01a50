"""Loss and recall over a text."""

import collections
import functools
import hashlib
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from jaxgan import interruption
from jaxgan.data.text.tokens import evaluation_windows
from jaxgan.devices import Devices
from jaxgan.display.progress import progress_bar
from jaxgan.models.lstm import CharLSTM
from jaxgan.tasks.base import Batch, Metrics, Report, Weights


@functools.partial(jax.jit, static_argnums=0)
def totals(network: CharLSTM, weights: Weights, batch: Batch) -> Metrics:
    """Sums over the positions under the batch's mask."""
    logits = jnp.asarray(network.apply(weights, batch["source"]))
    target, mask = batch["target"], batch["mask"]
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, target)
    # Ties go to the lower id, as in a sort, so that equal logits cannot all count as the best.
    own = jnp.take_along_axis(logits, target[..., None], axis=-1)
    lower_id = jnp.arange(logits.shape[-1]) < target[..., None]
    rank = jnp.sum(jnp.where(lower_id, logits >= own, logits > own), axis=-1)
    return {
        "characters": jnp.sum(mask),
        "loss": jnp.sum(losses, where=mask),
        "recall_at_1": jnp.sum(mask & (rank < 1)),
        "recall_at_5": jnp.sum(mask & (rank < 5)),
    }


def score(
    weights: Weights,
    *,
    network: CharLSTM,
    ids: np.ndarray,
    opening: int,
    settings: ConfigDict,
    devices: Devices,
) -> Report:
    """Scores each of `ids` once. The result depends on neither batch size nor device count."""
    rows = math.ceil(len(ids) / settings.span)
    count = math.ceil(rows / settings.batch_size)
    batches = evaluation_windows(
        ids,
        opening=opening,
        span=settings.span,
        context=settings.context,
        batch_size=devices.round_up(math.ceil(rows / count)),
    )
    sums: dict[str, float] = collections.defaultdict(float)
    with progress_bar("Evaluating", len(ids), " characters", unit_scale=True) as bar:
        for batch in batches:
            interruption.check()
            found = devices.fetch(totals(network, weights, devices.scatter(batch)))
            for name, value in found.items():
                sums[name] += float(value)
            bar.update(int(found["characters"]))
    characters = sums.pop("characters")
    means = {f"eval/{name}": total / characters for name, total in sums.items()}
    bits = means["eval/loss"] / math.log(2)
    method = {"characters": int(characters), "span": settings.span, "context": settings.context}
    method["fingerprint"] = hashlib.sha256(ids.astype("<u2").tobytes()).hexdigest()[:32]
    return Report(
        scalars={**means, "eval/bits_per_character": bits},
        method={f"eval/{name}": value for name, value in method.items()},
    )
