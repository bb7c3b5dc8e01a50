"""Write a source as shuffled records at one size, which are the quickest to train on."""

import argparse
import shlex

from jaxgan.cli import source_flags
from jaxgan.errors import UserError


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
    from jaxgan.data import decoding, inputs, outputs, pack_notes, sources, storage

    data = source_flags.data_config(args, args.image_size)
    out = storage.absolute(args.out)
    if inputs.covers(args.source, f"{out}/packed"):
        raise UserError(f"{args.out} is inside the source. Give --out a folder outside it.")
    outputs.check_not_in_run(args.out)
    pack_notes.check_destination(out)
    source = sources.open_source(args.source, data, data.split)

    from jaxgan.data import packing  # Loads TensorFlow, so it waits until the source is sound.

    others = {} if data.split else packing.other_splits(source, data)
    preprocess = decoding.Preprocess(data.image_size, source.channels, data.resize)
    megabytes = packing.pack(source, out, preprocess, encoding=args.encoding, others=others) / 1e6
    counts = {name: len(split) for name, split in {"train": source, **others}.items()}
    print(
        f"Packed {sum(counts.values()):,} images at {data.image_size} px: {megabytes:,.1f} MB in "
        f"{out} ({', '.join(f'{name} {count:,}' for name, count in counts.items())})"
    )
    flags = [f"--config.data.source={out}", f"--config.data.image_size={data.image_size}"]
    print(f"Train on them with {shlex.join(flags)}")
