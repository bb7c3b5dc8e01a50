"""Which characters are trained on, and which are scored."""

import logging
from collections.abc import Iterator

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data.text.tokens import Text, name_characters, read_text, training_windows
from jaxgan.devices import host_rank
from jaxgan.errors import UserError
from jaxgan.tasks.base import OTHER_READING, Batch, Facts, is_same_data
from jaxgan.tasks.language import prompts

logger = logging.getLogger(__name__)

MAX_UNKNOWN_SHARE = 0.1


class TrainingText:
    """`data.source`, less its held-out end."""

    def __init__(self, config: ConfigDict, stored: Facts | None = None) -> None:
        """`stored` are the facts of the run that goes on, whose vocabulary stays."""
        self.config = config
        self.text = _read(config.data.source, config.data)
        self.ids = self.text.ids[: _training_length(self.text, config.data)]
        held_out = len(self.text.ids) - len(self.ids)
        self.vocabulary = stored["vocabulary"] if stored else self.text.vocabulary
        if stored and self.vocabulary != self.text.vocabulary:
            _require_known_characters(self.text, stored)
            self.ids = _in_vocabulary(self.ids, self.text, self.vocabulary)
        # A bad prompt is better refused now than at the first preview.
        prompts.in_vocabulary(config.eval.prompt, self.vocabulary, "config.eval.prompt")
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
            f"{held_out:,}",
        )

    @property
    def facts(self) -> Facts:
        return {
            "vocabulary": self.vocabulary,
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
            host=host_rank(),
            hosts=jax.process_count(),
        )


def evaluation_ids(config: ConfigDict, facts: Facts) -> np.ndarray | None:
    """`data.eval_source`, or else the held-out end of `data.source`, in the model's ids."""
    data, most = config.data, config.eval.max_characters
    if data.eval_source:
        text = _read(data.eval_source, data)
        return _in_vocabulary(_first(most, text.ids), text, facts["vocabulary"])
    if not data.held_out:
        return None
    text = _read(data.source, data)
    if not is_same_data(facts, text.fingerprint):
        raise UserError(
            f"{text.name} is no longer the text that this model was trained on, so its held-out "
            "part is unknown. Name a text to score, with --source or data.eval_source."
        )
    held_out = _first(most, text.ids[_training_length(text, data) :])
    return _in_vocabulary(held_out, text, facts["vocabulary"])


def _require_known_characters(text: Text, stored: Facts) -> None:
    new = [character for character in text.vocabulary if character not in stored["vocabulary"]]
    if new and not stored.get(OTHER_READING):
        raise UserError(
            f"{text.name} is not the text that this run began on, and has characters that its "
            f"vocabulary lacks: {name_characters(new)}. To learn them, choose a new --workdir, "
            "and name this run in --config.warm_start."
        )


def _read(source: str, data: ConfigDict) -> Text:
    return read_text(source, data.encoding, data.text_column)


def _first(most: int, ids: np.ndarray) -> np.ndarray:
    if len(ids) > most:
        logger.warning(
            "Scoring the first %s of %s characters. To score more, raise eval.max_characters.",
            f"{most:,}",
            f"{len(ids):,}",
        )
    return ids[:most]


def _training_length(text: Text, data: ConfigDict) -> int:
    if data.eval_source or not data.held_out:
        return len(text.ids)
    return min(int(len(text.ids) * (1 - data.held_out)), len(text.ids) - 1)


def _in_vocabulary(ids: np.ndarray, text: Text, vocabulary: str) -> np.ndarray:
    """Some of `text.ids`, renumbered. Characters that `vocabulary` lacks are left out."""
    places = np.array([vocabulary.find(character) for character in text.vocabulary])
    known = (places >= 0)[ids]
    if len(unknown := ids[~known]):
        finding = (
            f"{len(unknown):,} of {len(ids):,} characters in {text.name} are not in the model's "
            f"vocabulary: {name_characters(text.vocabulary[each] for each in np.unique(unknown))}."
        )
        if len(unknown) > MAX_UNKNOWN_SHARE * len(ids):
            raise UserError(f"{finding} Score a text in the script that the model was trained on.")
        logger.warning("%s They are left out.", finding)
    return places.astype(np.min_scalar_type(len(vocabulary) - 1))[ids[known]]
