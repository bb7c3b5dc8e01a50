"""Which characters are trained on, and which are scored."""

import hashlib
import logging
from collections.abc import Iterator

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data.labels import listed
from jaxgan.data.text import text_files
from jaxgan.data.text.tokens import Text, name_characters, read_files, read_text, training_windows
from jaxgan.devices import host_rank
from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.tasks.base import OTHER_READING, Batch, Facts
from jaxgan.tasks.language import prompts

logger = logging.getLogger(__name__)

MAX_UNKNOWN_SHARE = 0.1
_EACH_FILE = "held_out_of_each_file"  # A fact that runs of formats 1 to 3 lack.


class TrainingText:
    """`data.source`, less the held-out end of each file."""

    def __init__(self, config: ConfigDict, stored: Facts | None = None) -> None:
        """`stored` are the facts of the run that goes on, whose vocabulary stays."""
        self.config = config
        self._division = {_EACH_FILE: True} if not stored or _EACH_FILE in stored else {}
        self.text = _training_text(config.data, self._division)
        held_out = sum(map(len, self.text.ends))
        self.ids = self.text.ids[: len(self.text.ids) - held_out]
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
            "%s has %s characters, %s distinct. The last %s are held out%s.",
            self.text.name,
            f"{len(self.text.ids):,}",
            f"{len(self.text.vocabulary):,}",
            f"{held_out:,}",
            ", a share from each file" * (held_out and len(self.text.ends) > 1),
        )

    @property
    def facts(self) -> Facts:
        return {
            "vocabulary": self.vocabulary,
            "training_characters": len(self.ids),
            "fingerprint": self.text.fingerprint,
            **self._division,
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
        text = read_files(data.eval_source, _not_trained_on(data), data.encoding, data.text_column)
        return _in_vocabulary(_first(most, [text.ids]), text, facts["vocabulary"])
    if not data.held_out:
        return None
    text = _training_text(data, facts)
    if facts["fingerprint"] != text.fingerprint and not facts.get(OTHER_READING):
        raise UserError(
            f"{text.name} is no longer the text that this model was trained on, so its held-out "
            "part is unknown. Name a text to score, with --source or data.eval_source."
        )
    return _in_vocabulary(_first(most, text.ends), text, facts["vocabulary"])


def _require_known_characters(text: Text, stored: Facts) -> None:
    new = [character for character in text.vocabulary if character not in stored["vocabulary"]]
    if new and not stored.get(OTHER_READING):
        raise UserError(
            f"{text.name} is not the text that this run began on, and has characters that its "
            f"vocabulary lacks: {name_characters(new)}. To learn them, choose a new --workdir, "
            "and name this run in --config.warm_start."
        )


def _training_text(data: ConfigDict, facts: Facts) -> Text:
    share = 0 if data.eval_source else data.held_out
    return read_text(data.source, data.encoding, data.text_column, share, _EACH_FILE not in facts)


def _not_trained_on(data: ConfigDict) -> dict[str, bool]:
    """The files of `data.eval_source`, less those that `data.source` has too."""
    scored = text_files.find(data.eval_source)
    try:
        trained = text_files.find(data.source) if data.source else {}
    except UserError:  # An export, or a run whose text is gone, is still scored.
        trained = {}
    sizes = {storage.stamp(path).size for path in scored}
    known = {_digest(path) for path in trained if storage.stamp(path).size in sizes}
    shared = [path for path in scored if known and _digest(path) in known]
    if shared and len(shared) == len(scored):
        raise UserError(
            f"The model is trained on {data.eval_source}, so a score on it would mislead. Name "
            "another text, or none, to score the held-out part."
        )
    if shared:
        logger.warning(
            "%d of the %d files of %s are trained on, and so are left out of the score: %s.",
            *(len(shared), len(scored), data.eval_source, listed(shared, 3)),
        )
    return {path: named for path, named in scored.items() if path not in shared}


def _digest(path: str) -> bytes:
    digest = hashlib.sha256()
    for chunk in storage.chunks(path, 2**24):
        digest.update(chunk)
    return digest.digest()


def _first(most: int, parts: list[np.ndarray]) -> np.ndarray:
    """Up to `most` ids, with the same share from the start of each part."""
    ends = np.cumsum([len(part) for part in parts])
    if ends[-1] > most:
        logger.warning(
            "Scoring the first %s of %s characters. To score more, raise eval.max_characters.",
            f"{most:,}",
            f"{ends[-1]:,}",
        )
    counts = np.diff(ends * min(most, ends[-1]) // max(ends[-1], 1), prepend=0)
    return np.concatenate([part[:count] for part, count in zip(parts, counts, strict=True)])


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
