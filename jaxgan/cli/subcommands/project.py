"""Find the latent from which a GAN draws a photo, for `jaxgan sample --latents`."""

import argparse
import logging

from jaxgan.cli.flags import host_flags, model_flags
from jaxgan.display import printable
from jaxgan.errors import UserError

_log = logging.getLogger(__name__)

_OWN_FILES = r"latents\.npz|(target|projection|side_by_side)\.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a GAN's workdir or exported folder")
    parser.add_argument("image", metavar="IMAGE", help="the photo")
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="a new folder for latents.npz and the pictures"
    )
    parser.add_argument(
        "--classes",
        type=lambda text: text.split(","),
        metavar="A,B",
        help="the photo's class, or those to try; by default all",
    )
    parser.add_argument("--steps", type=int, metavar="N", help="of the search; by default 400")
    parser.add_argument(
        "--features",
        choices=("resnet18", "pixels"),
        help="what to compare; by default resnet18, or pixels if it cannot be downloaded",
    )
    parser.add_argument("--weights", metavar="PATH", help="the ResNet's, in place of a download")
    model_flags.add_step(parser)
    host_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.weights and args.features == "pixels":
        raise UserError("--weights has no meaning with --features pixels.")
    host_flags.join_hosts(args)
    from jaxgan.api.models import load
    from jaxgan.display import pictures
    from jaxgan.io import files, inputs, outputs
    from jaxgan.sampling import latents
    from jaxgan.tasks.gan.model import GanModel
    from jaxgan.training.cluster import hosts
    from jaxgan.training.program import enable_compilation_cache

    enable_compilation_cache()
    model = load(args.model, args.step)
    sources = [*inputs.of_config(model.task.config), args.image]
    hosts.run_on_first(lambda: outputs.check_folder(args.out, _OWN_FILES, sources))
    if not isinstance(model, GanModel):
        raise UserError(f"{args.model} is not a GAN, so it has no latents to find.")
    flags = {name: getattr(args, name) for name in ("classes", "steps", "features", "weights")}
    found = model.project(args.image, **{k: v for k, v in flags.items() if v is not None})
    if not hosts.is_first():
        return
    out = files.absolute(args.out)
    shown = {"target": found.target, "projection": found.image}
    with outputs.filling(out, _OWN_FILES):
        found.latents.save(out / latents.FILE_NAME)
        for name, image in (shown | {"side_by_side": found.side_by_side()}).items():
            files.write_bytes(out / f"{name}.png", pictures.encode_png(image))
    if model.class_names:
        print(f"Class     {printable.name(model.class_names[found.latents.labels[0]])}")
    print(f"Compared  {found.features}")
    print(f"Error     {found.error:.1f} of 255, as the root mean square over the pixels")
    _log.info("Wrote %s. Look at side_by_side.png in it.", args.out)
