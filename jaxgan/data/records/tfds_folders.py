"""Finding a data set that TFDS or `jaxgan pack` prepared, and reading its metadata.

TFDS's own reader refuses folders from before TFDS 4 and renamed shards, and trims class names.
So the two JSON files are read here.
"""

import dataclasses
import json
import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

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
    names: labels.Names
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
        found = [path for path in storage.walk(folder) if path.endswith(f"/{INFO_FILE}")]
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
    marks = (INFO_FILE, pack_metadata.FILE)
    folders = {posixpath.dirname(path) for path in paths if posixpath.basename(path) in marks}
    found = sorted(folder for folder in folders if not _UNFINISHED.search(folder))
    if len(found) <= 1:
        return "".join(found)
    parents, versions = zip(*map(posixpath.split, found), strict=True)
    if len(set(parents)) > 1 or not all(map(_VERSION.fullmatch, versions)):
        raise UserError(f"{source} holds several data sets. Name one: {labels.listed(found, 4)}.")
    return f"{parents[0]}/{max(versions, key=lambda each: tuple(map(int, each.split('.'))))}"


def read_split(folder: str, source: str, request: splits.Request) -> Split:
    pack = pack_metadata.read(folder)
    info = storage.read_json(f"{folder}/{INFO_FILE}")
    try:
        counts = {each["name"]: list(map(int, each["shardLengths"])) for each in info["splits"]}
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{folder}/{INFO_FILE} does not list splits and shards as TFDS does. "
            "Prepare the data again, or name the files themselves with a glob."
        ) from error
    files = storage.children(folder)
    shards = {}
    for split in counts:
        shard = re.compile(rf"(.*-)?{re.escape(split)}\.(tfrecord|array_record)(-\d+(-of-\d+)?)?")
        if matches := [match for match in map(shard.fullmatch, files) if match]:
            # TFDS can keep one split in both formats.
            shards[split] = [f"{folder}/{m[0]}" for m in matches if m[2] == matches[-1][2]]
    if not shards and (kind := info.get("fileFormat")) in ("parquet", "riegeli"):
        raise UserError(
            f"{folder} was prepared as {kind}, which jaxgan does not read. Prepare it again with "
            "file_format='tfrecord'."
        )
    if not shards:
        raise UserError(f"{folder} has TFDS metadata but no record files. Copy them there too.")
    chosen = request.choose_several(shards, source, listed=counts)
    for split in chosen:
        if len(shards[split]) != len(counts[split]):
            raise UserError(
                f"{folder} has {len(shards[split])} of the {len(counts[split])} files of the split "
                f"{split!r}. Copy the rest, or name those present with a glob."
            )
    image, label, known = _read_features(folder, files)
    if pack:
        names = tuple(pack.class_names)
        known = dataclasses.replace(known, names=names, only_numbers=not pack.named)
    paths = [path for split in chosen for path in shards[split]]
    lengths = [count for split in chosen for count in counts[split]]
    return Split("+".join(chosen), paths, lengths, image, label, known, pack, tuple(shards))


def _read_features(folder: str, files: list[str]) -> tuple[str, str, labels.Names]:
    """The image's feature, the label's feature, and the classes."""
    if "features.json" not in files:
        return "", "", labels.Names(first_label=0)
    leaves = list(_leaves(storage.read_json(f"{folder}/features.json")))
    images = [key for key, kind, _, in_list in leaves if kind == "Image" and not in_list]
    image = images[0] if len(images) == 1 else ""
    found = {key: (spec, in_list) for key, kind, spec, in_list in leaves if kind == "ClassLabel"}
    label = next(iter(found)) if len(found) == 1 else "label"
    if label not in found:
        return image, "", labels.Names(first_label=0)
    spec, in_list = found[label]
    count = int(spec.get("numClasses") or spec.get("num_classes") or 0)
    return image, label, labels.Names(class_names(folder, files, label), 0, count, in_list)


def class_names(folder: str, files: list[str], feature: str) -> tuple[str, ...]:
    # TFDS joins nested features with "-", and turns a slash within one name into ".".
    pattern = re.compile("[-.]".join(map(re.escape, feature.split("/"))) + r"\.labels\.txt")
    name = next(filter(pattern.fullmatch, files), None)
    content = storage.read(f"{folder}/{name}") if name else b""
    return tuple(filter(None, content.decode(errors="replace").splitlines()))


def _leaves(
    feature: dict[str, Any], key: str = "", in_list: bool = False
) -> Iterator[tuple[str, str, dict[str, Any], bool]]:
    """Each feature's key, class, settings and whether it is in a list, from either JSON form."""
    kind = (feature.get("pythonClassName") or feature.get("type") or "").rpartition(".")[2]
    spec = feature.get("content") or feature.get(kind[:1].lower() + kind[1:]) or {}
    if kind == "FeaturesDict":
        for name, child in spec.get("features", spec).items():
            yield from _leaves(child, posixpath.join(key, name), in_list)
    elif kind == "Sequence":
        yield from _leaves(spec.get("feature", {}), key, True)
    else:
        yield key, kind, spec, in_list
