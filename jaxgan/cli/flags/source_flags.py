"""The flags that say how to read a source, for commands that have no config."""

import argparse
import re
from collections.abc import Collection
from typing import Any

from jaxgan.cli.flags.config_flags import boolean
from jaxgan.settings import images

_HELP = {
    "data_dir": "where tfds:NAME was prepared",
    "split": "which split to read; by default the training one, or for `pack` all of them",
    "channels": "1 for grey, 3 for colour, 4 to keep transparency; by default grey or colour",
    "resize": "antialias; nearest, to enlarge pixel art without blur; or tfgan for TF-GAN's own",
    "skip_bad_images": "report and leave out images that cannot be decoded",
    "use_labels": "False to ignore labels and class folders",
    "num_classes": "how many classes there are; by default as the data says",
    "first_label": "0 or 1: the label of the first class",
    "class_names_file": "a file with a class name on each line",
    "labels_file": "the file that lists the images with their labels, or `none`",
    "image_feature": "the feature of a record, or the array, that holds the image",
    "label_features": "the feature or column with the label, or several of 0/1, with commas",
    "id_feature": "the feature or column that holds the id",
    "image_shape": "HEIGHTxWIDTHxCHANNELS of bare pixels, or with the channels first",
    "pixel_range": "BLACK:WHITE of pixels that are not bytes",
    "index_dir": "a folder in which hosts share the index of the records",
}
_FITTING_HELP = {
    "image_height": "the height, in place of --image_size",
    "image_width": "the width, in place of --image_size",
    "fit": "crop, pad or stretch an image of other proportions",
}
# A command with a model reads no labels, and prepares the images as the model's training did.
FOR_TRAINING = {"channels", "resize", "use_labels", "num_classes", "first_label", "label_features"}
FOR_TRAINING |= {"class_names_file", *_FITTING_HELP}


def add_arguments(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    parser.add_argument(
        "source",
        help="a folder or archive of images, TFRecords, an .npz file, a TFDS folder or tfds:NAME",
    )
    defaults = images.defaults(source="", image_size=1)
    # Before Python 3.14, argparse takes the value in `--pixel_range -1:1` for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    group = parser.add_argument_group(
        "reading the source", "Each can also be spelt as in training: --config.data.KEY=VALUE."
    )
    for key, words in (_FITTING_HELP | _HELP).items():
        if key in without:
            continue
        default = defaults[key]
        for flag, shown in ((key, words), (f"config.data.{key}", argparse.SUPPRESS)):
            action = group.add_argument(f"--{flag}", dest=key, default=default, help=shown)
            action.type, action.metavar = type(default), "VALUE"
            if isinstance(default, bool):
                action.type, action.nargs, action.const = boolean, "?", True


def data_keys(args: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(args, key) for key in _HELP | _FITTING_HELP if key in args}


def given(args: argparse.Namespace) -> list[str]:
    """The keys whose flags differ from their defaults."""
    defaults = images.defaults(source="", image_size=1)
    return [key for key, value in data_keys(args).items() if value != defaults[key]]
