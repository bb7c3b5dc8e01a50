"""Turn one of NVIDIA's StyleGAN2 snapshots into a workdir. Nothing in the file is run."""

import argparse
import logging
import shlex

from jaxgan.cli.flags import host_flags

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "snapshot", metavar="FILE.pkl", help="written by stylegan2-ada-pytorch or by stylegan3"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")


def run(args: argparse.Namespace) -> None:
    host_flags.stay_on_cpu()
    from jaxgan.imports.stylegan import import_snapshot

    manifest = import_snapshot(args.snapshot, args.out)
    size, classes = manifest.config.data.image_size, len(manifest.facts["class_names"])
    out = shlex.quote(args.out)
    _log.info(
        f"Imported a StyleGAN2 for {size} px with {classes or 'no'} classes. Its weights keep the "
        "snapshot's own licence. Sample from it, or fine-tune it on your images:\n"
        f"  jaxgan sample {out} --out grid.png\n"
        f"  jaxgan train --config=configs/stylegan2.py:finetune --config.warm_start={out} "
        "--config.data.source=PHOTOS"
    )
