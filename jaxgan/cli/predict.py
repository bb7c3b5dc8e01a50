"""Classify images or records, and write a CSV file such as a Kaggle submission."""

import argparse
import logging

from jaxgan.errors import UserError

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a classifier's workdir or exported folder")
    parser.add_argument("source", metavar="SOURCE", help="records, a folder of images or an .npz")
    parser.add_argument("--out", required=True, metavar="FILE.csv", help="the file to write")
    parser.add_argument(
        "--columns",
        choices=("name", "number", "probabilities"),
        help="what follows each id: the class's name (the default), its number from 0, "
        "or a probability for every class (the only choice for a multi-label model)",
    )
    parser.add_argument(
        "--verbatim",
        action="store_true",
        help="put no apostrophe before ids that a spreadsheet would read as formulas",
    )


def run(args: argparse.Namespace) -> None:
    import jax

    from jaxgan.data.sources import open_source
    from jaxgan.shipping.loading import load
    from jaxgan.tasks.classifier import submission
    from jaxgan.tasks.classifier.model import ClassifierModel

    submission.check_destination(args.out)
    model = load(args.model)
    if not isinstance(model, ClassifierModel):
        raise UserError(
            f"{args.model} is a {model.task.config.task} model, and only a classifier predicts. "
            "Try `jaxgan sample`."
        )
    columns = args.columns or ("probabilities" if model.multi_label else "name")
    if model.multi_label and columns != "probabilities":
        raise UserError(f"{args.model} is multi-label, so it has no one class. Drop --columns.")
    source = open_source(args.source, model.task.config.data)
    ids = source.ids()
    probabilities = model.predict_source(source)
    if jax.process_index() == 0:
        rows = submission.rows(source.id_name, ids, probabilities, model.class_names, columns)
        submission.write_table(args.out, rows, args.verbatim)
        _log.info("Wrote %d predictions to %s.", len(ids), args.out)
