"""Scores for classifiers, defined as scikit-learn defines them."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Counts:
    """By class, how many examples belong to it, how many were assigned to it, and how many both."""

    actual: np.ndarray
    predicted: np.ndarray
    correct: np.ndarray

    @classmethod
    def of_classes(cls, labels: np.ndarray, predictions: np.ndarray, classes: int) -> "Counts":
        """From one class number per example."""
        chosen = labels, predictions, labels[labels == predictions]
        return cls(*(np.bincount(numbers, minlength=classes) for numbers in chosen))

    @classmethod
    def of_flags(cls, labels: np.ndarray, predictions: np.ndarray) -> "Counts":
        """From boolean [examples, classes] arrays."""
        return cls(labels.sum(0), predictions.sum(0), (labels & predictions).sum(0))

    @property
    def precision(self) -> np.ndarray:
        return self.correct / np.maximum(self.predicted, 1)

    @property
    def recall(self) -> np.ndarray:
        return self.correct / np.maximum(self.actual, 1)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.correct / np.maximum(self.actual + self.predicted, 1)

    def macro(self, by_class: np.ndarray) -> float:
        """The mean over the classes that occur among the labels or the predictions."""
        occurs = self.actual + self.predicted > 0
        return float(by_class[occurs].sum() / max(occurs.sum(), 1))


def confusion_matrix(labels: np.ndarray, predictions: np.ndarray, classes: int) -> np.ndarray:
    """Counts with the true class down the rows and the predicted one across."""
    cells = labels.astype(np.int64) * classes + predictions
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def roc_auc(flags: np.ndarray, scores: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half; None without both."""
    positives, negatives = scores[flags], np.sort(scores[~flags])
    if not len(positives) or not len(negatives):
        return None
    beaten = np.searchsorted(negatives, positives, "left")
    beaten_or_tied = np.searchsorted(negatives, positives, "right")
    return float((beaten + beaten_or_tied).mean() / (2 * len(negatives)))
