"""Opening TFRecord and ArrayRecord files as a source of images."""

import collections
import dataclasses
import hashlib
import itertools
import math
import os
import posixpath
import re
from collections.abc import Iterator, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import labels, pack_metadata, parallel, splits
from jaxgan.data.images.image_source import ImageSource, spread
from jaxgan.data.records import containers, indexing, layouts, shuffling, stylegan, tfds_folders
from jaxgan.data.records.layouts import Layout
from jaxgan.data.records.reader import RecordReader
from jaxgan.data.records.shards import Shards
from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.io.files import is_remote
from jaxgan.settings import images

_RECORDS_SAMPLED = 32
_NAMES_FILE = re.compile(r"(label\.|image)?(labels|classes|class_names|synsets)(\.txt)?", re.I)


def open_files(
    name: str, root: str, files: Sequence[str], data: ConfigDict, request: splits.Request
) -> ImageSource:
    """`files` are paths below `root`."""
    pack_metadata.read(root)  # Refuses the files of an unfinished pack.
    by_split = collections.defaultdict(list)
    for file in sorted(files):
        by_split[splits.named_in(file)].append(file)
    if "" in by_split and len(by_split) > 1:
        raise UserError(
            f"Some record files in {name} are named after a split, but not {by_split[''][0]}. "
            "Choose the files with a glob."
        )
    present = tuple(sorted(by_split.keys() - {""}))
    chosen = request.choose_several(present, name)
    split, files = "+".join(chosen), [file for each in chosen for file in by_split[each]]
    paths = [posixpath.join(root, file) for file in files]
    folders = sorted({posixpath.dirname(path) for path in paths})
    if len({re.sub(r"(?<!\d)(\d+)x\1(?!\d)", "", each) for each in folders}) < len(folders):
        raise UserError(
            f"{name} seems to hold the same images at several sizes. "
            f"Name one folder: {labels.listed(folders, 4)}."
        )
    all_paths = stylegan.largest(paths)
    paths = _sampled(all_paths, request)
    layout, shards = _index(name, paths, data)
    known = _names_beside(folders[0]) if layout.labels else labels.Names()
    source = _source(name, layout, shards, _classes(name, layout, shards, known, data), data)
    warnings = (*source.warnings, *_count_warnings(name, paths, all_paths, shards))
    doubts = tuple(_separate_sets(by_split[chosen[0]]))
    return dataclasses.replace(
        source, split=split, splits=present, warnings=warnings, doubts=doubts
    )


def open_tfds(
    name: str, split: tfds_folders.Split, data: ConfigDict, request: splits.Request
) -> ImageSource:
    paths = _sampled(split.paths, request)
    layout, shards = _index(name, paths, data, split.image_feature, split.label_feature)
    for path, count in zip(split.paths, split.counts, strict=True):
        if path in paths and (found := shards.counts.get(path, 0)) != count:
            raise UserError(
                f"{path} has {found:,} records, but {tfds_folders.INFO_FILE} says "
                f"{count:,}. The file is cut off or from another version: copy it again."
            )
    known = split.names.get(",".join(layout.labels), labels.Names(first_label=0))
    source = _source(name, layout, shards, _classes(name, layout, shards, known, data), data)
    warnings, pack = (*source.warnings, *_sampling_warning(paths, split.paths)), split.pack
    maker = (
        f"packed at {images.size_in_words(pack.size)} by the {pack.resize} resize"
        if pack
        else "TFDS"
    )
    return dataclasses.replace(
        source,
        split=split.name,
        splits=split.all_names,
        packed=pack,
        layout=f"{maker}, {source.layout}",
        warnings=warnings,
    )


def join(
    name: str, readers: Sequence[RecordReader], classes: labels.Classes, data: ConfigDict
) -> ImageSource:
    """The records of several open sources, which share a layout."""
    files = [file for reader in readers for file in reader.shards.files]
    shards = Shards(files, [index for reader in readers for index in reader.shards.indexes])
    _refuse_mixed_containers(name, shards)
    return _source(name, readers[0].layout, shards, classes, data)


def _sampled(paths: list[str], request: splits.Request) -> list[str]:
    """Evenly spread files that hold about `request.most_bytes`."""
    if not request.most_bytes:
        return paths
    count = math.ceil(request.most_bytes / max(storage.stamp(paths[0]).size, 1))
    return [paths[number] for number in spread(len(paths), count)]


def _sampling_warning(paths: Sequence[str], all_paths: Sequence[str]) -> Iterator[str]:
    if len(paths) < len(all_paths):
        yield f"Only {len(paths):,} of the {len(all_paths):,} files were opened and counted."


def _index(
    name: str, paths: Sequence[str], data: ConfigDict, image: str = "", label: str | None = None
) -> tuple[Layout, Shards]:
    remote = is_remote(paths[0])
    found = parallel.map_ahead(storage.stamp, paths, threads=32 if remote else 1, ahead=len(paths))
    stamps = {path: stamp for path, stamp in zip(paths, found, strict=True) if stamp.size}
    if not stamps:
        raise UserError(f"{paths[0]} is empty. Copy or write it again.")
    first = containers.open_file(*next(iter(stamps.items())))
    sample = itertools.islice(first.records(buffer_bytes=2**18), _RECORDS_SAMPLED)
    features = [layouts.parse(record, first.path) for record in sample]
    if not features:
        raise UserError(f"{first.path} holds no records. Remove it, or write it again.")
    layout = layouts.detect(features, data, first.path, image, label)
    shards = Shards(*indexing.index_all(stamps, layout, data.index_dir))
    _refuse_mixed_containers(name, shards)
    return layout, shards


def _refuse_mixed_containers(name: str, shards: Shards) -> None:
    if len({file.container == "ArrayRecord" for file in shards.files}) > 1:
        raise UserError(f"{name} mixes TFRecord and ArrayRecord files. Choose one with a glob.")


def _source(
    name: str, layout: Layout, shards: Shards, classes: labels.Classes, data: ConfigDict
) -> ImageSource:
    checksums = np.concatenate([index.checksums for index in shards.indexes])
    shuffle, fits_memory, warnings = shuffling.choose(
        name, shards.count, shards.bytes, classes.labels, shards.remote
    )
    if shards.remote and not fits_memory and os.environ.get("GCS_READ_CACHE_BLOCK_SIZE_MB") != "0":
        waste = (
            f"TensorFlow is set to fetch a whole block for every read from {name}. Call "
            "jaxgan.initialize(), or set GCS_READ_CACHE_BLOCK_SIZE_MB=0, before importing it."
        )
        if not shuffle.span_length:
            raise UserError(waste)
        warnings += (waste,)
    container, files = shards.files[0].container, len(shards.files)
    kind = f"{container.lower()} TFRecord" if container in ("GZIP", "ZLIB") else container
    return ImageSource(
        name=name,
        layout=f"{files:,} {kind} file{'s' * (files > 1)}; {layout}",
        reader=RecordReader(shards, layout, data, fits_memory),
        positions=np.arange(shards.count),
        classes=classes,
        earlier_digest=hashlib.sha256(checksums.tobytes()).hexdigest,
        id_name=layout.id if layout.id and "/" not in layout.id else "id",
        shuffle=shuffle,
        warnings=warnings,
    )


def _classes(
    name: str, layout: Layout, shards: Shards, known: labels.Names, data: ConfigDict
) -> labels.Classes:
    if layout.by_stylegan and data.use_labels:
        return stylegan.classes(list(shards.counts), shards.count, data)
    filled = [index.labels for index in shards.indexes if index.labels.size]
    if not filled:
        return labels.Classes()
    stored = np.concatenate(filled)
    counts = np.concatenate([index.label_counts for index in shards.indexes])
    if stored.dtype.kind == "f":
        if not np.isfinite(stored).all() or (stored % 1).any():
            raise UserError(f"The labels in {name} must be whole numbers or class names.")
        stored = stored.astype(np.int64)
    numeric, width = stored.dtype.kind == "i", int(counts[0])
    is_table = numeric and (counts == width).all()
    if len(layout.labels) > 1:
        if not is_table or width != len(layout.labels):
            raise UserError(f"Each label feature of {name} must hold a single 0 or 1.")
        return labels.from_flags(stored.reshape(-1, width), layout.labels, data, name)
    if is_table and width > 1 and not known.in_lists and np.isin(stored, (0, 1)).all():
        return labels.from_flags(stored.reshape(-1, width), known.names, data, name).simplified()
    if numeric:
        texts = {
            int(label): text.decode(errors="replace")
            for index in shards.indexes
            for label, text in zip(index.text_labels, index.texts, strict=True)
        }
        classes = labels.from_numbers(stored, known, data, name, texts)
    else:
        classes = labels.from_names([each.decode(errors="replace") for each in stored], data, name)
    if classes.labels is None or ((counts == 1).all() and not known.in_lists):
        return classes
    if counts.max() == 1 and not known.in_lists:
        raise UserError(f"Record {counts.argmin():,} of {name} has no label, though others do.")
    flags = np.zeros((len(counts), len(classes.names)), np.int32)
    flags[np.repeat(np.arange(len(counts)), counts), classes.labels] = 1
    return dataclasses.replace(classes, labels=flags)


def _names_beside(folder: str) -> labels.Names:
    """From a list of classes in the records' folder or, if that is a split's, the one above."""
    in_split, known = splits.named_in(posixpath.basename(folder)), labels.Names()
    for place in [folder, storage.parent(folder)] if in_split else [folder]:
        if found := [each for each in storage.children(place) if _NAMES_FILE.fullmatch(each)]:
            known = labels.read_names(posixpath.join(place, found[0]))
            break
    is_tfds = storage.exists(f"{folder}/{tfds_folders.INFO_FILE}")  # It always counts from 0.
    return dataclasses.replace(known, first_label=0) if is_tfds else known


def _separate_sets(files: Sequence[str]) -> Iterator[str]:
    """Folders that differ only in a number, such as part1 and part2, are parts of one set."""
    folders = sorted({posixpath.dirname(file) or "." for file in files})
    if len({re.sub(r"\d+", "", folder) for folder in folders}) > 1:
        yield (
            f"The records in {labels.listed(folders)} look like several sets. Name one folder as "
            "--config.data.source or, to read them as one, name each with commas between."
        )


def _count_warnings(
    name: str, paths: Sequence[str], all_paths: Sequence[str], shards: Shards
) -> Iterator[str]:
    """Warnings about files and records that the files' names count, but that are missing."""
    totals = {int(match[1]) for path in paths if (match := re.search(r"\d-of-(\d+)[^/]*$", path))}
    yield from _sampling_warning(paths, all_paths)
    if len(totals) == 1 and len(all_paths) < max(totals):
        yield f"{name} has only {len(all_paths)} of the {max(totals)} files that their names count."
    for path in paths:
        promised = re.search(r"\d+x\d+-(\d+)\.tfrec$", path)
        if (count := shards.counts.get(path)) is None:
            yield f"{path} is empty."
        elif promised and int(promised[1]) != count:
            yield f"{path} has {count:,} records, not the {promised[1]} in its name."
