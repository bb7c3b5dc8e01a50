"""The records of StyleGAN's dataset_tool.py: a file for each size, and the labels in another."""

import re
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import labels
from jaxgan.data.images import array_files, arrays
from jaxgan.data.records import containers, layouts
from jaxgan.errors import UserError
from jaxgan.io import storage

_SIZE = re.compile(r"-r\d\d\.tfrecords$")


def largest(paths: list[str]) -> list[str]:
    """Of each of StyleGAN's sets, only the file with the largest images. Other files are kept."""
    last = {_SIZE.sub("", path): path for path in sorted(paths)}
    if len(last) == len(paths):
        return paths
    first = containers.open_file(paths[0], storage.stamp(paths[0]))
    record = next(first.records(buffer_bytes=2**18), None)
    is_stylegan = record and layouts.stylegan_shape(layouts.parse(record, first.path))
    return list(last.values()) if is_stylegan else paths


def classes(paths: Sequence[str], count: int, data: ConfigDict) -> labels.Classes:
    """From the NAME-rxx.labels beside each NAME-r08.tfrecords, which has a row for each image."""
    files = [_SIZE.sub("-rxx.labels", path) for path in paths if _SIZE.search(path)]
    rows = [array_files.load(file)[""] for file in files if storage.exists(file)]
    if not any(each.size for each in rows):
        return labels.Classes()
    if sum(map(len, rows)) != count or len({each.shape[1:] for each in rows}) > 1:
        raise UserError(
            f"The labels in {labels.listed(files, 3)} do not match the {count:,} images beside "
            "them. Write the set again, or set --config.data.use_labels=False."
        )
    return arrays.classes({"labels": np.concatenate(rows)}, count, data, files[0])
