"""What a generator turns into pictures, from seeds or from a file."""

import dataclasses
import io
import itertools
import re
import zipfile
from collections.abc import Mapping, Sequence

import numpy as np
from etils import epath

from jaxgan.errors import UserError
from jaxgan.io import files, outputs, storage

FILE_NAME = "latents.npz"
MAX_LATENTS = 100_000
_MAX_MIXTURES = 10_000
_MAX_FILE_BYTES = 2**30
_SEED_LIMIT = 2**32  # RandomState takes no more.

Numbers = Sequence[int] | int | str


@dataclasses.dataclass(frozen=True, eq=False)
class Latents:
    """A row for each picture: noise [N, z_dim], or StyleGAN2's styles [N, slots, w_dim]."""

    values: np.ndarray
    labels: np.ndarray
    class_names: Sequence[str] = ()
    origins: Sequence[Mapping[str, int]] = ()  # Such as {"seed": 7}. They name files and cells.

    def __len__(self) -> int:
        return len(self.values)

    @property
    def are_styles(self) -> bool:
        return self.values.ndim == 3

    def save(self, path: epath.PathLike, *, overwrite: bool = False) -> None:
        """Writes an .npz for `sample --latents`. Styles have the key that NVIDIA's scripts read."""
        arrays = {"w" if self.are_styles else "z": self.values, "labels": self.labels}
        names = np.array(self.class_names, str)
        np.savez(buffer := io.BytesIO(), allow_pickle=False, class_names=names, **arrays)
        outputs.check_file(path, overwrite=overwrite)
        outputs.write_file(path, buffer.getvalue())


def seed_noise(seeds: Sequence[int], z_dim: int) -> np.ndarray:
    """The z of each seed, as NVIDIA's scripts draw it. NumPy never changes this stream."""
    return np.array([np.random.RandomState(seed).randn(z_dim) for seed in seeds], np.float32)


def parse_numbers(given: Numbers, what: str = "seeds", limit: int = _SEED_LIMIT) -> list[int]:
    """Numbers below `limit`, from themselves or from text such as "7,40-43"."""
    parts = given.split(",") if isinstance(given, str) else np.atleast_1d(given).tolist()
    numbers: list[int] = []
    for part in parts or [""]:
        match = re.fullmatch(r"\s*(\d{1,10})\s*(?:-\s*(\d{1,10})\s*)?", str(part))
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last < limit:
            raise UserError(
                f"Cannot read {part!r:.40} among the {what}. Give whole numbers from 0 to "
                f"{limit - 1}, or rising ranges of them, as in 0,2-5."
            )
        if len(numbers) + last - first >= MAX_LATENTS:
            raise UserError(f"That is over the limit of {MAX_LATENTS:,} {what}. Ask for fewer.")
        numbers += range(first, last + 1)
    return numbers


def mix_styles(first: Latents, second: Latents, slots: Numbers | None) -> Latents:
    """Every pair of styles, row by row of `first`, with those of `second` in `slots`."""
    count = first.values.shape[1]
    if (pairs := len(first) * len(second)) > _MAX_MIXTURES:
        raise UserError(f"That makes {pairs:,} mixtures, but the limit is {_MAX_MIXTURES:,}.")
    taken = range(count // 2, count) if slots is None else parse_numbers(slots, "slots", count)
    is_taken = np.isin(np.arange(count), taken)[:, None]
    values = np.concatenate(np.where(is_taken, second.values[None], first.values[:, None]))
    origins = [
        {**origin, **{f"mix_{key}": number for key, number in other.items()}}
        for origin, other in itertools.product(first.origins, second.origins)
    ]
    return Latents(values, first.labels.repeat(len(second)), first.class_names, origins)


def locate(path: epath.PathLike) -> epath.Path:
    """The file itself, or the one in a folder that `jaxgan project` wrote."""
    found = files.absolute(path)
    return found / FILE_NAME if found.is_dir() else found


def read_latents(path: epath.PathLike) -> tuple[np.ndarray, list[int | str]]:
    """A file's latents, and the class of each by name or number, if it has classes."""
    arrays = _arrays(locate(path))
    key, axes = ("w", "N, slots, w_dim") if "w" in arrays else ("z", "N, z_dim")
    if key not in arrays:
        raise UserError(f"{path} has no array z or w. Name a file that `jaxgan project` wrote.")
    values = arrays[key]
    if values.ndim != len(axes.split()) or not 1 <= len(values) <= MAX_LATENTS:
        raise UserError(
            f"{key} in {path} has shape {values.shape}, but must be ({axes}), with N from 1 to "
            f"{MAX_LATENTS:,}."
        )
    if values.dtype.kind not in "fiu" or not np.isfinite(values.astype(np.float32)).all():
        raise UserError(f"{key} in {path} must hold finite numbers. Make the file again.")
    labels, names = arrays.get("labels"), arrays.get("class_names", np.array([])).ravel().tolist()
    if labels is None:
        return values.astype(np.float32), []
    if labels.shape != values.shape[:1]:
        raise UserError(f"labels in {path} has shape {labels.shape}, but must be ({len(values)},).")
    named = dict(enumerate(names))
    return values.astype(np.float32), [named.get(label, label) for label in labels.tolist()]


def _arrays(path: epath.Path) -> dict[str, np.ndarray]:
    if not path.exists():
        raise UserError(f"There are no latents at {path}. `jaxgan project` writes such a file.")
    too_large = UserError(f"{path} is over the limit of 1 GiB for latents. Split it.")
    if storage.stamp(str(path)).size > _MAX_FILE_BYTES:
        raise too_large
    content = io.BytesIO(storage.read(str(path)))
    try:
        members = zipfile.ZipFile(content).infolist()
        if sum(member.file_size for member in members) <= _MAX_FILE_BYTES:
            with np.lib.npyio.NpzFile(content) as archive:
                keys = {"z", "w", "labels", "class_names"} & set(archive)
                return {key: np.asarray(archive[key]) for key in keys}
    except Exception as error:  # zipfile, zlib and NumPy raise many kinds on damaged files.
        raise UserError(
            f"{path} is not a whole .npz of plain arrays ({error}). Name a file that "
            "`jaxgan project` wrote."
        ) from error
    raise too_large
