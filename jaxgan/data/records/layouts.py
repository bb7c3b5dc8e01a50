"""Working out, from a few records, which features hold the image, the label and the id."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from ml_collections import ConfigDict

from jaxgan.data import labels
from jaxgan.data.records import file_kinds
from jaxgan.errors import UserError
from jaxgan.settings import images as settings

Features = Mapping[str, Any]  # Of tf.train.Feature.

_IMAGES = ("image", "image/encoded")
_LABELS = ("label", "class", "image/class/label", "image_class", "target", "labels")
_IDS = ("id", "image/filename", "file_name", "filename", "image_name", "StudyInstanceUID")
_TEXTS = ("image/class/synset", "image/class/text")
_NOT_LABELS = ("height", "width", "channels", "depth", "rows", "cols", "format", "colorspace")


@dataclasses.dataclass(frozen=True)
class Layout:
    image: str
    shape: tuple[int, ...]  # Of bare pixels; empty for an encoded image.
    labels: tuple[str, ...]
    id: str
    text: str  # The feature that names each record's class.

    def __str__(self) -> str:
        roles = {"image": [self.image], "label": self.labels, "id": [self.id]}
        return "; ".join(
            f"{role} in {labels.listed([repr(key) for key in keys], 3)}"
            for role, keys in roles.items()
            if any(keys)
        )


def parse(record: bytes, path: str) -> Features:
    try:
        features = tf.train.Example.FromString(record).features.feature
    except DecodeError:
        features = None
    if not features:
        raise UserError(f"{path} holds records that are not tf.train.Example, the only kind read.")
    return features


def values(features: Features, key: str) -> Sequence[Any]:
    """Empty where the record lacks the feature."""
    kind = features[key].WhichOneof("kind") if key in features else None
    return getattr(features[key], kind).value if kind else ()


def detect(
    sample: Sequence[Features], data: ConfigDict, path: str, image: str, label: str | None
) -> Layout:
    """`image` and `label` are what metadata says, if there is any; the config overrides them."""
    first = sample[0]
    named_labels = tuple(key.strip() for key in data.label_features.split(",") if key.strip())
    named = {
        "image_feature": [data.image_feature],
        "id_feature": [data.id_feature],
        "label_features": list(named_labels) if data.use_labels else [],
    }
    for setting, keys in named.items():
        if absent := [key for key in keys if key and key not in first]:
            raise UserError(
                f"{path} has no feature {absent[0]!r}, which config.data.{setting} names. "
                f"It has: {_described(first)}."
            )
    image = data.image_feature or image or _image_feature(first, path)
    identifier = data.id_feature or _first_present(_IDS, first)
    if not data.use_labels:
        label_keys: tuple[str, ...] = ()
    elif named_labels or label is not None:
        label_keys = named_labels or ((label,) if label else ())
    else:
        label_keys = _label_features(sample, {image, identifier}, path)
    return Layout(
        image=image,
        shape=_bare_shape(first, image, data, path),
        labels=label_keys,
        id=identifier,
        text=_first_present(_TEXTS, first) if label_keys == ("image/class/label",) else "",
    )


def _first_present(keys: Sequence[str], features: Features) -> str:
    return next((key for key in keys if key in features), "")


def _described(features: Features) -> str:
    return labels.listed([repr(key) for key in sorted(features)], 16)


def _size(features: Features, key: str) -> int:
    found = values(features, key)
    return len(found[0]) if found and isinstance(found[0], bytes) else len(found)


def _image_feature(features: Features, path: str) -> str:
    if known := _first_present(_IMAGES, features):
        return known
    encoded = [
        key
        for key in sorted(features)
        if any(map(file_kinds.IMAGE_MAGIC.match, features[key].bytes_list.value[:1]))
    ]
    candidates = encoded or [key for key in features if _size(features, key) >= 64]
    if len(candidates) != 1:
        raise UserError(
            f"Cannot tell which feature of {path} is the image: it has {_described(features)}. "
            "Name it with --config.data.image_feature."
        )
    return candidates[0]


def _bare_shape(features: Features, key: str, data: ConfigDict, path: str) -> tuple[int, ...]:
    stored = features[key].bytes_list.value
    if stored and file_kinds.IMAGE_MAGIC.match(stored[0]):
        return ()
    size, shape = _size(features, key), settings.image_shape(data)
    if shape and math.prod(shape) == size:
        return shape
    squares = [(math.isqrt(size // depth), depth) for depth in (3, 1)]
    fitting = [f"{side}x{side}x{depth}" for side, depth in squares if side**2 * depth == size]
    if stored and not shape and not fitting and key in _IMAGES:
        return ()  # More likely a bad image than bare pixels, and it will be reported as one.
    cure = f"--config.data.image_shape={fitting[0] if fitting else 'HEIGHTxWIDTHxCHANNELS'}"
    if not stored and not data.pixel_range:
        pixels = np.array(values(features, key) or [0])
        cure += (
            ", and the values of black and white, as in "
            f"--config.data.pixel_range={pixels.min():.2g}:{pixels.max():.3g}"
        )
    raise UserError(
        f"The feature {key!r} of {path} holds {size:,} bare values, not an encoded image. "
        f"Give their shape, as in {cure}."
    )


def _label_features(sample: Sequence[Features], taken: set[str], path: str) -> tuple[str, ...]:
    first = sample[0]
    if known := _first_present(_LABELS, first):
        return (known,)
    others = tuple(
        key
        for key in sorted(first)
        if key not in taken
        and key.rpartition("/")[2].removeprefix("image_") not in _NOT_LABELS
        and (first[key].HasField("int64_list") or "label" in key.lower() or "class" in key.lower())
    )
    flags = all(list(values(record, key)) in ([0], [1]) for record in sample for key in others)
    if not others or (flags and len(others) > 1):
        return others
    raise UserError(
        f"Cannot tell whether {labels.listed([repr(key) for key in others])} in {path} is the "
        "label. Name it with --config.data.label_features, or set --config.data.use_labels=False."
    )
