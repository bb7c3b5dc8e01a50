"""Made data sets, laid out as downloads are. Picture `n` is in the class `CLASSES[n % 3]`."""

import io

import numpy as np
from PIL import Image

from jaxgan.data import sources, splits
from tests.data import samples
from tests.data.samples import png

CLASSES = ("daisy", "roses", "tulips")
TRAIN, HELD_OUT = range(12), range(12, 18)


def pictures(pattern, numbers=TRAIN):
    """Files named by a pattern, in which {n} is the picture's number and {c} its class."""
    return {pattern.format(n=n, c=CLASSES[n % 3], i=n - numbers[0]): png(n) for n in numbers}


def table(header, pattern, numbers=TRAIN):
    """A file with a line for each picture. {k} is the number of its class."""
    lines = (pattern.format(n=n, c=CLASSES[n % 3], k=n % 3, i=n - numbers[0]) for n in numbers)
    return "".join(f"{line}\n" for line in (*filter(None, [header]), *lines)).encode()


def find(path, split="", **keys):
    return sources.find_source(str(path), samples.data_config(**keys), splits.Request(split))


def labels_by_picture(source):
    """The class of each picture, by the number that its pixels hold."""
    stored = source.reader.read(source.positions)
    numbers = samples.numbers_in(np.stack([Image.open(io.BytesIO(each)) for each in stored]))
    assert len(set(numbers)) == len(numbers)
    if source.labels is None:
        return dict.fromkeys(numbers)
    return {n: source.class_names[label] for n, label in zip(numbers, source.labels, strict=True)}


def right(numbers=TRAIN, names=CLASSES):
    return {n: names[n % 3] for n in numbers}
