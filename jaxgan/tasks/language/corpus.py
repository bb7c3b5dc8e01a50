"""Which characters are trained on, and which are scored."""

import logging
from collections.abc import Iterator

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data.text import Text, name_characters, read_text, training_windows
from jaxgan.errors import UserError
from jaxgan.tasks.base import Batch, Facts

logger = logging.getLogger(__name__)

MAX_UNKNOWN_SHARE = 0.1


class TrainingText:
    """`data.source`, less its held-out end."""

    def __init__(self, config: ConfigDict) -> None:
        self.config = config
        self.text = read_text(config.data.source, config.data.encoding)
        self.ids = self.text.ids[: _training_length(self.text, config.data)]
        if len(self.ids) <= config.data.window:
            raise UserError(
                f"{self.text.name} is too short: it leaves {len(self.ids):,} characters to train "
                f"on, and one window takes {config.data.window + 1:,}. Give more text, or lower "
                "data.window or data.held_out."
            )
        logger.info(
            "%s has %s characters, %s distinct. The last %s are held out.",
            self.text.name,
            f"{len(self.text.ids):,}",
            f"{len(self.text.vocabulary):,}",
            f"{len(self.text.ids) - len(self.ids):,}",
        )

    @property
    def facts(self) -> Facts:
        return {
            "vocabulary": self.text.vocabulary,
            "training_characters": len(self.ids),
            "fingerprint": self.text.fingerprint,
        }

    def batches(self, start: int) -> Iterator[Batch]:
        return training_windows(
            self.ids,
            window=self.config.data.window,
            batch_size=self.config.batch_size,
            seed=self.config.seed,
            start=start,
            host=jax.process_index(),
            hosts=jax.process_count(),
        )


def evaluation_ids(data: ConfigDict, facts: Facts) -> np.ndarray | None:
    """`data.eval_source`, or else the held-out end of `data.source`, in the model's ids."""
    if data.eval_source:
        return _in_vocabulary(read_text(data.eval_source, data.encoding), facts["vocabulary"])
    if not data.held_out:
        return None
    text = read_text(data.source, data.encoding)
    if text.fingerprint != facts["fingerprint"]:
        raise UserError(
            f"{text.name} is no longer the text that this model was trained on, so its held-out "
            "part is unknown. Name a text to score, with --source or data.eval_source."
        )
    return text.ids[_training_length(text, data) :]


def _training_length(text: Text, data: ConfigDict) -> int:
    if data.eval_source or not data.held_out:
        return len(text.ids)
    return min(int(len(text.ids) * (1 - data.held_out)), len(text.ids) - 1)


def _in_vocabulary(text: Text, vocabulary: str) -> np.ndarray:
    places = np.array([vocabulary.find(character) for character in text.vocabulary])
    ids = text.ids
    if unknown := [each for each in text.vocabulary if each not in vocabulary]:
        ids = ids[(places >= 0)[ids]]
        missing = len(text.ids) - len(ids)
        finding = (
            f"{missing:,} of the {len(text.ids):,} characters in {text.name} are not in the "
            f"model's vocabulary: {name_characters(unknown)}."
        )
        if missing > MAX_UNKNOWN_SHARE * len(text.ids):
            raise UserError(f"{finding} Score a text in the script that the model was trained on.")
        logger.warning("%s The scores leave them out.", finding)
    return places.astype(np.min_scalar_type(len(vocabulary) - 1))[ids]
