"""The inputs and the targets of a translation: two sets of pictures, which may be paired."""

import collections
import dataclasses
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import labels, sources, splits
from jaxgan.data.contents import Contents
from jaxgan.data.images.image_source import ImageSource, spread
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.records import file_kinds
from jaxgan.display import pictures
from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.settings import images as settings

# Such as trainA and test_B, or A/train and train/B.
_SIDE = re.compile(
    r"(?:.*/)?(?:(?P<split>{0})[_/-]?(?P<side>[ab])|(?P<first>[ab])/(?P<then>{0}))(?=/)".format(
        "|".join(splits.WORDS)
    ),
    re.I,
)


class Sides(NamedTuple):
    """If they are paired, each input has its target at the same index."""

    inputs: ImageSource
    targets: ImageSource


class Named(NamedTuple):
    """Where the pictures are. Without a target, each picture of the source holds both sides."""

    source: str
    target: str


def open_training(data: ConfigDict, scale: int = 1) -> Sides:
    """In a pair, the target's sides are `scale` times the input's."""
    named = _folders(data).get("train") or Named(data.source, data.target)
    if not (named.target or data.paired):
        raise UserError(
            f"{data.source or 'The source'} has no folders trainA and trainB. Name the pictures to "
            "translate with --config.data.source, and the look to learn with --config.data.target."
        )
    first, second = (sources.open_training_source(each) for each in _settings(data, named))
    return _arranged(first, second, named, data, scale)


def open_evaluation(data: ConfigDict, training: Sides | None, scale: int = 1) -> Sides | None:
    """What is named or laid out to score on. Unpaired, its targets may be the training ones."""
    folders = _folders(data)
    given = Named(data.eval_source, data.eval_target)
    named = given if any(given) else folders.get("validation") or folders.get("test")
    if not named and folders:
        return None
    keys = {"eval_source": "", "holdout": 0.0}
    if named:
        keys["split"] = data.eval_split
    open_one = sources.open_named_evaluation if named else sources.open_evaluation_source
    named = named or Named(data.source, data.target)
    if data.paired and not named.source:
        raise UserError("config.data.eval_target needs its inputs, in config.data.eval_source.")
    first, second = (
        open_one(ConfigDict(each.to_dict() | keys)) if each.source else None
        for each in _settings(data, named)
    )
    if data.paired:
        return _arranged(first, second, named, data, scale) if first and second else None
    inputs, targets = (second, first) if data.swap else (first, second)
    return Sides(inputs, targets or training.targets) if inputs and training else None


def some_pictures(
    both: Sides, data: ConfigDict, channels: Sequence[int], most: int
) -> list[np.ndarray]:
    """As many inputs as targets, evenly spread, at the config's size."""
    count = min(most, *map(len, both))
    return [
        np.stack([*source.map(source.own(Preprocess.of(data, depth)), spread(len(source), count))])
        for source, depth in zip(both, channels, strict=True)
    ]


def sheet(rows: Mapping[str, np.ndarray]) -> np.ndarray:
    """A named row for each batch of pictures."""
    depth = max(each.shape[-1] for each in rows.values())
    alike = [
        each if each.shape[-1] == depth else pictures.with_channels(each, depth)
        for each in rows.values()
    ]
    return pictures.grid(np.concatenate(alike), len(alike[0]), list(rows))


def _folders(data: ConfigDict) -> dict[str, Named]:
    """By split, the folders of the two sides, if the source is laid out so."""
    path = storage.absolute(data.source)
    if data.target or not data.source or not storage.exists(path):
        return {}
    found = Contents.of(path)
    matches = [_SIDE.match(name) for name in found.images]
    places: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
    for match in filter(None, matches):
        split, side = (match[a] or match[b] for a, b in (("split", "then"), ("side", "first")))
        places[splits.purpose_of(split.lower()), side.lower()].add(match[0])
    if not {("train", "a"), ("train", "b")} <= places.keys():
        return {}
    strays = [name for name, match in zip(found.images, matches, strict=True) if not match]
    if strays := strays or next((sorted(each) for each in places.values() if len(each) > 1), []):
        raise UserError(
            f"{data.source} has more than a folder for each side and split: "
            f"{labels.listed(strays, 3)}. Name the two sides with --config.data.source and "
            "--config.data.target."
        )
    at = {key: f"{found.root}/{min(each)}" for key, each in places.items()}
    return {split: Named(at.get((split, "a"), ""), at.get((split, "b"), "")) for split, _ in at}


def _settings(data: ConfigDict, named: Named) -> tuple[ConfigDict, ConfigDict]:
    """A `config.data` for the first side, and one for the second."""
    of_inputs = data.to_dict() | {"use_labels": False}
    own = {"channels": data.target_channels, "pixel_range": data.target_pixel_range}
    first, second = (of_inputs | own, of_inputs) if data.swap else (of_inputs, of_inputs | own)
    target = named.target or named.source * data.paired
    return ConfigDict(first | {"source": named.source}), ConfigDict(second | {"source": target})


def _arranged(
    first: ImageSource, second: ImageSource, named: Named, data: ConfigDict, scale: int
) -> Sides:
    if not named.target:
        _require_two_halves(first, data)
        first, second = (
            dataclasses.replace(first, half="left"),
            dataclasses.replace(second, half="right"),
        )
    elif data.paired:
        second = dataclasses.replace(_matched(first, second), shuffle=first.shuffle)
    both = Sides(second, first) if data.swap else Sides(first, second)
    if data.paired:
        _require_matching_sizes(both, scale)
    return both


def has_two_squares(source: ImageSource) -> np.ndarray:
    return source.pictures["width"] == 2 * source.pictures["height"]


def require_even_widths(source: ImageSource) -> None:
    for index in np.flatnonzero(source.pictures["width"] % 2)[:1]:
        raise UserError(
            f"{source.reader.describe(source.positions[index])} has an odd width, so it is not two "
            "pictures side by side. If the targets are in a second folder, name it with "
            "--config.data.target."
        )


def _require_two_halves(source: ImageSource, data: ConfigDict) -> None:
    """An ordinary photo would be cut in two without complaint, so the proportions must say so."""
    require_even_widths(source)
    heights, widths = (source.pictures[key].astype(int) for key in ("height", "width"))
    height, width = settings.size(data)
    fits = has_two_squares(source) | (widths * height == 2 * width * heights)
    if len(odd := np.flatnonzero(~fits)) and data.check_layout:
        raise UserError(
            f"{source.reader.describe(source.positions[odd[0]])} is {widths[odd[0]]} x "
            f"{heights[odd[0]]}, so it does not look like two pictures side by side. If the "
            "targets are in a second folder, name it with --config.data.target. For pairs that are "
            "not square, give one side's size with --config.data.image_width and image_height, or "
            "add --config.data.check_layout=false."
        )


def _matched(first: ImageSource, second: ImageSource) -> ImageSource:
    """`second`, in the order of its partners in `first`."""
    ours, theirs = _by_name(first), _by_name(second)
    for source, other, lonely in (
        (first, second, ours.keys() - theirs),
        (second, first, theirs.keys() - ours),
    ):
        if lonely:
            raise UserError(
                f"{len(lonely):,} of the {source.describe()} have no partner of the same name in "
                f"{other.name}: {labels.listed(sorted(lonely), 3)}. Add or remove them. For sets "
                "that are not paired, use configs/cyclegan.py."
            )
    return second.subset([theirs[name] for name in ours])


def _require_matching_sizes(both: Sides, scale: int) -> None:
    small, large = (np.stack([x.pictures["width"], x.pictures["height"]], 1) for x in both)
    for index in np.flatnonzero((small != large // scale).any(axis=1))[:1]:
        one, other = (
            "{} is {} x {}".format(each.reader.describe(each.positions[index]), *sizes[index])
            for each, sizes in zip(both, (small, large), strict=True)
        )
        rule = f"At config.model.scale={scale}, a target's sides are {scale} times its input's"
        raise UserError(
            f"{one}, but its partner {other}. {rule if scale > 1 else 'A pair must have one size'}."
        )


def _by_name(source: ImageSource) -> dict[str, int]:
    """Without the split's folder, in which the two sides may differ."""
    if source.packed and source.ids() == list(map(str, source.positions)) and len(source) > 1:
        raise UserError(f"{source.name} was packed without its pictures' names. Pack it again.")
    stems = list(map(file_kinds.without_suffix, source.ids()))
    shared = posixpath.commonpath([posixpath.dirname(each.lstrip("/")) for each in stems])
    names = [each.lstrip("/").removeprefix(f"{shared}/") for each in stems]
    if twice := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise UserError(
            f"{source.name} has several pictures named {twice[0]}, so their partner is unclear. "
            "Remove or rename all but one."
        )
    return {name: index for index, name in enumerate(names)}
