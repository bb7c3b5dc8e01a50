"""Telling which folders are splits, by the names that people give them."""

import re
from collections.abc import Collection
from typing import NamedTuple

from jaxgan.data import splits

_UNSCORED = ("pred", "predict", "prediction", "predictions", "holdout", "unlabeled", "unlabelled")
_ALSO_CLASSES = ("train", "training", "dev", "eval")
_PAIRS_OF_CLASSES = ({"valid", "invalid"}, {"test", "control"})
_WORD = re.compile(
    f"({'|'.join((*splits.WORDS, *_UNSCORED))})"
    "(?:uation|sets?|data(?:set)?|images?|imgs?|list|labels?|files)?"
)
_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_a-zA-Z]+")
_FILLER = re.compile(
    r"(set|data|dataset|image|img|photo|pic|picture|file|folder|split|jpe?g|png|tiff?)s?|v|\d+",
    re.I,
)


class Name(NamedTuple):
    """`seg_train_images` has the word "train" and the rest "seg"."""

    word: str
    rest: str

    @property
    def purpose(self) -> str:
        return splits.purpose_of(self.word)


def parse(name: str) -> Name | None:
    """None unless the name has exactly one word for a split."""
    tokens = [token for token in words(name) if not _FILLER.fullmatch(token)]
    found = [match[1] for token in tokens if (match := _WORD.fullmatch(token.lower()))]
    rest = [token for token in tokens if not _WORD.fullmatch(token.lower())]
    if [*map(splits.purpose_of, found)] == ["train", "validation"]:
        found = ["trainval"]
    return Name(found[0], "_".join(rest)) if len(found) == 1 else None


def words(name: str) -> list[str]:
    """`PedMasks_2` has Ped, Masks and 2."""
    return _TOKEN.findall(name)


def says_nothing(name: str) -> bool:
    """Whether a name such as `images` is too general to be that of a class."""
    return bool(re.search("[a-zA-Z]{2}", name)) and all(map(_FILLER.fullmatch, words(name)))


def are_splits(folders: Collection[str]) -> bool:
    """One word is not enough, since `train`, `bullet_train` and `test_tube` are also classes."""
    classes = {f for pair in _PAIRS_OF_CLASSES if pair <= {*map(str.lower, folders)} for f in pair}
    names = {f: name for f in folders if f.lower() not in classes and (name := parse(f))}
    training = {name.rest.lower() for name in names.values() if name.purpose == "train"}
    others = {name.rest.lower() for name in names.values() if name.purpose != "train"}
    rests = training | others
    unmistakable = any(
        name.purpose and not name.rest and folder.lower() not in _ALSO_CLASSES
        for folder, name in names.items()
    )
    return bool(
        unmistakable
        or training & others
        or (training and others and "" in rests and 2 * len(names) >= len(folders))
        or (names and len(names) == len(folders) and max(map(len, rests)) <= 1)
        or (len(names) == len(folders) > 1 and len(rests) == 1)
    )


def assign(folders: Collection[str], flat: Collection[str]) -> dict[str, tuple[str, str]]:
    """The split of each folder, and the class that its name gives, as `trainA` gives "A".

    `flat` are the folders with no sub-folders. One that is no known split keeps its own name.
    """
    names = {folder: name for folder in folders if (name := parse(folder)) and name.purpose}
    pieces = [set(name.rest.split("_")) for name in names.values()]
    shared = set.intersection(*pieces) if pieces else set()
    rests = {
        folder: "_".join(piece for piece in name.rest.split("_") if piece not in shared)
        for folder, name in names.items()
    }
    classes = [rests[each] for each in names if names[each].purpose == "train" and each in flat]
    if len(set(classes)) < 2 or not all(classes):
        classes = []
    assigned = {folder: (folder.lower(), "") for folder in folders}
    for folder, name in names.items():
        rivals = [each for each in names if each != folder and names[each].purpose == name.purpose]
        if rests[folder] in classes:
            assigned[folder] = name.word, rests[folder]
        elif not rivals or (not rests[folder] and all(rests[each] for each in rivals)):
            assigned[folder] = name.word, ""
    return assigned


def only_splits(names: Collection[str]) -> bool:
    """Whether these name a training split and held-out splits, and nothing else."""
    purposes = {name.purpose if (name := parse(each)) else None for each in names}
    return purposes > {"train"} and None not in purposes and are_splits(names)
