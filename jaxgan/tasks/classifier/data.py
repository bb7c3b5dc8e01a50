"""The images that the classifier trains on, and those it is scored on."""

import logging

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data.labels import listed
from jaxgan.data.sources import ImageSource, open_evaluation_source, open_training_source
from jaxgan.errors import UserError
from jaxgan.tasks.base import Facts, is_same_data
from jaxgan.tasks.image_task import RealImages

_log = logging.getLogger(__name__)


class LabelledImages(RealImages):
    """The training source, less the part held out when there is nothing else to score on."""

    can_keep_alpha = False

    def __init__(self, config: ConfigDict) -> None:
        whole = open_training_source(config.data)
        labels = _labels_of(whole, "data.source")
        if not whole.multi_label and len(np.unique(labels)) < 2:
            raise UserError(
                f"Every image of {whole.name} has the same class, and a classifier needs two. "
                "In a folder of images, each sub-folder is a class."
            )
        data = config.data
        holding_out = data.folds or (data.holdout and _own_evaluation_source(config) is None)
        kept, held = _divide(labels, data) if holding_out else split_by_class(labels, 0)
        super().__init__(config, whole.subset(kept) if len(held) else whole)
        if data.folds:
            _log.info("Fold %d holds out %d of the %d images.", data.fold, len(held), len(whole))
        elif len(held):
            _log.info(
                "There is no data.eval_source, so %d of the %d images are held out for evaluation. "
                "To train on all of them, add --config.data.holdout=0.",
                len(held),
                len(whole),
            )
        elif holding_out:
            _log.warning("%s has too few images to hold any out for evaluation.", whole.name)
        self.facts = RealImages(config, whole).facts | {
            "class_names": list(whole.class_names),
            "multi_label": whole.multi_label,
            "examples": len(kept),
            "held_out": len(held),
        }
        if config.class_weights == "balanced":
            own, classes = labels[kept], len(whole.class_names)
            counts = own.sum(axis=0) if whole.multi_label else np.bincount(own, minlength=classes)
            self.facts["class_counts"] = counts.tolist()


def _divide(labels: np.ndarray, data: ConfigDict) -> tuple[np.ndarray, np.ndarray]:
    """Indices to keep and to hold out."""
    if not data.folds:
        return split_by_class(labels, data.holdout)
    held = fold_numbers(labels, data.folds) == data.fold
    return np.flatnonzero(~held), np.flatnonzero(held)


def fold_numbers(labels: np.ndarray, folds: int) -> np.ndarray:
    """Each example's fold. Every class is dealt out evenly, in the same way for any seed."""
    if len(labels) < folds:
        raise UserError(f"config.data.folds is {folds}, but there are only {len(labels)} images.")
    numbers = np.empty(len(labels), int)
    numbers[np.concatenate(_shuffled_classes(labels))] = np.arange(len(labels)) % folds
    return numbers


def split_by_class(labels: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Indices to keep and to hold out: `share` of each class, but never the whole of one.

    The choice ignores the run's seed, so that runs can be compared.
    """
    held = np.zeros(len(labels), bool)
    for members in _shuffled_classes(labels):
        held[members[: min(round(share * len(members)), len(members) - 1)]] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def _shuffled_classes(labels: np.ndarray) -> list[np.ndarray]:
    """The indices of each class. Flags count as one class."""
    classes = labels if labels.ndim == 1 else np.zeros(len(labels), int)
    # RandomState's stream is the same in every release of NumPy, which a resume relies on.
    shuffled = np.random.RandomState(0).permutation(len(labels))
    order = shuffled[np.argsort(classes[shuffled], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)


def open_scored_images(config: ConfigDict, facts: Facts) -> tuple[ImageSource, np.ndarray] | None:
    """The evaluation images, and their labels in the model's numbering."""
    source = _own_evaluation_source(config)
    if source is None and facts["held_out"]:
        whole = open_training_source(config.data)
        if not is_same_data(facts, whole.fingerprint):
            raise UserError(
                f"{whole.name} has changed since training, so its held-out part is unknown. "
                "Name the images to score on, with --source or --config.data.eval_source."
            )
        _, held = _divide(_labels_of(whole, "data.source"), config.data)
        source = whole.subset(held)
    return None if source is None else (source, _in_model_numbering(source, facts))


def _own_evaluation_source(config: ConfigDict) -> ImageSource | None:
    asked_for = config.data.eval_source or config.data.eval_split
    if config.data.folds and not asked_for:
        return None
    source = open_evaluation_source(config.data)
    # A competition's test split, found beside the training split, has no labels to score on.
    return None if source is None or (source.labels is None and not asked_for) else source


def _labels_of(source: ImageSource, key: str) -> np.ndarray:
    if source.labels is None:
        raise UserError(
            f"{source.name} has no labels, which config.{key} needs. Give records with a class, "
            "a folder with a sub-folder for each class, or a table in config.data.labels_file. "
            "Unlabelled images suit `jaxgan predict`."
        )
    return source.labels


def _in_model_numbering(source: ImageSource, facts: Facts) -> np.ndarray:
    names = facts["class_names"]
    if (_labels_of(source, "data.eval_source").ndim == 2) != facts["multi_label"]:
        kind = "several flags" if source.multi_label else "one class"
        raise UserError(
            f"{source.name} has {kind} for each image, unlike the training data. "
            "Evaluate on images that are labelled in the same way."
        )
    missing = [name for name in names if name not in source.class_names]
    if source.multi_label and missing:
        raise UserError(
            f"{source.name} lacks flags of the training data: {listed(missing)}. "
            "Evaluate on images that have them all."
        )
    if not source.classes.named and not set(source.class_names) <= set(names):
        _log.info("%s names no classes, so its numbers stand for %s.", source.name, listed(names))
    return _labels_of(source.with_classes(names), "data.eval_source")
