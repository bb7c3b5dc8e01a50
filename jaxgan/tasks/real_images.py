"""The images that a task trains on, and those that are held out from it."""

import dataclasses
import functools
import hashlib
import logging
from collections.abc import Iterator
from typing import ClassVar

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import sources
from jaxgan.data.batches import require_room_in_memory, training_batches
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import ImageSource
from jaxgan.devices import host_rank
from jaxgan.settings import images
from jaxgan.tasks import holdout
from jaxgan.tasks.base import EARLIER_FINGERPRINT, OTHER_READING, Batch, Facts

_log = logging.getLogger(__name__)

_COPIES_TOGETHER = "copies_together"  # A fact that runs of formats 1 to 3 lack.


@dataclasses.dataclass(eq=False)
class RealImages:
    """The training data of an `ImageTask`."""

    config: ConfigDict
    whole: ImageSource  # With what is held out of it.
    stored: Facts | None = None  # Of the run that goes on, whose classes and division stay.
    can_keep_alpha: ClassVar[bool] = True

    def as_in(self, stored: Facts) -> "RealImages":
        names, whole = stored.get("class_names", ()), self.whole
        if names and {*whole.class_names} <= {*names}:
            whole = whole.with_classes(names)
        return dataclasses.replace(self, whole=whole, stored=stored)

    @functools.cached_property
    def source(self) -> ImageSource:
        """What is trained on."""
        return self.whole.subset(np.flatnonzero(~self._held)) if self._held.any() else self.whole

    @property
    def held_out(self) -> ImageSource:
        return dataclasses.replace(self.whole.subset(np.flatnonzero(self._held)), split="held out")

    @functools.cached_property
    def is_as_stored(self) -> bool:
        """Whether these are the images that the stored run was trained on."""
        stored = self.stored or {}
        same = stored.get("fingerprint") == self.whole.fingerprint or stored.get(OTHER_READING)
        return bool(same or EARLIER_FINGERPRINT in self.facts)

    @functools.cached_property
    def facts(self) -> Facts:
        whole, data, stored = self.whole, self.config.data, self.stored
        conditional = is_conditional(self.config) and len(whole.class_names) > 1
        facts: Facts = {
            "channels": data.channels or whole.channels,
            "fingerprint": whole.fingerprint,
            "class_names": list(whole.class_names) if conditional else [],
            "examples": len(self.source),
            "held_out": len(whole) - len(self.source),
        }
        if self._keeps_copies_together:
            facts[_COPIES_TOGETHER] = True
        elif stored and _had_fingerprint(whole, stored):
            facts[EARLIER_FINGERPRINT] = stored["fingerprint"]
        if whole.packed and whole.packed.size == images.size(data):
            facts["packed_resize"] = whole.packed.resize
        if (fit := whole.fit_at(images.size(data), data.fit)) != data.fit:
            facts["packed_fit"] = fit
        for key in ("resize", "fit"):
            if (packed := facts.get(f"packed_{key}", data[key])) != data[key]:
                _log.warning(
                    f"{whole.name} was packed with the {packed} {key}, so this run uses that for "
                    f"all its images, and not config.data.{key}={data[key]}. To have that, pack "
                    f"with --{key} {data[key]}."
                )
        if data.in_memory:
            require_room_in_memory(whole, preprocess_for(data, facts))
        return facts

    def batches(self, start: int) -> Iterator[Batch]:
        for batch in training_batches(
            self.source,
            preprocess_for(self.config.data, self.facts),
            batch_size=self.config.batch_size,
            seed=self.config.seed,
            start=start,
            host=host_rank(),
            hosts=jax.process_count(),
            in_memory=self.config.data.in_memory,
        ):
            if not self.facts["class_names"]:
                batch["label"] = np.zeros(len(batch["image"]), np.int32)
            yield batch

    def fold_numbers(self) -> np.ndarray:
        return holdout.fold_numbers(*self._labels_and_contents(), self.config.data.folds)

    @staticmethod
    def open_own_evaluation(data: ConfigDict) -> ImageSource | None:
        """The images to score on that need not be held out of the training split."""
        return sources.open_evaluation_source(data)

    @property
    def _keeps_copies_together(self) -> bool:
        return self.stored is None or _COPIES_TOGETHER in self.stored

    def _labels_and_contents(self) -> tuple[np.ndarray, np.ndarray]:
        whole, each_apart = self.whole, np.arange(len(self.whole))
        labels = np.zeros_like(each_apart) if whole.labels is None else whole.labels
        return labels, whole.pictures["hash"] if self._keeps_copies_together else each_apart

    @functools.cached_property
    def _held(self) -> np.ndarray:
        data, count = self.config.data, len(self.whole)
        if data.get("folds"):
            held = self.fold_numbers() == data.fold
            _log.info("Fold %d holds out %d of the %d images.", data.fold, held.sum(), count)
            return held
        # Naming other images to score on does not put those that were held out into training.
        was_held = self.stored and self.stored.get("held_out")
        if not data.holdout or (not was_held and self.open_own_evaluation(data)):
            return np.zeros(count, bool)
        if not (held := holdout.held_out(*self._labels_and_contents(), data.holdout)).any():
            _log.warning("%s has too few images to hold any out for evaluation.", self.whole.name)
        elif not was_held:
            _log.info(
                "There is no data.eval_source, so %d of the %d images are held out for evaluation. "
                "To train on all of them, add --config.data.holdout=0.",
                *(held.sum(), count),
            )
        return held


def preprocess_for(data: ConfigDict, facts: Facts) -> Preprocess:
    as_packed = {key: facts.get(f"packed_{key}", data[key]) for key in ("resize", "fit")}
    return dataclasses.replace(Preprocess.of(data, facts["channels"]), **as_packed)


def is_conditional(config: ConfigDict) -> bool:
    return config.get("model", {}).get("conditional", True)


def _had_fingerprint(source: ImageSource, stored: Facts) -> bool:
    """Whether formats 1 to 3 would have stored these facts for this source."""
    if stored.get("fingerprint") in (None, source.fingerprint):
        return False
    start = source.earlier_digest().encode() + source.positions.astype("<i8").tobytes()
    orders = source.labels, source.with_classes(sorted(source.class_names)).labels
    ends = (b"" if labels is None else labels.astype("<i4").tobytes() for labels in orders)
    if stored["fingerprint"] not in (hashlib.sha256(start + end).hexdigest()[:32] for end in ends):
        return False
    if "contents" not in stored or (count := len(source.reader.pictures)) > 5000:
        return True  # Of a larger folder they knew only the sizes.
    contents = hashlib.sha256()
    for content in source.reader.read(np.arange(count)):
        contents.update(bytes(content))
    return contents.hexdigest()[:32] == stored["contents"]
