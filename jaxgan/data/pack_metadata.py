"""A pack's jaxgan_pack.json, which `jaxgan pack` writes first and marks as finished last."""

import dataclasses
import posixpath

from jaxgan.errors import UserError
from jaxgan.io import files, storage

FILE = "jaxgan_pack.json"
FORMAT = 1


@dataclasses.dataclass(frozen=True)
class PackMetadata:
    image_size: int  # The height, and unless `image_width` is set the width too.
    resize: str
    class_names: list[str]  # Exact, whereas TFDS's own list needs them distinct and on one line.
    named: bool  # False if the names are only the source's label numbers.
    source_fingerprint: str
    image_width: int = 0
    fit: str = "crop"

    @property
    def size(self) -> tuple[int, int]:
        return self.image_size, self.image_width or self.image_size


def write(folder: str, metadata: PackMetadata, *, finished: bool) -> None:
    content = {"format": FORMAT, "finished": finished, **dataclasses.asdict(metadata)}
    files.write_json(posixpath.join(folder, FILE), content)


def read(folder: str) -> PackMetadata | None:
    """None if `folder` is not a pack. Refuses one that is unfinished, or from a newer jaxgan."""
    if not storage.exists(path := posixpath.join(folder, FILE)):
        return None
    content = storage.read_json(path)
    try:
        if content["format"] > FORMAT:
            raise UserError(
                f"{folder} was packed in format {content['format']}, and this jaxgan reads up to "
                f"{FORMAT}. Upgrade jaxgan, or pack the images again."
            )
        if not content["finished"]:
            raise UserError(f"Packing {folder} did not finish. Run the same `jaxgan pack` again.")
        known = {field.name for field in dataclasses.fields(PackMetadata)}
        return PackMetadata(**{key: content[key] for key in content.keys() & known})
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged. Copy it again, or pack the images again.") from error


def check_destination(folder: str) -> None:
    """Only a new or empty folder, or one that holds an unfinished pack, may be written to."""
    if not storage.exists(folder):
        return
    if not storage.is_folder(folder):
        raise UserError(f"{folder} is a file. Give --out a new folder.")
    path = posixpath.join(folder, FILE)
    unfinished = storage.exists(path) and storage.read_json(path).get("finished") is False
    if storage.children(folder) and not unfinished:
        raise UserError(f"{folder} is not empty. Remove it, or give --out a new folder.")
