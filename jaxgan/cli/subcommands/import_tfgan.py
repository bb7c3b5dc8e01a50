"""Turn a checkpoint of TF-GAN's Self-Attention GAN into a workdir."""

import argparse
import logging
import shlex

from jaxgan.cli.flags import host_flags

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint", metavar="CHECKPOINT", help="a model_dir, or a prefix such as model.ckpt-1000"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")


def run(args: argparse.Namespace) -> None:
    host_flags.stay_on_cpu()
    from jaxgan.imports.tfgan import import_checkpoint

    step, sizes = import_checkpoint(args.checkpoint, args.out)
    out = shlex.quote(args.out)
    flags = "".join(f" --config.{key}={value}" for key, value in sizes.items())
    _log.info(
        f"Imported step {step}. Sample from it, or train on with your data and learning rates:\n"
        f"  jaxgan sample {out} --out grid.png\n"
        f"  jaxgan train --config=configs/sagan.py --workdir={out}{flags}"
    )
