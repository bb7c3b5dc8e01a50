"""Classify images or records, and write a CSV file such as a Kaggle submission."""

import argparse
import logging

from jaxgan.cli.flags import host_flags, source_flags
from jaxgan.errors import UserError

_log = logging.getLogger(__name__)

# Unless a flag says otherwise, records are taken to be laid out as in training.
_INHERITED = ["data_dir", "image_feature", "id_feature", "image_shape", "pixel_range"]
_INHERITED += ["image_height", "image_width"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a classifier's workdir or exported folder")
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
    host_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    host_flags.join_hosts(args)
    from jaxgan.api.models import load
    from jaxgan.api.sources import data_config
    from jaxgan.data.sources import open_source
    from jaxgan.exports.sample_files import check_destination
    from jaxgan.io import inputs
    from jaxgan.tasks.classifier import submission
    from jaxgan.tasks.classifier.model import ClassifierModel
    from jaxgan.training.cluster import hosts
    from jaxgan.training.program import enable_compilation_cache

    enable_compilation_cache()
    submission.check_destination(args.out)
    model = load(args.model)
    if not isinstance(model, ClassifierModel):
        raise UserError(
            f"{args.model} is a {model.task.config.task} model, and only a classifier predicts. "
            "Try `jaxgan sample`."
        )
    if model.multi_label and args.columns not in (None, "probabilities"):
        raise UserError(f"{args.model} is multi-label, so it has no one class. Drop --columns.")
    trained = model.task.config.data
    data = data_config(args.source, trained.image_size, source_flags.data_keys(args))
    data.update({key: data[key] or trained[key] for key in _INHERITED}, use_labels=False)
    check_destination(args.out, model, *inputs.of_data(data))
    source = open_source(args.source, data, args.split)
    if source.split.startswith("train") and not args.split:
        _log.warning("These are the training images. For a submission, add --split=test.")
    ids = source.ids()
    probabilities = model.predict_source(source)
    if hosts.is_first():
        columns = args.columns or submission.usual_columns(model, source)
        rows = submission.rows(source.id_name, ids, probabilities, model.class_names, columns)
        submission.write_table(args.out, rows, args.verbatim)
        _log.info("Wrote %d predictions to %s.", len(ids), args.out)
