"""Working out, from a few records, which features hold the image, the label and the id."""

import base64
import binascii
import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from ml_collections import ConfigDict

from jaxgan.data import labels
from jaxgan.data.images import bare_pixels
from jaxgan.data.images.decoding import StoredImage
from jaxgan.data.records import file_kinds
from jaxgan.errors import UserError
from jaxgan.settings import images as settings

Features = Mapping[str, Any]  # Of tf.train.Feature.

_IMAGES = ("image", "image/encoded")
_LABELS = ("label", "class", "image/class/label", "image_class", "target", "labels")
_IDS = ("id", "image/filename", "file_name", "filename", "image_name", "StudyInstanceUID")
_TEXTS = ("image/class/synset", "image/class/text")
_SIDES = (("height", "rows"), ("width", "cols"), ("channels", "depth"))
_NOT_LABELS = (*(name for names in _SIDES for name in names), "shape", "format", "colorspace")


@dataclasses.dataclass(frozen=True)
class Layout:
    image: str
    shape: tuple[int, ...]  # Of bare pixels, as they are stored; empty for an encoded image.
    labels: tuple[str, ...]
    id: str
    text: str  # The feature that names each record's class.
    channels_first: bool = False
    base64: bool = False
    by_stylegan: bool = False

    def __str__(self) -> str:
        roles = {"image": [self.image], "label": self.labels, "id": [self.id]}
        forms = {"StyleGAN's layout; ": self.by_stylegan, "base64; ": self.base64}
        return "".join(filter(forms.get, forms)) + "; ".join(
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


def image(features: Features, layout: Layout, record: str) -> StoredImage:
    """An encoded image, or bare HWC pixels of the stored type. `record` names it for an error."""
    found = values(features, layout.image)
    encoded = len(found) == 1 and isinstance(found[0], bytes)
    content = (from_base64(found[0]) if layout.base64 else found[0]) if encoded else b""
    if not layout.shape:
        return content  # The decoder reports b"" as an empty image.
    pixels = np.frombuffer(content, np.uint8) if encoded else np.array(found)
    if pixels.size != math.prod(layout.shape) or pixels.dtype.kind == "S":
        raise UserError(
            f"{record} has {pixels.size:,} values in {layout.image!r}, which do not make up "
            "config.data.image_shape. Write all the images at one size."
        )
    pixels = pixels.reshape(layout.shape)
    return pixels.transpose(1, 2, 0) if layout.channels_first else pixels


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
    if shape := stylegan_shape(first):
        return Layout("data", shape, (), "", "", channels_first=True, by_stylegan=True)
    image = data.image_feature or image or _image_feature(first, path)
    identifier = data.id_feature or _first_present(_IDS, first)
    if not data.use_labels:
        label_keys: tuple[str, ...] = ()
    elif named_labels or label is not None:
        label_keys = named_labels or ((label,) if label else ())
    else:
        label_keys = _label_features(sample, {image, identifier}, path)
    stored = [values(record, image) for record in sample]
    if is_base64 := _is_base64(stored):
        stored = [[from_base64(each[0])] for each in stored if each]
    shape = _bare_shape(stored, sample, image, data, path)
    return Layout(
        image=image,
        shape=shape,
        channels_first=bool(shape) and bare_pixels.is_channels_first(shape),
        base64=is_base64,
        labels=label_keys,
        id=identifier,
        text=_first_present(_TEXTS, first) if label_keys == ("image/class/label",) else "",
    )


def stylegan_shape(features: Features) -> tuple[int, ...]:
    """Channels, height and width, if StyleGAN's dataset_tool.py wrote this record."""
    shape = tuple(values(features, "shape")) if set(features) == {"shape", "data"} else ()
    fits = len(shape) == 3 and shape[0] <= 4 and math.prod(shape) == _size(features, "data")
    return shape if fits else ()


def from_base64(text: bytes) -> bytes:
    """Either alphabet. Damaged text gives no bytes, which are then reported as a bad image."""
    try:
        return base64.urlsafe_b64decode(text + b"==")
    except binascii.Error:
        return b""


def _is_base64(stored: Sequence[Sequence[Any]]) -> bool:
    """The pixels of a flat picture may all be letters too, but not so many different ones."""
    text = b"".join(each[0][:4096] for each in stored if each and isinstance(each[0], bytes))
    return bool(re.fullmatch(rb"[\w+/=\r\n-]+", text)) and len(set(text)) > 32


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


def _bare_shape(
    stored: Sequence[Sequence[Any]],
    sample: Sequence[Features],
    key: str,
    data: ConfigDict,
    path: str,
) -> tuple[int, ...]:
    """`stored` has the values of the image's feature in each record of a sample."""
    in_bytes = bool(stored[0]) and isinstance(stored[0][0], bytes)
    if in_bytes and file_kinds.IMAGE_MAGIC.match(stored[0][0]):
        return ()
    flat = [np.frombuffer(x[0], np.uint8) if in_bytes and x else np.array(x) for x in stored]
    size, shape = len(flat[0]), settings.image_shape(data)
    if shape and math.prod(shape) == size:
        return shape
    rows = np.stack([each for each in flat if len(each) == size])
    shapes = {_stated_shape(record, size) for record in sample}
    stated = shapes.pop() if len(shapes) == 1 else ()
    likeliest = bare_pixels.likeliest_shape(rows, stated)
    if stated and not shape and (likeliest == stated or stated[2] == 1):
        return stated  # Records never state whether their channels come first or last.
    alike = len(rows) > max(len(flat) / 2, 1)  # Encoded images differ in length.
    if in_bytes and not (shape or likeliest or alike) and key in _IMAGES:
        return ()  # More likely a bad image than bare pixels, and it will be reported as one.
    advice = bare_pixels.shape_advice(rows, stated)
    if size and not in_bytes and not data.pixel_range:
        flag = bare_pixels.range_advice(rows.min(), rows.max())
        advice += f" Give the values of black and white too, as in {flag}."
    raise UserError(
        f"The feature {key!r} of {path} holds {size:,} bare values, not an encoded image. {advice}"
    )


def _stated_shape(features: Features, size: int) -> tuple[int, ...]:
    """The height, width and channels in a record's own features, if they make up `size` values."""
    numbers = {_last_word(key): features[key].int64_list.value[:1] for key in features}
    sides = [next((numbers[x][0] for x in names if numbers.get(x)), 0) for names in _SIDES]
    area = sides[0] * sides[1]
    channels = sides[2] or (3 if size == 3 * area else 1)
    return (*sides[:2], channels) if 0 < size == area * channels and channels <= 4 else ()


def _last_word(key: str) -> str:
    return key.rpartition("/")[2].removeprefix("image_")


def _label_features(sample: Sequence[Features], taken: set[str], path: str) -> tuple[str, ...]:
    first = sample[0]
    if known := _first_present(_LABELS, first):
        return (known,)
    others = tuple(
        key
        for key in sorted(first)
        if key not in taken
        and _last_word(key) not in _NOT_LABELS
        and (first[key].HasField("int64_list") or "label" in key.lower() or "class" in key.lower())
    )
    flags = all(list(values(record, key)) in ([0], [1]) for record in sample for key in others)
    if not others or (flags and len(others) > 1):
        return others
    raise UserError(
        f"Cannot tell whether {labels.listed([repr(key) for key in others])} in {path} is the "
        "label. Name it with --config.data.label_features, or set --config.data.use_labels=False."
    )
