"""Predictions from several classifiers: their mean, or each fold by the model that lacked it."""

import logging
from collections.abc import Mapping

import numpy as np

from jaxgan.data.sources import ImageSource
from jaxgan.errors import UserError
from jaxgan.metrics.classification import Counts
from jaxgan.tasks.classifier.data import LabelledImages
from jaxgan.tasks.classifier.model import ClassifierModel

_log = logging.getLogger(__name__)

Models = Mapping[str, ClassifierModel]  # By their paths.
Sources = Mapping[str, ImageSource]  # The same images, as each of those models reads them.


def check_alike(models: Models) -> None:
    (first_path, first), *others = models.items()
    for path, model in others:
        if (model.class_names, model.multi_label) != (first.class_names, first.multi_label):
            raise UserError(
                f"{path} has other classes than {first_path}, or has them in another order, so "
                "their predictions cannot be combined."
            )


def mean_probabilities(models: Models, sources: Sources) -> np.ndarray:
    return np.mean([model.predict_source(sources[path]) for path, model in models.items()], axis=0)


def out_of_fold_probabilities(models: Models, sources: Sources) -> np.ndarray:
    """For the training source. Several models of one fold are averaged."""
    folds, trained = _fold_count(models), []
    for path, model in models.items():
        trained.append(LabelledImages(model.task.config, sources[path]).as_in(model.task.facts))
        if not trained[-1].is_as_stored:
            raise UserError(
                f"{path} was trained on other images than the {sources[path].describe()}, so its "
                "fold is unknown. With --out_of_fold, name the training source."
            )
    source, numbers = trained[0].whole, trained[0].fold_numbers()
    if any((each.fold_numbers() != numbers).any() for each in trained[1:]):
        raise UserError("These runs divide the images into folds differently. Train them anew.")
    assert source.labels is not None
    probabilities = np.empty((len(source), len(source.class_names)), np.float32)
    for fold in range(folds):
        own = {path: each for path, each in models.items() if each.task.config.data.fold == fold}
        rows = np.flatnonzero(numbers == fold)
        probabilities[rows] = mean_probabilities(
            own, {path: sources[path].subset(rows) for path in own}
        )
    if not source.multi_label:
        guesses = probabilities.argmax(axis=1)
        counts = Counts.of_classes(source.labels, guesses, len(source.class_names))
        scores = np.mean(guesses == source.labels), counts.macro(counts.f1)
        _log.info("Out of fold, the accuracy is %.4f and the macro F1 is %.4f.", *scores)
    return probabilities


def _fold_count(models: Models) -> int:
    settings = [model.task.config.data for model in models.values()]
    for path, data in zip(models, settings, strict=True):
        if not data.folds or data.folds != settings[0].folds:
            raise UserError(
                f"--out_of_fold needs runs with one value of config.data.folds above 0, but {path} "
                f"has {data.folds}."
            )
    if missing := sorted({*range(settings[0].folds)} - {data.fold for data in settings}):
        raise UserError(
            f"--out_of_fold needs a model of each fold, but none has config.data.fold={missing[0]}."
        )
    return settings[0].folds
