"""Small data sets and configs that a classifier learns in a few steps."""

import numpy as np
from PIL import Image

from configs.classifier import get_config
from jaxgan.devices import Devices
from jaxgan.tasks.classifier.task import ClassifierTask
from tests.data.samples import encode, write_records

COLOURS = {"blue": (30, 30, 220), "green": (30, 220, 30), "red": (220, 30, 30)}


def swatch(colour, seed=0, shape=(40, 48)):
    noise = np.random.default_rng(seed).integers(-30, 30, (*shape, 3))
    return (noise + colour).astype(np.uint8)


def write_swatches(folder, each, colours=COLOURS):
    for name, colour in colours.items():
        (folder / name).mkdir(parents=True)
        for index in range(each):  # Each folder has pictures of its own.
            Image.fromarray(swatch(colour, [index, *folder.name.encode()])).save(
                folder / name / f"{index:02}.png"
            )
    return str(folder)


def tiny_config(source, **changes):
    config = get_config("quick")
    config.data.source = str(source)
    config.update_from_flattened_dict({"batch_size": 8, "data.image_size": 32} | changes)
    return config


def task_for(config, devices=None):
    return ClassifierTask(config, ClassifierTask.open_data(config).facts, Devices.of(devices))


def write_competition(folder):
    """Twelve records in each of train/, val/ and test/, as Kaggle lays them out."""
    for split in ("train", "val", "test"):
        rows = [
            {
                "image": encode(swatch(colour, [number, *split.encode()])),
                "id": f"{split}{number}".encode(),
            }
            | ({} if split == "test" else {"class": number % 3})
            for number, colour in enumerate(list(COLOURS.values()) * 4)
        ]
        write_records(folder / f"{split}/00-224x224-12.tfrec", rows)


def write_download(folder):
    """A competition of image files, whose sample lists them without suffixes and backwards."""
    labels = {f"{number:05}": list(COLOURS)[number % 3] for number in range(39)}
    train, test = list(labels)[:30], list(labels)[30:]
    for split, ids in {"train_images": train, "test_images": test}.items():
        (folder / split).mkdir(parents=True)
        for name in ids:
            Image.fromarray(swatch(COLOURS[labels[name]], int(name))).save(
                folder / split / f"{name}.png"
            )
    tables = {"train": [f"{x},{labels[x]}" for x in train]}
    tables["sample_submission"] = [f"{x},red" for x in reversed(test)]
    for name, rows in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(["image_id,species", *rows]))
    return [["image_id", "species"], *([x, labels[x]] for x in reversed(test))]
