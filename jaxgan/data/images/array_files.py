"""NumPy's .npz and .npy files: which of their arrays are the images and the labels of a split."""

import collections
import dataclasses
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import labels, splits
from jaxgan.data.images import arrays
from jaxgan.data.images.image_source import ImageSource
from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.io.files import is_remote

Found = dict[str, list[np.ndarray]]  # Each array by name, in its parts.

_IMAGE_WORDS = {"images", "image", "imgs", "img", "x", "data"}
_LABEL_WORDS = {"labels", "label", "y", "targets", "target"}
_PART_WORDS = {"part", "batch", "shard", "chunk", *splits.WORDS, *_IMAGE_WORDS}
_UNNAMED = "array"
_FLAT_WIDTHS = (28 * 28, 32 * 32 * 3)  # Rows of these lengths are images, not lines of one.


def among(files: Sequence[str]) -> list[str]:
    """The NumPy files, with part2 before part10."""
    found = [file for file in files if file.lower().endswith((".npy", ".npz"))]
    return sorted(found, key=labels.natural)


def single_images(root: str, files: Sequence[str], data: ConfigDict) -> list[str]:
    """The .npy files of a folder that has one for each image. They are read as image files are."""
    found = [file for file in among(files) if file.lower().endswith(".npy")]
    with_labels = {bool(_LABEL_WORDS & {*_words(file)}) for file in found}
    if len(with_labels) != 1 or data.image_shape:
        return []
    shapes = [each.shape for each in load(posixpath.join(root, found[0]), mapped=True).values()]
    if not shapes or (len(found) == 1 and len(shapes[0]) == 2):  # Alone, a table is flat rows.
        return []
    return found if _is_one_image(shapes[0]) else []


def open_files(
    name: str, root: str, files: Sequence[str], data: ConfigDict, request: splits.Request
) -> ImageSource:
    """`files` are paths below `root`."""
    found, numbers = _named_arrays(root, files)
    if {"mu", "sigma"} <= {posixpath.basename(key) for key in found} and len(found) == 2:
        raise UserError(
            f"{name} holds stored FID statistics (mu and sigma), which do not say which network "
            "and which resize made them. Give the images instead: jaxgan caches their statistics."
        )
    roles = _roles(found, data)
    stacks = {key: _as_stacks(found[key]) for key in found if roles[key] == "images"}
    counts = {key: sum(len(np.atleast_1d(part)) for part in stacks[key]) for key in stacks}
    sizes = collections.Counter[str]()
    for key in stacks if any(map(_split_of, stacks)) else ():
        sizes[_split_of(key) or "train"] += counts[key]
    present = tuple(sorted(sizes))
    split = request.choose(present, name)
    own = [key for key in found if (_split_of(key) or "train") == split or not present]
    image_keys, label_keys, unread = (
        [key for key in own if roles[key] == role] for role in ("images", "labels", "")
    )
    label_keys *= data.use_labels
    if len(label_keys) > 1:
        raise _unclear(name, "the labels", found, "label_features")
    if not image_keys or (len(image_keys) > 1 and (label_keys or len(files) == 1)):
        raise _unclear(name, "the images", found, "image_feature")

    chosen = {"images": _joined([part for key in image_keys for part in stacks[key]], name)}
    if lists := [key for key in found if roles[key] == "class_names"]:
        chosen["class_names"] = found[lists[0]][0]
    notice = doubt = ""
    if label_keys:
        _check_pairs(
            name, {key: numbers[key] for key in (*image_keys, *label_keys)}, found | stacks
        )
        chosen["labels"] = _joined([np.atleast_1d(part) for part in found[label_keys[0]]], name)
    elif len(image_keys) > 1:  # As in Quick, Draw!
        columns = zip(*(key.split("/") for key in image_keys), strict=False)
        classes = next((list(each) for each in columns if len(set(each)) > 1), image_keys)
        chosen["labels"] = np.repeat(classes, [counts[key] for key in image_keys])
        notice = (
            f"Each of {labels.listed(classes)} in {name} is taken for a class. To read only one, "
            "name it with --config.data.image_feature."
        )
    elif unread and data.use_labels:
        doubt = (
            f"If {labels.listed(unread)} holds labels, set --config.data.label_features. Otherwise"
        )
    elif data.use_labels and 1 < len(stacks[only := image_keys[0]]) < counts[only]:
        doubt = "If each numbered file is a class, name them class_0.npy and so on. Otherwise"
        doubt *= not _PART_WORDS & {*_words(only)}
    layout = f"NumPy arrays; images in {labels.listed(image_keys, 3)}"
    return dataclasses.replace(
        arrays.open_arrays(chosen, data, name),
        layout=layout + "".join(f"; labels in {key}" for key in label_keys),
        split=split,
        splits=present,
        split_sizes=dict(sizes),
        warnings=(notice,) if notice else (),
        doubts=(f"{doubt}, set --config.data.use_labels=False.",) if doubt else (),
    )


def _named_arrays(root: str, files: Sequence[str]) -> tuple[Found, dict[str, list[str]]]:
    """Files such as part1 and part2 make up one array. The second result has those numbers."""
    found, numbers = collections.defaultdict(list), collections.defaultdict(list)
    for file in files:
        stem = file[:-4] if len(files) > 1 else ""
        if not re.search(r"(class|cls|digit|category)[-_ ]?\d+$", stem, re.I):
            stem = re.sub(r"[-_ ]?\d+", "", stem).strip("/")
        for key, array in load(posixpath.join(root, file)).items():
            found[name := "/".join(filter(None, [stem, key])) or _UNNAMED].append(array)
            numbers[name].append("-".join(re.findall(r"\d+", file)))
    return found, numbers


def _check_pairs(name: str, numbers: dict[str, list[str]], found: Found) -> None:
    """Images and labels that both come in parts must have the same ones."""
    parts = [
        [*zip(numbers[key], map(len, map(np.atleast_1d, found[key])), strict=True)]
        for key in numbers
    ]
    if min(map(len, parts)) > 1 and parts[0] != parts[1]:
        each = "; ".join(f"{key} has {labels.listed(own)}" for key, own in numbers.items())
        raise UserError(
            f"The parts of {name} differ in their numbers or lengths: {each}. Give each its "
            "partner."
        )


def _words(key: str) -> list[str]:
    """Those of names such as x_train, trainX and train/labels."""
    apart = re.sub(r"\b([xy]?)(train|test|valid|val)([xy]?)\b", r"\1 \2 \3", key.lower())
    return re.findall("[a-z]+", apart)


def _split_of(key: str) -> str:
    return splits.named_in(" ".join(_words(key)))


def _roles(found: Found, data: ConfigDict) -> dict[str, str]:
    """What each array holds: as the config says, or else its name, or else its shape."""
    roles = {key: _role(key, parts[0]) for key, parts in found.items()}
    for role, setting in {"images": data.image_feature, "labels": data.label_features}.items():
        within = f"(.*[^a-z])?{re.escape(setting)}([^a-z].*)?"  # So "x" is x_train and x_test.
        keys = (
            [setting] if setting in found else [key for key in found if re.fullmatch(within, key)]
        )
        if setting and keys:
            roles = {key: "" if each == role else each for key, each in roles.items()}
            roles |= dict.fromkeys(keys, role)
        elif role in found:  # An array called labels is preferred to one such as coarse_labels.
            for key in found.keys() - {role}:
                roles[key] = "" if roles[key] == role and not _split_of(key) else roles[key]
    if "images" not in roles.values():
        for key, (array, *_) in found.items():
            is_flat = array.ndim == 2 and (data.image_shape or array.shape[1] in _FLAT_WIDTHS)
            if not roles[key] and (is_flat or array.ndim > 2):
                roles[key] = "images"
    return roles


def _role(key: str, array: np.ndarray) -> str:
    own_name = posixpath.basename(key)
    # numpy.savez(path, images, labels) gives no names, but the file may have one.
    words = {"y"} if own_name == "arr_1" else set(_words(key if own_name == "arr_0" else own_name))
    if "names" in words and words & {"class", *_LABEL_WORDS}:
        return "class_names"
    if words & _LABEL_WORDS and array.ndim < 3:
        return "labels"
    return (
        "images" if key in ("images", _UNNAMED) or (words & _IMAGE_WORDS and array.ndim > 1) else ""
    )


def _is_one_image(shape: tuple[int, ...]) -> bool:
    if len(shape) == 2:
        return shape[1] not in _FLAT_WIDTHS and 4 < min(shape) > max(shape) / 8
    return len(shape) == 3 and 0 < min(shape[0], shape[2]) <= 4


def _as_stacks(parts: list[np.ndarray]) -> list[np.ndarray]:
    are_single = len(parts) > 1 and all(_is_one_image(part.shape) for part in parts)
    return [part[None] for part in parts] if are_single else parts


def _joined(parts: Sequence[np.ndarray], name: str) -> np.ndarray:
    if len(kinds := sorted({f"{part.dtype.kind}{part.shape[1:]}" for part in parts})) > 1:
        raise UserError(
            f"The arrays in {name} differ in type or shape: {labels.listed(kinds, 3)}. "
            "Choose files of one kind with a glob."
        )
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _unclear(name: str, what: str, found: Found, key: str) -> UserError:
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
            keys = [name[:-4] for name in loaded.zip.namelist() if name.endswith(".npy")]
            return {key: loaded[key] for key in keys if _is_wanted(loaded.zip, key)}
    except MemoryError as error:
        raise UserError(f"{path} is damaged, or too large for the memory: {error}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise UserError(
            f"{path} is cut off, damaged or holds Python objects. Copy it again, or save it as "
            "arrays of numbers or strings, with all images of one size."
        ) from error


def _is_wanted(archive: zipfile.ZipFile, key: str) -> bool:
    """Python objects, which cannot be loaded safely, may lie beside the images and labels."""
    with archive.open(f"{key}.npy") as member:
        is_plain = b"'|O'" not in member.readline()
    return is_plain or bool(set(_words(key)) & {"arr", "names", "images", "x", *_LABEL_WORDS})
