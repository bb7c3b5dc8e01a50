"""The images that the classifier trains on, and those it is scored on."""

import functools
import logging

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data.labels import listed
from jaxgan.data.sources import ImageSource, open_evaluation_source, open_training_source
from jaxgan.errors import UserError
from jaxgan.tasks.base import Facts
from jaxgan.tasks.real_images import RealImages

_log = logging.getLogger(__name__)


class LabelledImages(RealImages):
    can_keep_alpha = False

    @classmethod
    def open(cls, config: ConfigDict) -> "LabelledImages":
        whole = open_training_source(config.data)
        labels = _labels_of(whole, "data.source")
        if not whole.multi_label and len(np.unique(labels)) < 2:
            raise UserError(
                f"Every image of {whole.name} has the same class, and a classifier needs two. "
                "In a folder of images, each sub-folder is a class."
            )
        return cls(config, whole)

    @functools.cached_property
    def facts(self) -> Facts:
        source, names = self.source, self.whole.class_names
        facts = super().facts | {"class_names": list(names), "multi_label": source.multi_label}
        if self.config.class_weights == "balanced":
            own = _labels_of(source, "data.source")
            counts = (
                own.sum(axis=0) if source.multi_label else np.bincount(own, minlength=len(names))
            )
            facts["class_counts"] = counts.tolist()
        return facts

    @staticmethod
    def open_own_evaluation(data: ConfigDict) -> ImageSource | None:
        asked_for = data.eval_source or data.eval_split
        source = open_evaluation_source(data)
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


def in_model_numbering(source: ImageSource, facts: Facts) -> np.ndarray:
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
