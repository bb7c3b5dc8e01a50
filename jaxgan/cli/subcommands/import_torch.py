"""Turn a generator of pix2pix, CycleGAN or an ESRGAN into an export. Nothing in it is run."""

import argparse
import logging
import shlex

from jaxgan.cli.flags import host_flags

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="such as latest_net_G.pth")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    parser.add_argument(
        "--backward", default="", metavar="FILE", help="a CycleGAN's other generator, for --reverse"
    )


def run(args: argparse.Namespace) -> None:
    host_flags.stay_on_cpu()
    from jaxgan.imports.translators import import_generator

    model = import_generator(args.file, args.out, args.backward).config.model
    settings = {"warm_start": args.out}
    settings |= {
        f"model.{key}": model[key] for key in ("networks", "width", "scale") if key in model
    }
    recipe = {"scaled": "pix2pix", "instance": "cyclegan"}.get(model.options.get("norm"), "upscale")
    settings |= {f"model.options.{key}": value for key, value in model.options.items()}
    flags = shlex.join(f"--config.{key}={value}" for key, value in settings.items())
    _log.info(
        f"Imported the {model.networks} generator, of width {model.width}. Its weights keep their "
        "own licence. Translate with it, or fine-tune it on your pictures:\n"
        f"  jaxgan translate {shlex.quote(args.out)} PICTURES --out translated\n"
        f"  jaxgan train --config=configs/{recipe}.py {flags} --config.data.source=PICTURES"
    )
