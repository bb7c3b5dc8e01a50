"""NumPy's .npz and .npy files: which of their arrays are the images and the labels of a split."""

import collections
import dataclasses
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import labels, splits
from jaxgan.data.images import arrays
from jaxgan.data.images.image_source import ImageSource
from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.io.files import is_remote

_IMAGE_WORDS = {"images", "image", "imgs", "img", "x", "data"}
_LABEL_WORDS = {"labels", "label", "y", "targets", "target"}
_FLAT_WIDTHS = (28 * 28, 32 * 32 * 3)  # Rows of these lengths are images, not lines of one.


def among(files: Sequence[str]) -> list[str]:
    return sorted(file for file in files if file.lower().endswith((".npy", ".npz")))


def single_images(root: str, files: Sequence[str], data: ConfigDict) -> list[str]:
    """The .npy files of a folder that has one for each image. They are read as image files are."""
    found = [file for file in among(files) if file.lower().endswith(".npy")]
    found = [file for file in found if not re.fullmatch(r"(labels?|y)\.npy", file, re.IGNORECASE)]
    if not found or data.image_shape:
        return []
    shapes = [each.shape for each in load(posixpath.join(root, found[0]), mapped=True).values()]
    return found if shapes and _is_one_image(shapes[0]) else []


def open_files(
    name: str, root: str, files: Sequence[str], data: ConfigDict, request: splits.Request
) -> ImageSource:
    """`files` are paths below `root`."""
    found = _named_arrays(root, files)
    if data.input_version in (1, 2) and "images" in found:  # Such a run knew no other names.
        found = {key: found[key] for key in arrays.KEYS if key in found}
    roles = {key: _role(key, parts[0], data) for key, parts in found.items()}
    split_of = {key: splits.named_in(" ".join(_words(key))) for key in found}
    with_images = {split_of[key] for key in found if roles[key] in ("images", "stack")}
    if len(with_images) > 1:
        split_of = {key: split or "train" for key, split in split_of.items()}
    present = tuple(sorted({each or "train" for each in with_images})) if any(with_images) else ()
    split = request.choose(present, name)

    def having(role: str) -> list[str]:
        return [key for key in found if roles[key] == role and split_of[key] in (split, "")]

    image_keys, label_keys = having("images") or having("stack"), having("labels") * data.use_labels
    # As in Quick, Draw!, where each file is a class.
    by_file = len(files) > 1 and len(image_keys) > 1 and not (having("images") or label_keys)
    if len(image_keys) != 1 and not by_file:
        raise _unclear(name, "the images", found, "image_feature")
    if len(label_keys) > 1:
        raise _unclear(name, "the labels", found, "label_features")
    stacks = {key: [_as_stack(part, len(files)) for part in found[key]] for key in image_keys}
    chosen = {"images": _joined([part for each in stacks.values() for part in each], name)}
    if by_file:
        counts = [sum(map(len, each)) for each in stacks.values()]
        chosen["labels"] = np.repeat([key.split("/")[0] for key in stacks], counts)
    elif label_keys:
        chosen["labels"] = _joined([np.atleast_1d(part) for part in found[label_keys[0]]], name)
    if lists := [key for key in found if roles[key] == "class_names"]:
        chosen["class_names"] = found[lists[0]][0]
    unread = [key for key in having("") + having("stack") if key not in image_keys]
    notice = (
        f"{name} also holds {labels.listed(unread)}, which config.data.label_features can name."
    )
    layout = f"NumPy arrays; images in {labels.listed(image_keys, 3)}"
    return dataclasses.replace(
        arrays.open_arrays(chosen, data, name),
        layout=layout + "".join(f"; labels in {key}" for key in label_keys),
        split=split,
        splits=present,
        warnings=(notice,) if unread and data.use_labels and "labels" not in chosen else (),
    )


def _named_arrays(root: str, files: Sequence[str]) -> dict[str, list[np.ndarray]]:
    """Files whose names differ only in a number, such as part1 and part2, make up one array."""
    found = collections.defaultdict(list)
    for file in files:
        stem = re.sub(r"[-_ ]?\d+", "", file[:-4]).strip("/") if len(files) > 1 else ""
        for key, array in load(posixpath.join(root, file)).items():
            found["/".join(filter(None, [stem, key])) or "images"].append(array)
    return found


def _words(key: str) -> list[str]:
    """Those of names such as x_train, trainX and train/labels."""
    apart = re.sub(r"\b([xy]?)(train|test|valid|val)([xy]?)\b", r"\1 \2 \3", key.lower())
    return re.findall("[a-z]+", apart)


def _role(key: str, array: np.ndarray, data: ConfigDict) -> str:
    """A "stack" has the shape of images, but no name that says so."""
    words, own_name = set(_words(posixpath.basename(key))), posixpath.basename(key)
    if data.image_feature and data.image_feature in key:
        return "images"
    if data.label_features and data.label_features in key:
        return "labels"
    if "names" in words and words & {"class", *_LABEL_WORDS}:
        return "class_names"
    if own_name.startswith("arr_"):  # numpy.savez(path, images, labels) gives no names.
        words = set(_words(key)) & _LABEL_WORDS or ({"y"} if own_name == "arr_1" else set())
    if words & _LABEL_WORDS and array.ndim < 3:
        return "" if data.label_features else "labels"
    if data.image_feature or (array.ndim < 2 and key != "images"):
        return ""
    if words & _IMAGE_WORDS:
        return "images"
    return "stack" if array.ndim > 2 or data.image_shape or array.shape[1] in _FLAT_WIDTHS else ""


def _is_one_image(shape: tuple[int, ...]) -> bool:
    if len(shape) == 2:
        return shape[1] not in _FLAT_WIDTHS and 4 < min(shape) > max(shape) / 8
    return len(shape) == 3 and min(shape[0], shape[2]) <= 4


def _as_stack(part: np.ndarray, files: int) -> np.ndarray:
    return part[None] if files > 1 and _is_one_image(part.shape) and part.shape[-1] <= 4 else part


def _joined(parts: Sequence[np.ndarray], name: str) -> np.ndarray:
    if len(kinds := sorted({f"{part.dtype.kind}{part.shape[1:]}" for part in parts})) > 1:
        raise UserError(
            f"The arrays in {name} differ in type or shape: {labels.listed(kinds, 3)}. "
            "Choose files of one kind with a glob."
        )
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _unclear(name: str, what: str, found: Mapping[str, list[np.ndarray]], key: str) -> UserError:
    held = [f"{each} {list(parts[0].shape)}" for each, parts in found.items()]
    return UserError(
        f"Cannot tell which array of {name} holds {what}: it has "
        f"{labels.listed(held) or 'no plain array'}. Name it with --config.data.{key}."
    )


def load(path: str, mapped: bool = False) -> dict[str, np.ndarray]:
    """The arrays by name. That of an .npy file has none."""
    head = storage.read(path, 64)
    if not head.startswith((b"PK", np.lib.format.MAGIC_PREFIX)):
        problem = storage.placeholder_problem(head) or "is not from numpy.save or numpy.savez"
        raise UserError(f"{path} {problem}.")
    try:
        if is_remote(path):
            loaded = np.load(io.BytesIO(storage.read(path)))
        else:
            loaded = np.load(path, mmap_mode="r" if mapped else None)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            return {key: loaded[key] for key in loaded if _is_wanted(loaded, key)}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise UserError(
            f"{path} is cut off, damaged or holds Python objects. Copy it again, or save it as "
            "arrays of numbers or strings, with all images of one size."
        ) from error


def _is_wanted(archive: np.lib.npyio.NpzFile, key: str) -> bool:
    """Python objects, which cannot be loaded safely, may lie beside the images and labels."""
    if f"{key}.npy" not in archive.zip.namelist():
        return False
    with archive.zip.open(f"{key}.npy") as member:
        is_plain = b"'|O'" not in member.readline()
    return is_plain or bool(set(_words(key)) & {"arr", "names", "images", "x", *_LABEL_WORDS})
