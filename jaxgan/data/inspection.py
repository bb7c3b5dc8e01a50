"""The findings, the preview and the speed measurement of `jaxgan inspect`."""

import collections
import time
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import parallel, sources
from jaxgan.data.batches import training_batches
from jaxgan.data.images import deep_pixels, notices, survey
from jaxgan.data.images.image_source import ImageSource, spread
from jaxgan.data.images.resizing import Preprocess
from jaxgan.display import pictures
from jaxgan.display.progress import progress_bar
from jaxgan.settings import images as settings

SPEED_IMAGE_SIZE = 128
SPEED_SAMPLE_BYTES = 2**32  # Indexing all of a large set would take longer than the measurement.
SPEED_IMAGES_CHECKED = 64
SPEED_SECONDS = 15
_SPEED_ROWS = 128  # As a host of a v5e-32 has of SAGAN's batch.
_COLUMNS = 8
_MOST_CLASSES_SHOWN = 16


def inspect(
    source: ImageSource, limit: int, data: ConfigDict, sized: bool
) -> tuple[dict[str, Any], ImageSource]:
    """Decodes up to `limit` images. Returns the findings, and those images that are sound.

    `sized` says that the size in `data` is the user's, and not just that of the preview.
    """
    indices = spread(len(source), limit)
    is_whole = len(indices) == len(source)
    found = (
        source.pictures if is_whole else survey.of(source.reader.read(source.positions[indices]))
    )
    deep_pixels.check_range(found, source.pixel_range, source.name)
    sound = found["format"] != b""
    good, found = source.subset(indices[sound]), found[sound]
    sizes = found[["width", "height"]][np.argsort(found["width"] * found["height"])].tolist()
    counts = [len(members) for members in _members(source)]
    warnings = list(source.warnings)
    if empty := counts.count(0):
        warnings.append(f"{empty:,} of the {len(counts):,} classes have no example.")
    seen = Preprocess.of(data, data.channels or 3)
    remarks = (
        notices.crop_notice,
        notices.transparency_notice,
        *[notices.enlarging_notice] * sized,
    )
    split_sizes = {source.split: len(source), **source.split_sizes}
    report = {
        "source": source.name,
        "layout": source.layout,
        "split": source.split,
        "splits": {name: split_sizes.get(name) for name in source.splits},
        "split_rule": source.split_rule,
        "examples": len(source),
        "classes": list(source.class_names),
        "class_counts": counts,
        "multi_label": source.multi_label,
        "checked": len(indices),
        "channels": 1 if len(found) and found["grey"].all() else 3,
        "grey": int(found["grey"].sum()),
        "transparent": int(found["transparent"].sum()),
        "copies": len(found) - len(np.unique(found["hash"])),
        "sizes": {"smallest": sizes[0], "largest": sizes[-1]} if sizes else {},
        "formats": dict(collections.Counter(found["format"].astype(str).tolist()).most_common()),
        "fingerprint": source.fingerprint if is_whole else None,
        "notices": [notice for each in remarks if (notice := each(found, seen))],
        "warnings": warnings,
        "left_out": list(source.left_out),
        "problems": list(source.complaints(indices[~sound])),
    }
    return report, good


def preview(source: ImageSource, data: ConfigDict) -> np.ndarray:
    """Images as training sees them: a named row for each class, or a square of them."""
    preprocess = Preprocess.of(data, data.channels or 3)
    classes = zip(source.class_names, _members(source), strict=True)
    rows = [(name, members) for name, members in classes if len(members)][:_MOST_CLASSES_SHOWN]
    if not rows:
        images = source.map(preprocess, spread(len(source), _COLUMNS**2))
        return pictures.grid(np.stack(list(images)))
    cells = np.full((len(rows), _COLUMNS, *preprocess.shape), 255, np.uint8)
    for row, (_, members) in zip(cells, rows, strict=True):
        chosen = members[spread(len(members), _COLUMNS)]
        row[: len(chosen)] = list(source.map(preprocess, chosen))
    return pictures.grid(np.concatenate(list(cells)), _COLUMNS, [name for name, _ in rows])


def measure_speed(source: ImageSource, data: ConfigDict, size: int | None = None) -> dict[str, Any]:
    """Times the training pipeline. By default a pack is read at its own size.

    The clock starts before the first read, so that prefetching cannot flatter a slow bucket.
    """
    source = sources.checked(source, data)
    is_given = size or data.image_height or data.image_width
    sides = source.packed.size if source.packed and not is_given else settings.size(data)
    resize = source.resize_at(sides, data.resize)
    preprocess = Preprocess(sides, data.channels or source.channels, resize, data.fit)
    batches = training_batches(source, preprocess, batch_size=_SPEED_ROWS, seed=0)
    began, images = time.perf_counter(), 0
    with progress_bar("Timing", None, "images") as bar:
        while (seconds := time.perf_counter() - began) < SPEED_SECONDS:
            images += len(next(batches)["image"])
            bar.update(_SPEED_ROWS)
    return {
        "images_per_second": images / seconds,
        "image_size": preprocess.identity["size"],
        "resize": resize,
        "threads": parallel.cpu_threads(),
    }


def _members(source: ImageSource) -> list[np.ndarray]:
    """The examples of each class."""
    if source.labels is None:
        return []
    if source.multi_label:
        return [np.flatnonzero(column) for column in source.labels.T]
    ends = np.bincount(source.labels, minlength=len(source.class_names)).cumsum()
    return np.split(source.labels.argsort(kind="stable"), ends[:-1])
