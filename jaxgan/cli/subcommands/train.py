"""Train a model, or evaluate a run. With --workdir alone, a run goes on as it was."""

import argparse
import logging
import os
import pathlib
import shlex

from jaxgan.cli import recipe_advice
from jaxgan.cli.flags import amounts, config_flags, host_flags, tfgan_flags
from jaxgan.errors import UserError
from jaxgan.io import files
from jaxgan.settings import loading

_log = logging.getLogger(__name__)

_NEXT = {
    "gan": "Pictures are in {folder}/samples. Next, try\n"
    "  jaxgan sample {quoted} --out grid.png\n"
    "  jaxgan sample {quoted} --out walk.gif",
    "language": "Texts are in {folder}/samples. Next, try\n  jaxgan sample {quoted}",
    "translation": "Pictures are in {folder}/samples. Next, try\n"
    "  jaxgan translate {quoted} YOUR_PICTURES --out translated",
    "upscaling": "Pictures are in {folder}/samples. Next, try\n"
    "  jaxgan translate {quoted} YOUR_PICTURES --out larger",
    "classifier": "Next, try\n  jaxgan predict {quoted} YOUR_IMAGES --out predictions.csv",
}
_EVAL_TIMEOUT = 3600
_OWN_PHOTOS = "  jaxgan train --config=configs/few_images.py:64 --config.data.source=YOUR_PHOTOS"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --config=CONFIG [--config.data.source=DATA] [--workdir=DIR] [flags]"
    parser.description = f"{__doc__}\n\n{recipe_advice.examples()}"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.set_defaults(stray="")  # A word without a flag, which is answered with advice.
    parser.add_argument(
        "--config", metavar="FILE.py[:VARIANT]", help="such as configs/sagan.py:quick"
    )
    parser.add_argument(
        "--workdir", "--model_dir", metavar="DIR", help="local or gs://; by default under runs/"
    )
    parser.add_argument(
        "--mode",
        choices=loading.MODES,
        help="by default train_and_eval, or with no --config the run's own",
    )
    parser.add_argument(
        "--allow_changes",
        action="store_true",
        help="resume although settings or data have changed, if the checkpoint still fits",
    )
    parser.add_argument(
        "--check", action="store_true", help="only look for mistakes in config, data and workdir"
    )
    parser.add_argument(
        "--list_keys", action="store_true", help="only print the config's keys with their values"
    )
    parser.add_argument(
        "--slice",
        metavar="NAME",
        help="for --check: the slice that will train, such as v5e-32 or h100-8",
    )
    parser.add_argument(
        "--slices", type=int, default=1, metavar="N", help="for --check: how many such slices"
    )
    parser.add_argument(
        "--eval_timeout",
        "--continuous_eval_timeout_secs",
        type=amounts.at_least_zero,
        metavar="SECONDS",
        help="how long continuous_eval waits for a new checkpoint; by default an hour",
    )
    amounts.add_price(parser, "so that each progress line can say what the rest will cost")
    config_flags.accept_overrides(parser)
    host_flags.add_arguments(parser)
    tfgan_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    fallback = "configs/sagan.py" if tfgan_flags.any_given(args) else ""
    name = args.config or fallback
    if args.stray and name:
        raise UserError(
            f"{args.stray} needs a flag. If it is the data, write "
            f"--config.data.source={shlex.quote(args.stray)}."
        )
    if args.stray or not (name or args.workdir):
        source = args.stray or args.overrides.get("data.source")
        general = (
            "Name a config, such as --config=sagan.py:quick, or the --workdir of a run. "
            "`jaxgan train FOLDER` says which config suits your data."
        )
        raise UserError(recipe_advice.for_source(source) if source else general)
    if args.list_keys:
        _list_keys(name, args)
        return
    if args.eval_timeout is not None and args.mode != "continuous_eval":
        _log.info("--eval_timeout is not needed: only --mode=continuous_eval waits.")
    if args.slices < 1 or ((args.slice or args.slices > 1) and not (args.check and args.slice)):
        raise UserError("--slice goes with --check, and --slices, from 1 up, with both.")
    workdir = args.workdir or _default_workdir(name)
    overrides = tfgan_flags.as_overrides(args) | args.overrides
    # Where no stored run decides it, a mistake in the config shows before anything slow begins.
    whole = loading.load_config(name, overrides) if _is_whole(name, workdir) else None
    if args.check:
        host_flags.stay_on_cpu()
    else:
        from jaxgan.training.cluster import allocator

        allocator.tune_for_cpu()
        host_flags.join_hosts(args)
    from jaxgan.training.run import Options, check, train
    from jaxgan.training.workdir import own_code
    from jaxgan.training.workdir.resuming import Named

    given = Named(args.config or "", overrides, fallback) if whole is None else Named(whole, {})
    timeout = _EVAL_TIMEOUT if args.eval_timeout is None else args.eval_timeout
    options = Options(args.mode, args.allow_changes, timeout, args.price_per_hour, args.words)
    if args.check:
        check(given, workdir, options, _device_count(args), rented=bool(args.slice))
        _log.info("Found no mistake in the config, the data or %s.", workdir)
        return
    config = train(given, workdir, options)
    if options.trains:
        advice = _NEXT.get(config.task, "Done.")
        own_files = dict.fromkeys(part["file"] for part in own_code.describe(config).values())
        quoted = shlex.join([workdir, *(f"--code={file}" for file in own_files)])
        _log.info(advice.format(folder=workdir, quoted=quoted))
        if config.task == "gan" and config.data.source.startswith("builtin:"):
            _log.info(_OWN_PHOTOS)


def _list_keys(name: str, args: argparse.Namespace) -> None:
    if not name or args.workdir:
        raise UserError("--list_keys takes a --config. For a run, use `jaxgan show RUN --json`.")
    # Without its check, since a recipe that lacks a source has keys too.
    for key, value in loading.flatten(loading.unchecked(name, args.overrides)).items():
        print(shlex.quote(f"--config.{key}={value}"))


def _is_whole(name: str, workdir: str) -> bool:
    """Whether `name` is the user's own config file, or a recipe for a run that is plainly new."""
    if not name or name.endswith(".json"):
        return False
    is_new = not files.is_remote(workdir) and not os.path.exists(files.absolute(workdir))
    return is_new or not loading.recipe_named(name)


def _device_count(args: argparse.Namespace) -> int:
    import jax

    from jaxgan.training.cluster import chips

    if args.slice:
        return chips.device_count(args.slice) * args.slices
    return jax.local_device_count() * (args.num_hosts or 1)


def _default_workdir(name: str) -> str:
    file, variant = loading.split_name(name)
    return "runs/" + "_".join(filter(None, [pathlib.Path(file).stem, variant]))
