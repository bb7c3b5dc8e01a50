"""Draw images from a GAN, text from a character LSTM, or either from a task of your own."""

import argparse
import logging
from collections.abc import Sequence

from jaxgan.cli.flags import host_flags, model_flags
from jaxgan.errors import UserError

_log = logging.getLogger(__name__)

_IMAGE_FLAGS = (
    "view",
    "classes",
    "per_class",
    "truncation",
    "source",
    "psi",
    "size",
    "gap",
    "format",
)
_SEED_FLAGS = ("seeds", "latents", "mix", "mix_slots", "seconds", "fps", "columns", "show_seeds")
_TEXT_FLAGS = ("prompt", "prompt_file", "length", "temperature", "top_k", "top_p", "lines", "new")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a workdir or an exported folder")
    parser.add_argument(
        "--out",
        help="a .png or .jpg, an .mp4, .gif or .webp film, an .npz file, a .zip or a folder; "
        "or a text file",
    )
    parser.add_argument("--seed", type=int, help="of a whole set; see also --seeds")
    model_flags.add_step(parser)
    model_flags.add_overwrite(parser)
    parser.add_argument("--count", type=int, metavar="N", help="images in all, or texts")
    parser.add_argument("--source", help="the real images or text; by default the training data")
    images = parser.add_argument_group("images")
    images.add_argument("--per_class", type=int, metavar="N", help="images of each class")
    images.add_argument(
        "--classes", type=lambda text: text.split(","), metavar="A,B", help="names or numbers"
    )
    images.add_argument(
        "--truncation", type=float, metavar="T", help="cut the noise off at T deviations"
    )
    images.add_argument(
        "--psi", type=float, metavar="P", help="below 1, pulls StyleGAN2 towards its average image"
    )
    images.add_argument(
        "--view",
        choices=("real", "neighbours", "attention", "classes", "progress"),
        help="a .png of samples beside real images, beside their nearest training images, or with "
        "their attention maps; of each of --seeds in each class; or a film of the run's progress",
    )
    images.add_argument("--size", type=int, metavar="N", help="enlarge them to this longer side")
    images.add_argument(
        "--gap", type=int, metavar="N", help="between a sheet's cells; by default 2"
    )
    images.add_argument("--columns", type=int, metavar="N", help="of a sheet")
    images.add_argument("--format", choices=("png", "jpg"), help="in a folder or a .zip")
    _add_seed_arguments(parser)
    text = parser.add_argument_group("text")
    text.add_argument("--prompt", metavar="TEXT")
    text.add_argument("--prompt_file", metavar="F", help="a text file that holds the prompt")
    text.add_argument("--length", type=int, metavar="N", help="characters to add")
    text.add_argument("--lines", type=int, metavar="N", help="whole lines, in place of --length")
    text.add_argument(
        "--new",
        action="store_true",
        default=None,
        help="with --lines: none that is in the training text, and none twice",
    )
    text.add_argument("--temperature", type=float, metavar="T")
    text.add_argument("--top_k", type=int, metavar="K", help="draw among the K likeliest")
    text.add_argument(
        "--top_p", type=float, metavar="P", help="draw among the likeliest that add up to P"
    )
    host_flags.add_arguments(parser)


def _add_seed_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("chosen pictures", "A film morphs through them.")
    group.add_argument("--seeds", metavar="7,40-43", help="one picture for each, in this order")
    group.add_argument(
        "--latents", action="extend", nargs="+", metavar="F", help="what `jaxgan project` wrote"
    )
    group.add_argument(
        "--show_seeds", action="store_true", default=None, help="caption a sheet's pictures"
    )
    group.add_argument("--seconds", type=float, help="of a film; by default 2 for each picture")
    group.add_argument("--fps", type=float, help="a film's frames a second; by default 25")
    group.add_argument("--mix", metavar="SEEDS", help="mix these seeds' styles in (StyleGAN2)")
    group.add_argument(
        "--mix_slots", metavar="A-B", help="the styles that --mix gives; by default the finer half"
    )


def run(args: argparse.Namespace) -> None:
    host_flags.join_hosts(args)
    from jaxgan.api.models import load
    from jaxgan.cli.samples import sample_files, texts
    from jaxgan.cli.samples.sample_options import SampleOptions
    from jaxgan.io import download
    from jaxgan.tasks.gan.model import GanModel
    from jaxgan.tasks.language.model import LanguageModel
    from jaxgan.training.program import enable_compilation_cache
    from jaxgan.training.workdir.stored import run_of

    enable_compilation_cache()
    model = load(args.model, args.step)
    names = ("seed", "count", *_IMAGE_FLAGS, *_SEED_FLAGS, *_TEXT_FLAGS)
    flags = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    if isinstance(model, GanModel):
        _refuse(args, _TEXT_FLAGS, "a GAN")
        if not args.out:
            raise UserError("Say where the images go, such as --out grid.png.")
        if args.view == "progress":
            unused = [name for name in (*names, "step") if name != "view"]
            _refuse(args, unused, "shown by --view progress")
            sample_files.check_destination(args.out, model, overwrite=args.overwrite)
            sample_files.write_progress(args.model, args.out)
        else:
            options = SampleOptions(**flags)
            sample_files.write_samples(model, args.out, options, args.overwrite)
        _log.info("Wrote %s.", args.out)
    elif isinstance(model, LanguageModel):
        unused = [name for name in (*_IMAGE_FLAGS, *_SEED_FLAGS) if name != "source"]
        _refuse(args, unused, "a character LSTM")
        with download.kept_in(run_of(args.model)):
            texts.write_texts(model, args.out, overwrite=args.overwrite, **flags)
    elif model.task.config.task == "classifier":
        raise UserError(f"{args.model} is a classifier, which draws nothing. Try `jaxgan predict`.")
    elif model.task.config.task in ("translation", "upscaling"):
        raise UserError(f"{args.model} needs pictures to start from. Try `jaxgan translate`.")
    else:
        sample_files.write_own_samples(model, args.out, {"seed": 0} | flags, args.overwrite)


def _refuse(args: argparse.Namespace, flags: Sequence[str], kind: str) -> None:
    for flag in flags:
        if getattr(args, flag) is not None:
            raise UserError(f"{args.model} is {kind}, for which --{flag} has no meaning.")
