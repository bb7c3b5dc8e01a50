"""The scored pictures that a classifier got wrong, surest first, as a table and as a sheet."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from etils import epath

from jaxgan.data.batches import evaluation_batches
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import ImageSource
from jaxgan.display import lettering, pictures
from jaxgan.io import files, outputs
from jaxgan.tasks.classifier import submission

_log = logging.getLogger(__name__)

FILES = r"mistakes\.(csv|png)"
_MOST_SHOWN = 48
_COLUMNS = 8
_SIDE = 160


class Mistake(NamedTuple):
    image: int
    true: str
    guess: str
    confidence: float


def find(logits: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> list[Mistake]:
    """Under several flags, each wrong flag is a mistake."""
    if labels.ndim == 2:
        sureness = np.asarray(jax.nn.sigmoid(np.abs(logits)))
        words = [(f"not {name}", name) for name in names]
        found = [
            Mistake(row, words[n][labels[row, n]], words[n][1 - labels[row, n]], sureness[row, n])
            for row, n in np.argwhere((logits > 0) != labels)
        ]
    else:
        guesses, sureness = logits.argmax(axis=1), np.asarray(jax.nn.softmax(logits)).max(axis=1)
        found = [
            Mistake(int(row), names[labels[row]], names[guesses[row]], sureness[row])
            for row in np.flatnonzero(guesses != labels)
        ]
    return sorted(found, key=lambda each: -each.confidence)


def write(
    out: epath.PathLike, found: Sequence[Mistake], source: ImageSource, preprocess: Preprocess
) -> None:
    folder, ids = files.absolute(out), source.ids()
    rows = [(ids[each.image], each.true, each.guess, f"{each.confidence:.4f}") for each in found]
    with outputs.filling(out, FILES):
        header = source.id_name, "true_label", "label", "confidence"
        submission.write_table(folder / "mistakes.csv", [header, *rows], verbatim=False)
        if shown := found[:_MOST_SHOWN]:
            sheet = _sheet(shown, source, preprocess)
            files.write_bytes(folder / "mistakes.png", pictures.encode_png(sheet))
    _log.info("Wrote %d mistakes on the %s to %s.", len(found), source.describe(), out)


def _sheet(shown: Sequence[Mistake], source: ImageSource, preprocess: Preprocess) -> np.ndarray:
    """The pictures as the model saw them."""
    chosen = source.subset([each.image for each in shown])
    images = next(iter(evaluation_batches(chosen, preprocess, batch_size=len(shown))))["image"]
    names = sorted({name for each in shown for name in (each.true, each.guess)})
    legible = dict(zip(names, lettering.legible(names), strict=True))
    captions = [
        [
            f"{row}. true: {legible[each.true]}",
            f"guess: {legible[each.guess]} {each.confidence:.0%}",
        ]
        for row, each in enumerate(shown, 1)
    ]
    layout = pictures.Layout(_SIDE)
    return layout.sheet(images, min(len(shown), _COLUMNS), captions=captions)
