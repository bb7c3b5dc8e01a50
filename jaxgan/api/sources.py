"""`jaxgan.inspect` and `jaxgan.pack`."""

import logging
import os
import shlex
from collections.abc import Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from jaxgan.api.call import public_call
from jaxgan.data import inspection, pack_metadata, sides, sources, splits
from jaxgan.data.conventions import table_file
from jaxgan.data.images import arrays, notices
from jaxgan.data.images.resizing import Preprocess
from jaxgan.display import pictures
from jaxgan.errors import UserError
from jaxgan.io import inputs, outputs, storage
from jaxgan.settings import images, loading, translation

_log = logging.getLogger(__name__)

_PREVIEW_SIZE = 96


def inspect(
    source: arrays.Source,
    *,
    out: epath.PathLike = "",
    table: epath.PathLike = "",
    image_size: int | None = None,
    limit: int = 0,
    speed: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **keys: Any,
) -> dict[str, Any]:
    """What a source of images holds. Images that cannot be read are listed under "problems".

    `out` is a .png file for a preview, and `keys` are those of `config.data`, such as `split`.
    `table` is a .csv file for the files, labels and splits as they were read. If the layout is in
    doubt, that is written all the same, and the result has only "source" and "doubts".
    """
    if out := os.fspath(out):
        _require_png(out)
    if limit < 0:
        raise UserError(f"--limit is {limit}, but must be at least 0.")
    usual_size = inspection.SPEED_IMAGE_SIZE if speed else _PREVIEW_SIZE
    with public_call(quiet), arrays.as_source("source", source) as name:
        data = data_config(name, usual_size if image_size is None else image_size, keys)
        if out:
            outputs.check_file(out, inputs.of_data(data), overwrite)
        if table and (doubts := _write_table(name, data, os.fspath(table), overwrite)):
            return {"source": name, "doubts": doubts}
        request = splits.Request(data.split, most_bytes=inspection.SPEED_SAMPLE_BYTES * speed)
        found = sources.find_source(name, data, request)
        limit = limit or (inspection.SPEED_IMAGES_CHECKED if speed else len(found))
        report, good = inspection.inspect(found, limit, data, bool(image_size))
        if speed and (data.skip_bad_images or not report["problems"]):
            report["speed"] = inspection.measure_speed(found, data, image_size)
        if out and len(good):
            outputs.write_file(out, pictures.encode_png(inspection.preview(good, data)))
        return report


def inspect_sides(
    source: str,
    target: str,
    *,
    paired: bool,
    swap: bool,
    out: str,
    image_size: int | None,
    overwrite: bool,
    **keys: Any,
) -> dict[str, Any]:
    """Which pictures a translation would take for its inputs, and which for its targets."""
    config = translation.defaults()
    named = {"source": source, "target": target, "paired": paired, "swap": swap}
    for key, value in (keys | named | {"image_size": image_size or 2 * _PREVIEW_SIZE}).items():
        loading.override(config, f"data.{key}", value)
    images.check(config)
    if out:
        _require_png(out)
        outputs.check_file(out, inputs.of_config(config), overwrite)
    both = sides.open_training(config.data)
    if out:
        shown = sides.some_pictures(both, config.data, [each.channels for each in both], 8)
        sheet = sides.sheet(dict(zip(("input", "target"), shown, strict=True)))
        outputs.write_file(out, pictures.encode_png(sheet))
    return {"paired": paired} | {
        role: {
            "source": each.name,
            "half": each.half,
            "examples": len(each),
            "channels": each.channels,
        }
        for role, each in both._asdict().items()
    }


def _require_png(out: str) -> None:
    if not out.lower().endswith(".png"):
        raise UserError(f"--out is {out}, but the preview must be a .png file.")


def _write_table(name: str, data: ConfigDict, out: str, overwrite: bool) -> list[str]:
    if not out.lower().endswith(".csv"):
        raise UserError(f"--table is {out}, but must be a .csv file.")
    outputs.check_file(out, inputs.of_data(data), overwrite)
    table = sources.read_table(name, data)
    outputs.write_file(out, table_file.encode(table, data))
    _log.info(
        "Wrote %d rows to %s. To use it, add --config.data.labels_file=%s",
        *(len(table.rows), out, shlex.quote(out)),
    )
    return list(dict.fromkeys(table.doubts))


def pack(
    source: arrays.Source,
    out: epath.PathLike,
    image_size: int | None = None,
    *,
    encoding: str = "png",
    quiet: bool = False,
    **keys: Any,
) -> dict[str, Any]:
    """Writes shuffled records at one size. Returns their "path", "bytes" and "splits" with counts.

    `keys` are those of `config.data`, such as `skip_bad_images`, `image_height` and `image_width`.
    """
    if encoding not in ("png", "jpeg"):
        raise UserError(f"The encoding is {encoding!r}, but must be png or jpeg.")
    if image_size is None and not (keys.get("image_height") and keys.get("image_width")):
        raise UserError("Give the size: --image_size, or both --image_height and --image_width.")
    with public_call(quiet), arrays.as_source("source", source) as name:
        data = data_config(name, 1 if image_size is None else image_size, keys)
        if data.channels == 4 and encoding == "jpeg":
            raise UserError("JPEG has no transparency. Drop --encoding jpeg, or --channels 4.")
        folder = storage.absolute(os.fspath(out))
        pack_metadata.check_destination(folder)
        outputs.check_place(out, inputs.of_data(data))
        found = sources.open_source(name, data, data.split)

        from jaxgan.data import packing  # Loads TensorFlow, so it waits until the source is sound.

        others = {} if data.split else packing.other_splits(found, data)
        preprocess = Preprocess.of(data, found.channels)
        notices.announce(found, preprocess)
        size = packing.pack(found, folder, preprocess, encoding=encoding, others=others)
        counts = {split: len(each) for split, each in {"train": found, **others}.items()}
        return {"path": folder, "bytes": size, "splits": counts}


def data_config(source: str, image_size: int, keys: Mapping[str, Any]) -> ConfigDict:
    """A checked `config.data`, for reading a source without a config."""
    config = ConfigDict({"data": images.defaults(source=source, image_size=1)})
    for key, value in {**keys, "image_size": image_size}.items():
        loading.override(config, f"data.{key}", value)
    images.check(config)
    return config.data
