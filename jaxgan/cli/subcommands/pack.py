"""Write a source as shuffled records at one size, which are the quickest to train on."""

import argparse
import shlex

from jaxgan.cli.flags import source_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, help="a new folder, local or on gs://")
    parser.add_argument("--image_size", type=int, required=True, help="the side, in pixels")
    parser.add_argument(
        "--encoding",
        choices=("png", "jpeg"),
        default="png",
        help="png keeps every pixel and decodes quickest; jpeg is smaller but lossy",
    )
    source_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from jaxgan.api.sources import pack

    keys = source_flags.data_keys(args)
    packed = pack(args.source, args.out, args.image_size, encoding=args.encoding, **keys)
    out, counts = packed["path"], packed["splits"]
    print(
        f"Packed {sum(counts.values()):,} images at {args.image_size} px: "
        f"{packed['bytes'] / 1e6:,.1f} MB in {out} "
        f"({', '.join(f'{name} {count:,}' for name, count in counts.items())})"
    )
    flags = [f"--config.data.source={out}", f"--config.data.image_size={args.image_size}"]
    print(f"Train on them with {shlex.join(flags)}")
