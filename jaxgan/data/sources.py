"""Opening the one string that names a data set, whatever kind it is."""

import dataclasses
import glob
import itertools
import logging
import posixpath

from ml_collections import ConfigDict

from jaxgan.data import conversions, labels, splits
from jaxgan.data.images import array_files, arrays, folders, validation
from jaxgan.data.images.image_source import ImageSource
from jaxgan.data.records import file_kinds, tfds_folders
from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.io.files import is_remote
from jaxgan.settings import images as settings

_log = logging.getLogger(__name__)

_MOST_ILLUSTRATIONS = 3  # So few pictures beside a data set in another format only show it.
_KINDS = (
    "A source is a folder of images, TFRecords (a file, folder or glob), .npz or .npy files, "
    "a prepared TFDS folder, tfds:NAME or builtin:fashion_mnist."
)


def open_source(spec: str, data: ConfigDict | None = None, split: str = "") -> ImageSource:
    """`data` is a config's `data`. Without `split`, the training split is preferred."""
    return _open(spec, _with_defaults(data), splits.Request(split))


def open_training_source(data: ConfigDict) -> ImageSource:
    data = _with_defaults(data)
    return _open(data.source, data, splits.Request(data.split, "training"))


def open_evaluation_source(data: ConfigDict) -> ImageSource | None:
    """`data.eval_source`, or else the training source's validation or test split, if it has one.

    Its classes are its own: `with_classes` matches them to a model's.
    """
    data = _with_defaults(data)
    if data.eval_source:
        return _open(data.eval_source, data, splits.Request(data.eval_split, "evaluation"))
    try:
        source = _open(data.source, data, splits.Request(data.eval_split, "held_out"))
    except splits.NothingHeldOut:
        return None
    return source if data.eval_split or source.split != data.split else None


def find_source(spec: str, data: ConfigDict, request: splits.Request) -> ImageSource:
    """Lists and labels the examples, but decodes none, so `channels` is not yet known."""
    source = _find(spec, data, request)
    pixel_range = None if data.input_version in (1, 2) else settings.pixel_range(data)
    return dataclasses.replace(source, pixel_range=pixel_range, input_version=data.input_version)


def _find(spec: str, data: ConfigDict, request: splits.Request) -> ImageSource:
    if not spec.strip():
        raise UserError(f"No data is named: set --config.data.source. {_KINDS}")
    if spec.startswith("builtin:"):
        request.choose((), spec)
        return arrays.open_builtin(spec.removeprefix("builtin:"), data)
    if spec.startswith("arrays:"):
        request.choose((), spec)
        return arrays.open_given(spec.removeprefix("arrays:"), data)
    if spec.startswith("tfds:"):
        folder = tfds_folders.locate(spec.removeprefix("tfds:"), data.data_dir)
        return _open_tfds(spec, folder, data, request)
    if "://" in spec and not is_remote(spec):
        raise UserError(f"Cannot read {spec}. Copy it to a local folder or to gs:// first.")
    path = storage.absolute(spec)
    root, paths = _list(path)
    if folder := tfds_folders.among(paths, spec):
        return _open_tfds(spec, folder, data, request)
    by_kind: dict[str, list[str]] = {"image": [], "records": [], "other": []}
    for each in paths:
        kind = file_kinds.kind_of(each, data.input_version)
        by_kind[kind].append(each.removeprefix(root).lstrip("/"))
    if by_kind["records"]:
        from jaxgan.data.records import opening  # Loads TensorFlow.

        return opening.open_files(spec, root, by_kind["records"], data, request)
    images = by_kind["image"] or array_files.single_images(root, by_kind["other"], data)
    if not images and (stacks := array_files.among(by_kind["other"])):
        return array_files.open_files(spec, root, stacks, data, request)
    if len(images) <= _MOST_ILLUSTRATIONS and data.input_version not in (1, 2):
        conversions.refuse_known(root, by_kind["other"])
    if images:
        return folders.open_files(spec, root, images, data, request)
    if len(paths) == 1 and (problem := storage.placeholder_problem(storage.read(paths[0], 64))):
        raise UserError(f"{paths[0]} {problem}.")
    raise UserError(
        f"{spec} holds no images or TFRecords, only {labels.listed(by_kind['other'], 3)}. "
        f"Unpack any archive first. {_KINDS}"
    )


def _with_defaults(data: ConfigDict | None) -> ConfigDict:
    complete = settings.defaults(source="", image_size=1)
    complete.update(data or {})
    return complete


def _open(spec: str, data: ConfigDict, request: splits.Request) -> ImageSource:
    source = find_source(spec, data, request)
    for warning in source.warnings:
        _log.warning("%s", warning)
    source = validation.checked(source, data.skip_bad_images)
    return dataclasses.replace(source, channels=data.channels or source.channels)


def _open_tfds(name: str, folder: str, data: ConfigDict, request: splits.Request) -> ImageSource:
    split = tfds_folders.read_split(folder, name, request)
    from jaxgan.data.records import opening  # Loads TensorFlow.

    return opening.open_tfds(name, split, data, request)


def _list(path: str) -> tuple[str, list[str]]:
    """The folder that the files' names are relative to, and their whole paths."""
    if storage.is_folder(path):
        if paths := list(storage.walk(path)):
            return path, paths
        raise UserError(f"The folder {path} is empty. {_KINDS}")
    if storage.exists(path):
        return posixpath.dirname(path), [path]
    if not glob.has_magic(path):
        raise UserError(f"{path} does not exist. {_KINDS}")
    if paths := storage.matching(path):
        shared = zip(*(each.split("/")[:-1] for each in paths), strict=False)
        same = itertools.takewhile(lambda names: len(set(names)) == 1, shared)
        return "/".join(names[0] for names in same), paths
    raise UserError(f"No file matches {path}. Check the folder and the pattern.")
