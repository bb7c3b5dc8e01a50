"""Scores for classifiers, as scikit-learn defines them, and a picture of the confusions."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxgan.display import pictures

MAX_DRAWN_CLASSES = 2000
_WHITE = np.array([255, 255, 255])
_BLUE = np.array([8, 69, 148])
_RED = np.array([190, 30, 30])
_LINE = 14  # Pixels for a line of text.
_ROOM_FOR_COUNT = 32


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


def confusion_picture(matrix: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """uint8 HWC. A cell's depth is its share of the row: blue if right and red if wrong.

    Names and counts are written in as long as the cells have room for them.
    """
    cell = int(np.clip(MAX_DRAWN_CLASSES // len(matrix), 1, 48))
    # The root lets rare mistakes show.
    depth = np.sqrt(matrix / np.maximum(matrix.sum(1, keepdims=True), 1))
    ink = np.where(np.eye(len(matrix), dtype=bool)[..., None], _BLUE, _RED)
    colours = np.rint(_WHITE + depth[..., None] * (ink - _WHITE)).astype(np.uint8)
    cells = Image.fromarray(colours.repeat(cell, axis=0).repeat(cell, axis=1))
    if cell >= _ROOM_FOR_COUNT:
        draw, font = ImageDraw.Draw(cells), ImageFont.load_default(size=12)
        for row, column in np.argwhere(matrix):
            centre = (column + 0.5) * cell, (row + 0.5) * cell
            colour = "white" if depth[row, column] > 0.6 else "black"
            draw.text(centre, str(matrix[row, column]), colour, font, anchor="mm")

    return np.asarray(_with_axes(cells, names if cell >= _LINE else (), cell))


def _with_axes(cells: Image.Image, names: Sequence[str], cell: int) -> Image.Image:
    font, strip = ImageFont.load_default(size=12), pictures.name_strip(names, cell, cells.height)
    # Turned anticlockwise, the strip of names for the rows fits below the columns.
    left, top = strip.width, 2 * _LINE
    size = max(left + cells.width + _LINE, 240), top + cells.height + strip.width
    picture = Image.new("RGB", size, "white")
    picture.paste(strip, (0, top))
    picture.paste(strip.rotate(90, expand=True), (left, top + cells.height))
    picture.paste(cells, (left, top))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((left - 1, top - 1, left + cells.width, top + cells.height), outline="grey")
    draw.text((6, _LINE), "Rows: true class. Columns: predicted.", "black", font, anchor="lm")
    return picture
