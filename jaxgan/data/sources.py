"""Opening the one string that names a data set, whatever kind it is."""

import dataclasses
import glob
import logging
import shlex
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import conversions, joining, labels, splits
from jaxgan.data.contents import KINDS, MOST_ILLUSTRATIONS, Contents
from jaxgan.data.conventions import label_files, listings, reading, table
from jaxgan.data.images import array_files, arrays, deep_pixels, folders
from jaxgan.data.images.image_source import ImageSource, refusal
from jaxgan.data.records import tfds_folders
from jaxgan.errors import UserError
from jaxgan.io import outputs, storage
from jaxgan.io.files import is_remote
from jaxgan.settings import images as settings

_log = logging.getLogger(__name__)

_SHOWN = 8


def open_source(spec: str, data: ConfigDict | None = None, split: str = "") -> ImageSource:
    """`data` is a config's `data`. Without `split`, the training split is preferred."""
    return _open(spec, _with_defaults(data), splits.Request(split))


def open_training_source(data: ConfigDict) -> ImageSource:
    data = _with_labels_for(_with_defaults(data), held_out=False)
    return _open(data.source, data, splits.Request(data.split, "training"))


def open_named_evaluation(data: ConfigDict) -> ImageSource:
    """`data.source`, which has been named to score on, so its held-out split is preferred."""
    return _open(data.source, _with_defaults(data), splits.Request(data.split, "evaluation"))


def open_evaluation_source(data: ConfigDict) -> ImageSource | None:
    """`data.eval_source`, or else the training source's validation or test split, if it has one.

    Its classes are its own: `with_classes` matches them to a model's.
    """
    data = _with_labels_for(_with_defaults(data), held_out=True)
    if data.eval_source:
        return _open(data.eval_source, data, splits.Request(data.eval_split, "evaluation"))
    try:
        source = _open(data.source, data, splits.Request(data.eval_split, "held_out"))
    except splits.NothingHeldOut:
        return None
    joined = map(splits.purpose_of, data.split.split("+")) if "+" in data.split else ()
    trained_on = source.split == data.split or splits.purpose_of(source.split) in joined
    return source if data.eval_split or not trained_on else None


def find_source(spec: str, data: ConfigDict, request: splits.Request) -> ImageSource:
    """Lists and labels the examples, but decodes none, so `channels` is not yet known."""
    if len(parts := joining.parts(spec)) == 1:
        source = _find(parts[0], data, request)
    else:
        source = joining.join(spec, [_find(part, data, request) for part in parts], data)
    _refuse(spec, source.doubts, data)
    warnings = source.warnings + source.doubts
    return dataclasses.replace(source, pixel_range=settings.pixel_range(data), warnings=warnings)


def _refuse(spec: str, doubts: Sequence[str], data: ConfigDict, *cure: str) -> None:
    if doubts and data.check_layout:
        shown = list(dict.fromkeys(doubts))[:_SHOWN]
        raise UserError("\n- ".join([f"jaxgan cannot tell how to read {spec}:", *shown, *cure]))


def read_table(spec: str, data: ConfigDict) -> table.Table:
    """The files of a source with their labels and splits, even if those are in doubt."""
    found = Contents.of(storage.absolute(spec))
    images = found.images or array_files.single_images(found.root, [*found.others], data)
    if found.records or not images:
        raise UserError(f"--table lists image files, and {spec} is no folder or archive of them.")
    return _read_table(found, images, data)


def _read_table(found: Contents, images: list[str], data: ConfigDict) -> table.Table:
    rest = {name: found.others[name] for name in sorted(found.others.keys() - {*images})}
    return reading.read(found.root, images, rest, data)


def checked(source: ImageSource, data: ConfigDict) -> ImageSource:
    """Reads all of it. Sets `channels`, and refuses or leaves out bad images."""
    deep_pixels.check_range(source.pictures, source.pixel_range, source.name)
    if len(bad := np.flatnonzero(source.pictures["format"] == b"")):
        complaints = list(source.complaints(bad[:_SHOWN]))
        if not data.skip_bad_images:
            raise refusal(complaints[0])
        if len(bad) == len(source):
            raise UserError(f"No image in {source.name} can be read. {complaints[0]}")
        _log.warning(
            "Skipping %d of the %d images in %s; `jaxgan inspect` lists them all.\n  %s",
            *(len(bad), len(source), source.name, "\n  ".join(complaints)),
        )
        source = source.subset(np.delete(np.arange(len(source)), bad))
    channels = data.channels or (1 if source.pictures["grey"].all() else 3)
    return dataclasses.replace(source, channels=channels)


def _find(spec: str, data: ConfigDict, request: splits.Request) -> ImageSource:
    if not spec.strip():
        raise UserError(f"No data is named: set --config.data.source. {KINDS}")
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
    if storage.is_folder(path) and outputs.is_run(path):
        raise UserError(
            f"{spec} is a run or an export, not a source of images. To see what it holds, run "
            f"`jaxgan show {shlex.quote(spec)}`."
        )
    # A configured evaluation split is never trained on.
    divided = data.split or data.eval_split or data.eval_source
    if glob.has_magic(path) and not divided and not storage.exists(path):
        request = dataclasses.replace(request, by_glob=True)
    return _open_files(spec, Contents.of(path), data, request)


def _open_files(
    spec: str, found: Contents, data: ConfigDict, request: splits.Request
) -> ImageSource:
    root, others = found.root, list(found.others)
    if folder := tfds_folders.among(list(found.others.values()), spec):
        return _open_tfds(spec, folder, data, request)
    if found.records:
        from jaxgan.data.records import opening  # Loads TensorFlow.

        source = opening.open_files(spec, root, found.records, data, request)
        if len(found.images) > MOST_ILLUSTRATIONS:
            doubt = (
                f"It has both records, such as {found.records[0]}, and images, such as "
                f"{found.images[0]}. Name the folder of one kind as --config.data.source."
            )
            source = dataclasses.replace(source, doubts=(*source.doubts, doubt))
        return _leaving_out(source, found.images, "of images beside the records")
    images = found.images or array_files.single_images(root, others, data)
    if not images and (stacks := array_files.among(others)):
        source = array_files.open_files(spec, root, stacks, data, request)
        return _leaving_out(source, sorted({*others} - {*stacks}), "beside the arrays")
    if len(images) <= MOST_ILLUSTRATIONS:
        conversions.refuse_known(root, others)
    if images:
        read = _read_table(found, images, data)
        _refuse(
            spec,
            read.doubts,
            data,
            f"For any layout, `jaxgan inspect {shlex.quote(spec)} --table labels.csv` writes what "
            "was read. Correct that table, and give it back with "
            "--config.data.labels_file=labels.csv.",
        )
        return folders.open_table(spec, read, data, request)
    if len(others) == 1:
        path = found.others[others[0]]
        if problem := storage.placeholder_problem(storage.read(path, 64)):
            raise UserError(f"{path} {problem}.")
    if others and all(name.lower().endswith((".txt", ".md")) for name in others):
        raise UserError(f"{spec} holds text, and no images. configs/char_lstm.py trains on text.")
    only = f", only {labels.listed(others, 3)}" if others else ""
    raise UserError(
        f"{spec} holds no images or TFRecords{only}. Unpack any archive that is no zip or tar. "
        f"{KINDS}"
    )


def _leaving_out(source: ImageSource, files: Sequence[str], why: str) -> ImageSource:
    names = tuple(map(table.printable, files))
    warnings = (*source.warnings, table.left_out_warning(names, why)) if names else source.warnings
    return dataclasses.replace(source, left_out=names, warnings=warnings)


def _with_labels_for(data: ConfigDict, held_out: bool) -> ConfigDict:
    """Gives `data.eval_source` the files of labels that are named as held out, and only those.

    Two folders often number their images alike, so a row for one would fit the other's image.
    """
    if data.eval_source in ("", data.source) or data.labels_file == label_files.NO_FILE:
        return data
    own = [
        file
        for file in label_files.named_files(data)
        if held_out == listings.is_held_out(file.rpartition("/")[2])
    ]
    return ConfigDict(data.to_dict() | {"labels_file": ",".join(own)})


def _with_defaults(data: ConfigDict | None) -> ConfigDict:
    complete = settings.defaults(source="", image_size=1)
    complete.update(data or {})
    return complete


def _open(spec: str, data: ConfigDict, request: splits.Request) -> ImageSource:
    source = find_source(spec, data, request)
    for warning in source.warnings:
        _log.warning("%s", warning)
    size, pack = settings.size(data), source.packed
    if (
        pack
        and data.check_layout
        and (min if data.fit == "pad" else max)(np.divide(size, pack.size)) > 1
    ):
        raise UserError(
            f"{spec} was packed at {settings.size_in_words(pack.size)}, so its images would be "
            f"enlarged to {settings.size_in_words(size)}. Pack them again at that size, or lower "
            "--config.data.image_size."
        )
    return checked(source, data)


def _open_tfds(name: str, folder: str, data: ConfigDict, request: splits.Request) -> ImageSource:
    split = tfds_folders.read_split(folder, name, request)
    from jaxgan.data.records import opening  # Loads TensorFlow.

    return opening.open_tfds(name, split, data, request)
