"""An open data set of images, of any kind, and the interface of the readers behind it."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from jaxgan.data import pack_metadata, parallel
from jaxgan.data.images import deep_pixels, survey
from jaxgan.data.images.decoding import BadImage, StoredImage, in_range
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.labels import Classes
from jaxgan.data.order import Shuffle
from jaxgan.errors import UserError

Result = TypeVar("Result")


class BatchRequest(NamedTuple):
    positions: np.ndarray  # Of every example of the source.
    windows: Iterable[np.ndarray]  # The order to read in, as indices into `positions`.
    preprocess: Preprocess
    rows: int  # In each batch.
    window_size: int  # The usual length of a shuffled order's windows; 0 for a pass in order.


class Reader(Protocol):
    """Random access to stored images, by their position in the files."""

    @property
    def pictures(self) -> np.ndarray:
        """A `survey.PICTURE` for each position."""

    def read(self, positions: np.ndarray) -> Iterable[StoredImage]:
        """The images as they are stored, for looking at them one by one."""

    def batches(self, request: BatchRequest) -> Iterator[np.ndarray]:
        """The images preprocessed and in batches, for training and evaluation."""

    def id(self, position: int) -> str: ...

    def describe(self, position: int) -> str:
        """Where a user finds this image."""


@dataclasses.dataclass(frozen=True, eq=False)
class ImageSource:
    name: str
    layout: str  # How the images are stored, in words.
    reader: Reader
    positions: np.ndarray  # Of each example, for the reader.
    classes: Classes
    earlier_digest: Callable[[], str]  # What runs of formats 1 to 3 made their fingerprint from.
    split: str = ""
    splits: tuple[str, ...] = ()  # All that the data set has.
    split_sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)  # Those known.
    split_rule: str = ""  # Where the splits come from, in words.
    left_out: tuple[str, ...] = ()  # Files of the source that are no example.
    shuffle: Shuffle = Shuffle()  # noqa: RUF009 (It is frozen.)
    packed: pack_metadata.PackMetadata | None = None
    channels: int = 3
    id_name: str = "id"
    warnings: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # What speaks against this reading of the source.
    pixel_range: deep_pixels.Range | None = None  # Black and white, in files of over 8 bits.
    half: str = (
        ""  # "left" or "right", if each stored picture is a pair, of which this is one side.
    )

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def labels(self) -> np.ndarray | None:
        """int32 [examples], or [examples, classes] of 0 and 1; None if unlabelled."""
        return self.classes.labels

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes.names

    @property
    def multi_label(self) -> bool:
        return self.labels is not None and self.labels.ndim == 2

    @functools.cached_property
    def pictures(self) -> np.ndarray:
        """A `survey.PICTURE` for each example. The first use reads the whole source."""
        pictures = self.reader.pictures[self.positions]
        if self.half:
            pictures["width"] //= 2
            pictures["hash"] ^= np.uint64(1 + (self.half == "right"))
        return pictures

    def own(self, preprocess: Preprocess) -> Preprocess:
        """`preprocess`, told how this source's pictures are stored."""
        return dataclasses.replace(preprocess, pixel_range=self.pixel_range, half=self.half)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Identifies every byte of the images, how they are read, and their labels."""
        digest = hashlib.sha256(self.pictures["hash"].tobytes() + repr(self.pixel_range).encode())
        if self.labels is not None:
            digest.update(self.labels.astype("<i4").tobytes())
        return digest.hexdigest()[:32]

    def resize_at(self, size: tuple[int, int], configured: str) -> str:
        """The resize method in effect: a pack of that size keeps the one it was packed with."""
        return self.packed.resize if self.packed and self.packed.size == size else configured

    def fit_at(self, size: tuple[int, int], configured: str) -> str:
        """The fit in effect: a pack of those proportions keeps the one it was packed with."""
        pack = self.packed
        return pack.fit if pack and pack.size[0] * size[1] == pack.size[1] * size[0] else configured

    def describe(self, most: int = 0) -> str:
        """A phrase for messages. `most` is the number of images drawn from it; 0 means all."""
        some = f"{most:,} of the " if 0 < most < len(self) else ""
        split = f" (split {self.split})" if self.split else ""
        return f"{some}{len(self):,} images of {self.name}{split}"

    def ids(self) -> list[str]:
        return [self.reader.id(position) for position in self.positions.tolist()]

    def subset(self, indices: Sequence[int] | np.ndarray) -> "ImageSource":
        chosen = np.asarray(indices, np.int64)
        labels = None if self.labels is None else self.labels[chosen]
        classes = dataclasses.replace(self.classes, labels=labels)
        return dataclasses.replace(self, positions=self.positions[chosen], classes=classes)

    def with_classes(self, names: Sequence[str]) -> "ImageSource":
        """Renumbered to a model's classes. Refuses a source with classes that the model lacks."""
        return dataclasses.replace(self, classes=self.classes.renumbered(tuple(names), self.name))

    def map(
        self,
        function: Callable[[StoredImage], Result],
        indices: np.ndarray,
    ) -> Iterator[Result]:
        """`function` of each of these examples as it is stored, in order, computed in threads."""

        def apply(example: tuple[int, StoredImage]) -> Result:
            try:
                return function(in_range(example[1], self.pixel_range))
            except BadImage as error:
                raise refusal(f"{self.reader.describe(example[0])} {error}.") from error

        positions = self.positions[indices]
        examples = zip(positions.tolist(), self.reader.read(positions), strict=True)
        return parallel.map_in_groups(apply, examples)

    def complaints(self, bad: np.ndarray) -> Iterator[str]:
        """What is wrong with each of these examples."""
        positions = self.positions[bad]
        for position, stored in zip(positions.tolist(), self.reader.read(positions), strict=True):
            try:
                survey.describe(stored)
            except BadImage as error:
                yield f"{self.reader.describe(position)} {error}."


def refusal(complaint: str) -> UserError:
    return UserError(
        f"{complaint}\n`jaxgan inspect` lists all such images, and "
        "--config.data.skip_bad_images=True leaves them out."
    )


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` indices, evenly spaced over `range(count)`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
