"""Images held in memory: arrays, the packaged sample, or a decoded source."""

import contextlib
import contextvars
import functools
import hashlib
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import labels, order, parallel
from jaxgan.data.images import bare_pixels, deep_pixels, survey
from jaxgan.data.images.image_source import BatchRequest, ImageSource
from jaxgan.data.images.resizing import Preprocess
from jaxgan.errors import UserError
from jaxgan.settings import images as settings

Arrays = Mapping[str, Any] | np.ndarray  # "images", "labels" and "class_names"; or only images.
Source = str | os.PathLike[str] | Arrays

KEYS = ("images", "labels", "class_names")
_given = contextvars.ContextVar[dict[str, dict[str, np.ndarray]]]("given")
_BUILTIN = {"fashion_mnist": pathlib.Path(__file__).parent / "fashion_mnist" / "sample.npz"}
_MOST_PREPROCESSED_BYTES = 2**30


class ArrayReader:
    def __init__(self, name: str, images: np.ndarray) -> None:
        self._name = name
        self._images = images

    @functools.cached_property
    def pictures(self) -> np.ndarray:
        return survey.of(self._images)

    def read(self, positions: np.ndarray) -> Iterator[np.ndarray]:
        return map(self._images.__getitem__, positions)

    def batches(self, request: BatchRequest) -> Iterator[np.ndarray]:
        positions, windows, preprocess, rows, _ = request
        return parallel.map_ahead(
            lambda indices: _preprocessed(self._images[positions[indices]], preprocess),
            order.regroup(windows, rows),
            threads=parallel.cpu_threads(),
            ahead=0 if self._images.shape[1:] == preprocess.shape else parallel.cpu_threads(),
        )

    def id(self, position: int) -> str:
        return str(position)

    def describe(self, position: int) -> str:
        return f"Image {position} of {self._name}"

    def preprocessed(self, preprocess: Preprocess) -> "ArrayReader":
        """With all the images ready to train on, unless they would take too much memory."""
        if len(self._images) * np.prod(preprocess.shape) > _MOST_PREPROCESSED_BYTES:
            return self
        return ArrayReader(self._name, _preprocessed(self._images, preprocess))


def _preprocessed(images: np.ndarray, preprocess: Preprocess) -> np.ndarray:
    if images.shape[1:] == preprocess.shape and not preprocess.half:
        return images
    return np.fromiter(map(preprocess, images), (np.uint8, preprocess.shape), len(images))


def open_builtin(name: str, data: ConfigDict) -> ImageSource:
    if name not in _BUILTIN:
        known = ", ".join(f"builtin:{each}" for each in _BUILTIN)
        raise UserError(f"There is no source builtin:{name}. The package holds: {known}.")
    with np.load(_BUILTIN[name]) as archive:
        return open_arrays(dict(archive), data, f"builtin:{name}")


@contextlib.contextmanager
def as_source(argument: str, given: Any) -> Iterator[str]:
    """A string that names `given` as a source. For arrays, it holds only within the block."""
    if isinstance(given, str | os.PathLike):
        yield os.fspath(given)
        return
    token = _given.set(_given.get({}) | {argument: _as_arrays(argument, given)})
    try:
        yield f"arrays:{argument}"
    finally:
        _given.reset(token)


def _as_arrays(argument: str, given: Any) -> dict[str, np.ndarray]:
    named = given if isinstance(given, Mapping) else {"images": given}
    named = {key: value for key, value in named.items() if value is not None}
    if set(named) not in [set(KEYS[:count]) for count in (1, 2, 3)]:
        raise UserError(
            f"`{argument}` has the keys {list(named)}. It must have 'images', and may have "
            "'labels', and with those 'class_names'."
        )
    arrays = {}
    for key, value in named.items():
        with contextlib.suppress(ValueError):  # Rows of unequal length.
            array = np.asarray(value)  # pandas gives strings as objects.
            arrays[key] = np.asarray(array.tolist()) if array.dtype == object else array
        if key not in arrays or arrays[key].dtype == object or not arrays[key].ndim:
            raise UserError(
                f"The {key} in `{argument}` do not make one array. Give "
                "{'images': ..., 'labels': ...}, with all images of one size."
            )
    return arrays


def open_given(argument: str, data: ConfigDict) -> ImageSource:
    if argument not in (given := _given.get({})):
        raise UserError(
            f"This run got its images from Python, as `{argument}=`, and a workdir does not keep "
            "them. Pass them again, or name a source that holds them."
        )
    return open_arrays(given[argument], data, f"arrays:{argument}")


def open_arrays(arrays: dict[str, np.ndarray], data: ConfigDict, name: str) -> ImageSource:
    images = arrays["images"]
    if images.ndim == 2 and images.size:
        images = _unflattened(images, data, name)
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim == 4:
        images = bare_pixels.channels_last(images)
    if images.ndim != 4 or images.shape[-1] > 4 or not images.size:
        raise UserError(
            f"The images in {name} have the shape {arrays['images'].shape}. Save one or more as "
            "[count, height, width] or [count, height, width, channels], or with channels first."
        )
    images = np.ascontiguousarray(to_bytes(images, data, name))

    def earlier_digest() -> str:
        digest = hashlib.sha256(repr(images.shape).encode())
        digest.update(images.data)
        return digest.hexdigest()

    return ImageSource(
        name=name,
        layout="NumPy arrays",
        reader=ArrayReader(name, images),
        positions=np.arange(len(images)),
        classes=classes(arrays, len(images), data, name) if data.use_labels else labels.Classes(),
        earlier_digest=earlier_digest,
    )


def _unflattened(rows: np.ndarray, data: ConfigDict, name: str) -> np.ndarray:
    shape = settings.image_shape(data)
    if shape and np.prod(shape) == rows.shape[1]:
        return rows.reshape(-1, *shape)
    advice = bare_pixels.shape_advice(rows[:32]) if rows.dtype.kind in "biuf" else ""
    raise UserError(f"{name} has {len(rows):,} flat rows of {rows.shape[1]:,} values. {advice}")


def to_bytes(pixels: np.ndarray, data: ConfigDict, source: str) -> np.ndarray:
    """Pixels as uint8. The range of any other type, or of bytes of 0 and 1, is asked for."""
    limits, is_numeric = settings.pixel_range(data), pixels.dtype.kind in "biuf"
    low, high = (float(pixels.min()), float(pixels.max())) if is_numeric else (np.nan, np.nan)
    if not np.isfinite(low + high):
        raise UserError(f"{source} has pixels that are not finite numbers. Save them as uint8.")
    if (
        pixels.dtype == np.uint8
        and (limits or high != 1)
        and not deep_pixels.suits_bytes(limits, pixels)
    ):
        return pixels
    if limits:
        black, white = limits
        slack = (white - black) / 255
        if black - slack <= low and high <= white + slack:
            scaled = (
                (each.astype(np.float32) - black) * (255 / (white - black)) for each in pixels
            )
            rounded = (np.rint(each).clip(0, 255) for each in scaled)
            return np.fromiter(rounded, (np.uint8, pixels.shape[1:]), len(pixels))
    raise UserError(
        f"{source} has {pixels.dtype} pixels from {low:g} to {high:g}. Give the values of black "
        f"and white, as in {bare_pixels.range_advice(low, high)}."
    )


def classes(
    arrays: dict[str, np.ndarray], count: int, data: ConfigDict, name: str
) -> labels.Classes:
    if "labels" not in arrays:
        return labels.Classes()
    stored = arrays["labels"]
    if stored.shape[:1] != (count,) or stored.ndim > 2:
        raise UserError(f"{name} has {count} images, but `labels` has the shape {stored.shape}.")
    if stored.dtype.kind in "US" and stored.size == count:
        return labels.from_names(_texts(stored.reshape(count)), data, name)
    if (
        stored.dtype.kind not in "biuf"
        or not np.isfinite(stored).all()
        or (stored != stored.astype(np.int64)).any()
    ):
        raise UserError(
            f"`labels` in {name} must be whole numbers or class names. To do without them, set "
            "--config.data.use_labels=False."
        )
    stored = stored.astype(np.int64)
    names = tuple(_texts(arrays["class_names"].ravel())) if "class_names" in arrays else ()
    if stored.size > count:
        return labels.from_flags(stored, names, data, name).simplified()
    known = labels.Names(names, first_label=0 if names else -1)
    return labels.from_numbers(stored.reshape(count), known, data, name, texts={})


def _texts(array: np.ndarray) -> list[str]:
    return [
        x.decode(errors="backslashreplace") if isinstance(x, bytes) else str(x)
        for x in array.tolist()
    ]
