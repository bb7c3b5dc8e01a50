"""The classifier's cross-entropy, with label smoothing and class weights."""

import dataclasses

import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from jaxgan.data.labels import listed
from jaxgan.errors import UserError
from jaxgan.settings.classifier import listed_class_weights
from jaxgan.tasks.base import Facts


@dataclasses.dataclass(frozen=True)
class CrossEntropy:
    multi_label: bool
    smoothing: float
    weights: np.ndarray | None = None  # Of each class; or of each flag, where it is set.

    def __call__(self, logits: jax.Array, targets: jax.Array) -> jax.Array:
        """The mean over examples, or over all their flags. `targets` has the logits' shape."""
        if self.multi_label:
            smooth = targets * (1 - self.smoothing) + self.smoothing / 2
            losses = optax.sigmoid_binary_cross_entropy(logits, smooth)
        else:
            smooth = optax.smooth_labels(targets, self.smoothing)
            losses = optax.softmax_cross_entropy(logits, smooth)
        if self.weights is None:
            return losses.mean()
        # By the unsmoothed targets, or a rare class would weigh on every example.
        if self.multi_label:
            return (losses * (targets * self.weights + (1 - targets))).mean()
        return (losses * (targets * self.weights).sum(axis=-1)).mean()


def class_weights(config: ConfigDict, facts: Facts) -> np.ndarray | None:
    names, weights = facts["class_names"], listed_class_weights(config)
    if config.class_weights == "balanced":
        counts = np.maximum(facts.get("class_counts", [1] * len(names)), 1)
        if facts["multi_label"]:
            return (np.maximum(facts["examples"] - counts, 1) / counts).astype(np.float32)
        return (counts.mean() / counts).astype(np.float32)
    if weights and len(weights) != len(names):
        raise UserError(
            f"config.class_weights has {len(weights)} numbers, but the data has {len(names)} "
            f"classes, in this order: {listed(names)}."
        )
    return np.array(weights, np.float32) if weights else None
