"""Several sources of images as one, as in `flowers/train,flowers/val`."""

import collections
import dataclasses
import glob
import hashlib
import os
from collections.abc import Iterable, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data.images.folders import FileReader
from jaxgan.data.images.image_source import ImageSource
from jaxgan.data.labels import Classes, listed, natural
from jaxgan.errors import UserError
from jaxgan.io import storage


def parts(spec: str) -> list[str]:
    """The sources between commas, unless a comma is part of a name that exists."""
    if "," not in spec:
        return [spec]
    path = storage.absolute(spec)
    if storage.exists(path) or (glob.has_magic(path) and storage.matching(path)):
        return [spec]
    return [part.strip() for part in spec.split(",") if part.strip()] or [spec]


def join(name: str, sources: Sequence[ImageSource], data: ConfigDict) -> ImageSource:
    """The examples of each source in turn. Classes are matched by name."""
    classes = _classes(sources)
    if all(isinstance(source.reader, FileReader) for source in sources):
        joined = _join_files(name, sources, classes, data)
    else:
        joined = _join_records(name, sources, classes, data)
    packs = {(pack := each.packed) and (pack.size, pack.resize, pack.fit) for each in sources}
    warnings = [warning for source in (*sources, joined) for warning in source.warnings]
    return dataclasses.replace(
        joined,
        split="+".join(dict.fromkeys(each.split for each in sources if each.split)),
        packed=sources[0].packed if len(packs) == 1 else None,
        left_out=tuple(file for source in sources for file in source.left_out),
        warnings=tuple(dict.fromkeys(warnings)),
        doubts=tuple(doubt for source in sources for doubt in source.doubts),
    )


def _join_files(
    name: str, sources: Sequence[ImageSource], classes: Classes, data: ConfigDict
) -> ImageSource:
    paths = [each.reader.describe(n) for each in sources for n in each.positions.tolist()]
    _refuse_repeats(name, paths)
    shared = os.path.commonprefix(paths)  # noqa: RUF071 (commonpath would break "gs://".)
    root = shared[: shared.rfind("/") + 1]
    return ImageSource(
        name=name,
        layout="image files",
        reader=FileReader(root, [path.removeprefix(root) for path in paths], data.index_dir),
        positions=np.arange(len(paths)),
        classes=classes,
        earlier_digest=lambda: hashlib.sha256(
            "".join(each.earlier_digest() for each in sources).encode()
        ).hexdigest(),
    )


def _join_records(
    name: str, sources: Sequence[ImageSource], classes: Classes, data: ConfigDict
) -> ImageSource:
    from jaxgan.data.records import opening  # These two load TensorFlow.
    from jaxgan.data.records.reader import RecordReader

    readers = [each.reader for each in sources if isinstance(each.reader, RecordReader)]
    if len(readers) < len(sources) or len({reader.layout for reader in readers}) > 1:
        kinds = "; ".join(f"{each.name} has {each.layout}" for each in sources)
        raise UserError(
            f"Only image files, or records with the same features, can be joined, but {kinds}. "
            "Run `jaxgan pack` on each, and join the packs."
        )
    _refuse_repeats(name, (path for reader in readers for path in reader.shards.counts))
    return opening.join(name, readers, classes, data)


def _refuse_repeats(name: str, paths: Iterable[str]) -> None:
    path, count = collections.Counter(paths).most_common(1)[0]
    if count > 1:
        raise UserError(f"The sources in {name} overlap: {count} of them hold {path}.")


def _classes(sources: Sequence[ImageSource]) -> Classes:
    unlabelled = [each.name for each in sources if each.labels is None]
    if len(unlabelled) == len(sources):
        return Classes()
    if unlabelled:
        raise UserError(
            f"{listed(unlabelled)} has no labels, but the other sources do. Leave it out, or do "
            "without labels by --config.data.use_labels=False."
        )
    widest = max(sources, key=lambda each: len(each.class_names))
    every = {name for each in sources for name in each.class_names}
    names = (
        widest.class_names if every == {*widest.class_names} else tuple(sorted(every, key=natural))
    )
    for each in sources:
        # A missing flag would read as 0, and a number would become a class beside the names.
        lacks_flags = each.multi_label and {*each.class_names} != every
        numbered = each.classes.named != widest.classes.named and names != widest.class_names
        if each.multi_label != widest.multi_label or lacks_flags or numbered:
            other = next(source for source in (widest, *sources) if source is not each)
            raise UserError(
                f"{each.name} is labelled with {listed(each.class_names, 3)}, which does not "
                f"match {other.name}, with {listed(other.class_names, 3)}. Label them in one way."
            )
    renumbered = (each.with_classes(names).labels for each in sources)
    labels = np.concatenate([each for each in renumbered if each is not None])
    return Classes(labels, names, widest.classes.named)
