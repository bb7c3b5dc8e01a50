"""Write a source as shuffled records at one size, which are the quickest to train on."""

import argparse
import shlex

from jaxgan.cli.flags import source_flags
from jaxgan.settings import images


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, help="a new folder, local or on gs://")
    parser.add_argument("--image_size", type=int, help="the side of a square, in pixels")
    parser.add_argument(
        "--encoding",
        choices=("png", "jpeg"),
        default="png",
        help="png keeps every pixel and decodes quickest; jpeg is smaller but lossy",
    )
    source_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from jaxgan.api.sources import data_config, pack

    keys = source_flags.data_keys(args)
    packed = pack(args.source, args.out, args.image_size, encoding=args.encoding, **keys)
    out, counts = packed["path"], packed["splits"]
    data = data_config(args.source, args.image_size or 1, keys)
    print(
        f"Packed {sum(counts.values()):,} images at {images.size_in_words(images.size(data))}: "
        f"{packed['bytes'] / 1e6:,.1f} MB in {out} "
        f"({', '.join(f'{name} {count:,}' for name, count in counts.items())})"
    )
    flags = [f"--config.data.{k}={v}" for k, v in {"source": out, **images.fitting(data)}.items()]
    print(f"Train on them with {shlex.join(flags)}")
