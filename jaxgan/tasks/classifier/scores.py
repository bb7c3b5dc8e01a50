"""From logits and labels to an accuracy, and to an evaluation's report."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.metrics import classification
from jaxgan.metrics.classification import Counts, confusion_matrix, confusion_picture, roc_auc
from jaxgan.tasks.base import Report


def accuracy(logits: jax.Array, targets: jax.Array, multi_label: bool) -> jax.Array:
    """Of a mixed image, the label with the larger share counts."""
    if multi_label:
        return jnp.mean((logits > 0) == (targets > 0.5))
    return jnp.mean(logits.argmax(axis=-1) == targets.argmax(axis=-1))


def class_report(logits: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Report:
    predictions = logits.argmax(axis=-1)
    counts = Counts.of_classes(labels, predictions, len(names))
    losses = np.logaddexp.reduce(logits, axis=-1) - logits[np.arange(len(labels)), labels]
    pictures = {}
    if len(names) <= classification.MAX_DRAWN_CLASSES:
        matrix = confusion_matrix(labels, predictions, len(names))
        pictures["confusion"] = confusion_picture(matrix, names)
    return Report(
        _scalars(losses, predictions == labels, counts),
        {"eval/examples": len(labels), "eval/classes": _by_class(counts, names)},
        pictures=pictures,
    )


def flag_report(logits: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Report:
    flags, predictions = labels.astype(bool), logits > 0
    counts = Counts.of_flags(flags, predictions)
    losses = np.logaddexp(0, np.where(flags, -logits, logits))
    scalars = _scalars(losses, predictions == flags, counts)
    classes = _by_class(counts, names)
    for index, entry in enumerate(classes):
        entry["auc"] = roc_auc(flags[:, index], logits[:, index])
    if defined := [entry["auc"] for entry in classes if entry["auc"] is not None]:
        scalars["eval/mean_auc"] = float(np.mean(defined))
    return Report(scalars, {"eval/examples": len(labels), "eval/classes": classes})


def _scalars(losses: np.ndarray, hits: np.ndarray, counts: Counts) -> dict[str, float]:
    return {
        "eval/loss": float(losses.mean(dtype=np.float64)),
        "eval/accuracy": float(hits.mean()),
        "eval/macro_f1": counts.macro(counts.f1),
        "eval/macro_precision": counts.macro(counts.precision),
        "eval/macro_recall": counts.macro(counts.recall),
    }


def _by_class(counts: Counts, names: Sequence[str]) -> list[dict[str, Any]]:
    columns = counts.actual, counts.precision, counts.recall, counts.f1
    rows = zip(names, *(column.tolist() for column in columns), strict=True)
    keys = "name", "examples", "precision", "recall", "f1"
    return [dict(zip(keys, row, strict=True)) for row in rows]
