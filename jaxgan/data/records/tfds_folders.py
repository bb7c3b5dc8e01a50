"""Finding a data set that TFDS or `jaxgan pack` prepared. TFDS reads its metadata."""

import dataclasses
import json
import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from google.protobuf.json_format import ParseError

from jaxgan.data import labels, pack_metadata, splits
from jaxgan.errors import UserError
from jaxgan.io import storage

INFO_FILE = "dataset_info.json"

_VERSION = re.compile(r"\d+\.\d+\.\d+")
_UNFINISHED = re.compile(r"(\d\.incomplete|/incomplete\.)[^/]*$")
_IMAGENET_ADVICE = (
    "Download ILSVRC2012_img_train.tar and ILSVRC2012_img_val.tar from https://image-net.org "
    "into {root}/downloads/manual, then run"
)


@dataclasses.dataclass(frozen=True)
class Split:
    name: str
    paths: list[str]
    counts: list[int]
    image_feature: str
    label_feature: str
    names: dict[str, labels.Names]  # Of the classes of each feature that has any.
    pack: pack_metadata.PackMetadata | None
    all_names: tuple[str, ...]  # Of the splits whose files are present.


def locate(name: str, data_dir: str) -> str:
    """The folder of NAME[/CONFIG][:VERSION], at its newest version if none is given."""
    root = storage.absolute(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")
    dataset, _, version = name.partition(":")
    folder = f"{root}/{dataset}"
    if storage.exists(default := f"{folder}/.config/metadata.json"):
        folder += "/" + storage.read_json(default).get("default_config_name", "")
    if storage.is_folder(folder):
        found = [path for path in storage.walk(folder) if path.endswith("/features.json")]
        exact = re.escape(version).replace(r"\*", r"\d+")
        wanted = [path for path in found if not version or re.search(f"/{exact}/[^/]+$", path)]
        if prepared := among(wanted, f"tfds:{name}"):
            return prepared
        if found:
            versions = labels.listed([posixpath.basename(storage.parent(path)) for path in found])
            raise UserError(f"{folder} has no version {version}. It has: {versions}.")
    first = _IMAGENET_ADVICE.format(root=root) if dataset == "imagenet2012" else "Run"
    builder = f"tfds.builder({json.dumps(name)}, data_dir={json.dumps(root)})"
    program = f"import tensorflow_datasets as tfds; {builder}.download_and_prepare()"
    raise UserError(
        f"tfds:{name} is not prepared in {root}. {first}\n  python -c {shlex.quote(program)}\n"
        "If it is prepared elsewhere, set --config.data.data_dir. "
        "For other images, set --config.data.source."
    )


def among(paths: Sequence[str], source: str) -> str:
    """The prepared folder that these files make up, or "". Of several versions, the newest."""
    marks = ("features.json", pack_metadata.FILE)  # Folders from before TFDS 4 are plain records.
    folders = {posixpath.dirname(path) for path in paths if posixpath.basename(path) in marks}
    found = sorted(folder for folder in folders if not _UNFINISHED.search(folder))
    if len(found) <= 1:
        return "".join(found)
    parents, versions = zip(*map(posixpath.split, found), strict=True)
    if len(set(parents)) > 1 or not all(map(_VERSION.fullmatch, versions)):
        raise UserError(f"{source} holds several data sets. Name one: {labels.listed(found, 4)}.")
    return f"{parents[0]}/{max(versions, key=lambda each: tuple(map(int, each.split('.'))))}"


def read_split(folder: str, source: str, request: splits.Request) -> Split:
    import tensorflow_datasets as tfds

    pack, present = pack_metadata.read(folder), set(storage.children(folder))
    storage.read_json(f"{folder}/{INFO_FILE}")  # It names a placeholder or a missing file.
    try:
        info = tfds.builder_from_directory(folder).info
        files = {name: split.filenames for name, split in info.splits.items()}
    except (ValueError, KeyError, TypeError, AssertionError, ParseError) as error:
        raise UserError(
            f"TFDS cannot read the metadata in {folder}: {error}\nPrepare the data again, or name "
            "the record files themselves with a glob."
        ) from error
    if (kind := info.file_format and info.file_format.value) in ("parquet", "riegeli"):
        raise UserError(
            f"{folder} was prepared as {kind}, which jaxgan does not read. Prepare it again with "
            "file_format='tfrecord'."
        )
    begun = [name for name in files if present & {*files[name]}]
    if not begun:
        raise UserError(
            f"{folder} has TFDS metadata but no record files under the names that it gives. Copy "
            "them there too, or name the files themselves with a glob."
        )
    chosen = request.choose_several(begun, source, listed=files)
    for split in chosen:
        if (found := len(present & {*files[split]})) < len(files[split]):
            raise UserError(
                f"{folder} has {found} of the {len(files[split])} files of the split {split!r}. "
                "Copy the rest, or name those present with a glob."
            )
    images, names = [], {}
    for key, feature, in_list in _leaves(info.features):
        if isinstance(feature, tfds.features.Image) and not in_list:
            images.append(key)
        elif isinstance(feature, tfds.features.ClassLabel):
            count = feature.num_classes or 0
            own = tuple(pack.class_names if pack else feature.names if count else ())
            are_numbers = not pack.named if pack else own == tuple(map(str, range(count)))
            names[key] = labels.Names(own, 0, count, in_list, are_numbers)
    return Split(
        name="+".join(chosen),
        paths=[f"{folder}/{file}" for split in chosen for file in files[split]],
        counts=[count for split in chosen for count in info.splits[split].shard_lengths],
        image_feature=images[0] if len(images) == 1 else "",
        label_feature=min(names) if len(names) == 1 else "label" * ("label" in names),
        names=names,
        pack=pack,
        all_names=tuple(begun),
    )


def _leaves(feature: Any, key: str = "", in_list: bool = False) -> Iterator[tuple[str, Any, bool]]:
    """Each feature, with its key and whether it is in a list."""
    if type(feature).__name__ == "Sequence":
        yield from _leaves(feature.feature, key, True)
    elif hasattr(feature, "items"):
        for name, child in feature.items():
            yield from _leaves(child, posixpath.join(key, name), in_list)
    else:
        yield key, feature, in_list
