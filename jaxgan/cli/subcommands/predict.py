"""Classify images or records, and write a CSV file such as a Kaggle submission."""

import argparse
import logging
import os
from typing import TYPE_CHECKING

from jaxgan.cli.flags import host_flags, model_flags, source_flags
from jaxgan.errors import UserError

if TYPE_CHECKING:
    from jaxgan.data.sources import ImageSource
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
    source_flags.add_arguments(parser, without=source_flags.FOR_TRAINING - {*_WITHHELD})
    parser.add_argument("--out", required=True, metavar="FILE.csv", help="the file to write")
    parser.add_argument(
        "--like",
        metavar="SAMPLE.csv",
        help="take this sample submission's header, ids and order; by default the one in or "
        "beside the source, and `none` takes none",
    )
    parser.add_argument(
        "--positive", default="", metavar="CLASS", help="whose probability the sample asks for"
    )
    parser.add_argument(
        "--columns",
        default="",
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
    _refuse_unused(args)
    host_flags.join_hosts(args)
    from jaxgan.tasks.classifier import ensemble, sample_submission, submission
    from jaxgan.tasks.classifier.data import in_model_numbering
    from jaxgan.training.cluster import hosts
    from jaxgan.training.program import enable_compilation_cache

    enable_compilation_cache()
    submission.check_destination(args.out)
    like = "" if args.like == "none" or args.out_of_fold else args.like
    like = sample_submission.find(args.source) if like is None else like
    if args.positive and not like:
        raise UserError("--positive is for a sample submission. Name one with --like.")
    models = {path: _load(path, args) for path in args.models}
    ensemble.check_alike(models)
    model = models[args.models[0]]
    if model.multi_label and args.columns not in ("", "probabilities"):
        raise UserError(f"{args.models[0]} is multi-label, so it has no one class. Drop --columns.")
    sources = {path: _open(each, like, args) for path, each in models.items()}
    source = sources[args.models[0]]
    if any(each.ids() != source.ids() for each in sources.values() if each is not source):
        raise UserError(f"These models read different images of {args.source}. Run each alone.")
    if source.split.startswith("train") and not (args.split or args.out_of_fold):
        _log.warning("These are the training images. For a submission, add --split=test.")
    usual, kept = submission.usual_columns(model, source), set[str]()
    if like:
        sample = sample_submission.Sample.read(like, source.ids(), source.name)
        cells = sample.cells(model, usual, args.columns, args.positive)
        _log.info("Following the sample submission %s.", like)
        sources = {path: each.subset(sample.images) for path, each in sources.items()}
        rows = sample.rows(cells, ensemble.mean_probabilities(models, sources))
        kept = {*sample.columns, *sample.columns[sample.id_name]}
    else:
        cells = submission.cells(model.class_names, args.columns or usual)
        if args.out_of_fold:
            columns = cells(ensemble.out_of_fold_probabilities(models, sources))
            labels = in_model_numbering(source, model.task.facts)
            columns |= submission.true_labels(labels, model.class_names, args.columns or usual)
        else:
            columns = cells(ensemble.mean_probabilities(models, sources))
        rows = submission.rows(args.id_feature or source.id_name, source.ids(), columns)
    if hosts.is_first():
        submission.write_table(args.out, rows, args.verbatim, kept)
        predicted = sources[args.models[0]].describe()
        _log.info("Wrote predictions for the %s to %s.", predicted, args.out)


def _refuse_unused(args: argparse.Namespace) -> None:
    given = source_flags.given(args)
    if args.out_of_fold:
        given += [flag for flag in ("like", "positive") if getattr(args, flag)]
        for key in (key for key in given if key not in _WITHHELD):
            raise UserError(f"--out_of_fold reads the images as training did, so drop --{key}.")
    elif args.class_names_file:
        raise UserError("The model has its class names, so drop --class_names_file.")
    if args.positive and args.columns:
        raise UserError("--positive asks for one class's probability, so drop --columns.")
    if args.like is None and "submission" in os.path.basename(args.labels_file).lower():
        raise UserError("A sample submission holds no labels. Give it with --like.")


def _open(model: "ClassifierModel", like: str, args: argparse.Namespace) -> "ImageSource":
    from ml_collections import ConfigDict

    from jaxgan.api.sources import data_config
    from jaxgan.cli.samples.sample_files import check_destination
    from jaxgan.data import sources, splits
    from jaxgan.io import inputs

    trained = model.task.config.data
    data = data_config(args.source, trained.image_size, source_flags.data_keys(args))
    data.update({key: data[key] or trained[key] for key in _INHERITED}, use_labels=False)
    check_destination(args.out, model, *inputs.of_data(data), like, overwrite=args.overwrite)
    if args.out_of_fold:
        named = {key: data[key] for key in _WITHHELD if data[key]}
        return sources.open_training_source(ConfigDict(trained.to_dict() | named))
    split = args.split
    if like and not split:  # A sample lists the test images.
        present = sources.find_source(args.source, data, splits.Request()).splits
        split = next((each for each in present if splits.purpose_of(each) == "test"), "")
    return sources.open_source(args.source, data, split)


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
