"""Classify images or records, and write a CSV file such as a Kaggle submission."""

import argparse
import logging
from typing import TYPE_CHECKING

from jaxgan.cli.flags import host_flags, model_flags, source_flags
from jaxgan.errors import UserError

if TYPE_CHECKING:
    from jaxgan.tasks.classifier.model import ClassifierModel

_log = logging.getLogger(__name__)

# Unless a flag says otherwise, records are taken to be laid out as in training.
_INHERITED = ["data_dir", "image_feature", "id_feature", "image_shape", "pixel_range"]
_INHERITED += ["image_height", "image_width"]
_WITHHELD = ("source", "data_dir", "labels_file", "class_names_file")  # An export lacks these.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="a classifier's workdir or exported folder; several are averaged",
    )
    source_flags.add_arguments(parser)
    parser.add_argument("--out", required=True, metavar="FILE.csv", help="the file to write")
    parser.add_argument(
        "--columns",
        choices=("name", "number", "probabilities"),
        help="what follows each id: the class's name (the default for image files), its number "
        "(for records and arrays), or every class's probability (for a multi-label model)",
    )
    parser.add_argument(
        "--verbatim",
        action="store_true",
        help="put no apostrophe before ids that a spreadsheet would read as formulas",
    )
    model_flags.add_step(parser)
    model_flags.add_overwrite(parser)
    parser.add_argument(
        "--flip",
        action=argparse.BooleanOptionalAction,
        help="average each image with its mirror image; by default as the run's eval.flip",
    )
    parser.add_argument(
        "--image_size", type=int, metavar="N", help="predict at this side, not at the training size"
    )
    parser.add_argument(
        "--out_of_fold",
        action="store_true",
        help="predict each training image with the model whose fold held it out",
    )
    host_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    host_flags.join_hosts(args)
    from ml_collections import ConfigDict

    from jaxgan.api.sources import data_config
    from jaxgan.cli.samples.sample_files import check_destination
    from jaxgan.data.sources import open_source, open_training_source
    from jaxgan.io import inputs
    from jaxgan.tasks.classifier import ensemble, submission
    from jaxgan.training.cluster import hosts
    from jaxgan.training.program import enable_compilation_cache

    enable_compilation_cache()
    submission.check_destination(args.out)
    models = {path: _load(path, args) for path in args.models}
    ensemble.check_alike(models)
    model = models[args.models[0]]
    if model.multi_label and args.columns not in (None, "probabilities"):
        raise UserError(f"{args.models[0]} is multi-label, so it has no one class. Drop --columns.")
    sources = {}
    for path, each in models.items():
        trained = each.task.config.data
        data = data_config(args.source, trained.image_size, source_flags.data_keys(args))
        data.update({key: data[key] or trained[key] for key in _INHERITED}, use_labels=False)
        check_destination(args.out, each, *inputs.of_data(data), overwrite=args.overwrite)
        if args.out_of_fold:
            named = {key: data[key] for key in _WITHHELD if data[key]}
            sources[path] = open_training_source(ConfigDict(trained.to_dict() | named))
        else:
            sources[path] = open_source(args.source, data, args.split)
    source = sources[args.models[0]]
    if any(each.ids() != source.ids() for each in sources.values() if each is not source):
        raise UserError(f"These models read different images of {args.source}. Run each alone.")
    if source.split.startswith("train") and not (args.split or args.out_of_fold):
        _log.warning("These are the training images. For a submission, add --split=test.")
    combine = (
        ensemble.out_of_fold_probabilities if args.out_of_fold else ensemble.mean_probabilities
    )
    probabilities = combine(models, sources)
    if hosts.is_first():
        ids, columns = source.ids(), args.columns or submission.usual_columns(model, source)
        rows = submission.rows(source.id_name, ids, probabilities, model.class_names, columns)
        submission.write_table(args.out, rows, args.verbatim)
        _log.info("Wrote predictions for the %s to %s.", source.describe(), args.out)


def _load(path: str, args: argparse.Namespace) -> "ClassifierModel":
    from jaxgan.devices import Devices
    from jaxgan.tasks.classifier.task import ClassifierTask
    from jaxgan.training.workdir.manifest import read_model_manifest
    from jaxgan.training.workdir.stored import read_stored

    if (kind := read_model_manifest(path).config.task) != "classifier":
        raise UserError(
            f"{path} is a {kind} model, and only a classifier predicts. Try `jaxgan sample`."
        )
    overrides = {} if args.flip is None else {"eval.flip": args.flip}
    if args.image_size is not None:
        overrides["data.image_size"] = args.image_size
    # A fold's best step was chosen on the very images that it would now predict.
    step = "last" if args.out_of_fold and args.step is None else args.step
    stored = read_stored(path, Devices.of(), step, overrides=overrides)
    data = stored.task.config.data
    if args.image_size and (data.image_height or data.image_width):
        raise UserError(f"{path} was trained on images that are not square. Drop --image_size.")
    assert isinstance(stored.task, ClassifierTask)
    return stored.task.model(stored.task.devices.replicate(stored.weights))
