"""Choosing among a data set's training, validation and test parts."""

import dataclasses
import logging
import re
from collections.abc import Collection, Sequence
from typing import Literal

from jaxgan.errors import UserError

_log = logging.getLogger(__name__)

_TRAINING = ("train", "training", "trainval")
_VALIDATION = ("validation", "val", "valid", "dev", "eval")
_TEST = ("test", "testing")
WORDS = (*_TRAINING, *_VALIDATION, *_TEST)


class NothingHeldOut(Exception):
    """The training source has no other split to evaluate on."""


@dataclasses.dataclass(frozen=True)
class Request:
    """A split by name or, failing that, by purpose. "held_out" never falls back on training."""

    name: str = ""
    purpose: Literal["any", "training", "evaluation", "held_out"] = "any"
    most_bytes: int = 0  # If set, only a sample of the split's record files is opened.
    by_glob: bool = False  # A glob that matches just train and validation files means both.

    def choose(self, present: Collection[str], source: str, listed: Collection[str] = ()) -> str:
        """`listed` is what the metadata promises. The result is "" for data without splits."""
        names = [self.name] if self.name else self._preferred(present, listed)
        for name in names:
            synonyms = next((each for each in (_TRAINING, _VALIDATION, _TEST) if name in each), ())
            if found := [each for each in (name, *synonyms) if each in present]:
                return found[0]
        if self.purpose == "held_out" and not self.name:
            raise NothingHeldOut
        if not names:
            return ""
        key = "eval_split" if self.purpose in ("evaluation", "held_out") else "split"
        cause = "lists, but lacks the files of, the" if names[0] in listed else "has no"
        cure = f"It has: {', '.join(sorted(present))}. Choose" if present else "Do not ask for one"
        raise UserError(f"{source} {cause} split {names[0]!r}. {cure} with --config.data.{key}.")

    def choose_several(
        self, present: Collection[str], source: str, listed: Collection[str] = ()
    ) -> list[str]:
        """Like `choose`, for data whose splits can be joined, as in `train+val`."""
        both = sorted(present, key=purpose_of)
        if self.by_glob and not self.name and [*map(purpose_of, both)] == ["train", "validation"]:
            if self.purpose == "held_out":
                raise NothingHeldOut
            _log.warning(
                "%s matches training and validation files, so both are used. To hold the second "
                "out, add --config.data.split=train.",
                source,
            )
            return both
        names = [self.name] if self.name in present else self.name.split("+")
        requests = (dataclasses.replace(self, name=name) for name in names)
        return list(dict.fromkeys(request.choose(present, source, listed) for request in requests))

    def _preferred(self, present: Collection[str], listed: Collection[str]) -> Sequence[str]:
        only = list(present) if len(present) == 1 else []
        if self.purpose == "held_out":
            return ["validation", "test"] if len({*present, *listed}) > 1 else []
        if not present:
            return []
        if self.purpose == "training":
            return ["train"] if "train" in listed else ["train", *only]
        if self.purpose == "evaluation":
            return ["validation", "test", "train", *only]
        return ["train", "validation", "test", *only]


def purpose_of(split: str) -> str:
    """ "train", "validation" or "test" for any name of those, and "" for another."""
    return next((each[0] for each in (_TRAINING, _VALIDATION, _TEST) if split in each), "")


def named_in(path: str) -> str:
    """The split that a path such as `val/00.tfrec` or `flowers_train_0001` names, or ""."""
    return next((word for word in re.split(r"[^a-z]+", path.lower()) if word in WORDS), "")
