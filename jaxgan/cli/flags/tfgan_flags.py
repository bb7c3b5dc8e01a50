"""The flags of TF-GAN's Self-Attention GAN example."""

import argparse
import logging
from typing import Any

from jaxgan.errors import UserError

_log = logging.getLogger(__name__)

# Each flag sets config keys, or is only answered with a notice. --mode, --use_tpu, --model_dir
# and --continuous_eval_timeout_secs are other names for flags of jaxgan's own.
FLAGS: dict[str, tuple[str, ...] | str] = {
    "imagenet_data_dir": ("data.data_dir",),
    "train_batch_size": ("batch_size",),
    "eval_batch_size": ("eval.batch_size",),
    "predict_batch_size": ("preview_size",),
    "max_number_of_steps": ("steps",),
    "train_steps_per_eval": ("eval_every", "checkpoint_every", "sample_every"),
    "num_eval_steps": ("eval.samples",),  # Times the batch.
    "z_dim": ("model.z_dim",),
    "gf_dim": ("model.width",),
    "df_dim": ("model.critic_width",),
    "generator_lr": ("optimizer.generator_lr",),
    "discriminator_lr": ("optimizer.critic_lr",),
    "beta1": ("optimizer.beta1",),
    "eval_on_tpu": "evaluation runs on the devices that the job has",
    "use_tpu_estimator": "one loop serves every kind of device",
    "tpu": "run this command on the TPU's own hosts, as launch/pod.sh does",
    "gcp_project": "give it to launch/pod.sh as --project",
    "tpu_zone": "give it to launch/pod.sh as --zone",
    "tpu_iterations_per_loop": "the host runs ahead of the devices; see --config.log_every",
}
_BOOLEANS = ("eval_on_tpu", "use_tpu_estimator")
# absl's logging flags, which the example's commands carry. They get a notice too.
_LOGGING_SWITCHES = ("alsologtostderr", "logtostderr", "showprefixforinfo")
_LOGGING_VALUES = ("-v", "--v", "--verbosity", "--stderrthreshold", "--log_dir", "--logger_levels")
_THEIR_WIDTH = 64
_THEIR_EVAL_BATCH = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "TF-GAN's flags", "Those of its Self-Attention GAN example work too, such as --z_dim."
    )
    for flag in FLAGS:
        action = group.add_argument(f"--{flag}", help=argparse.SUPPRESS)
        if flag in _BOOLEANS:
            action.nargs, action.const = "?", "true"
            group.add_argument(
                f"--no{flag}", dest=flag, action="store_const", const="0", help=argparse.SUPPRESS
            )
    ignored: dict[str, Any] = {"dest": "absl_logging", "help": argparse.SUPPRESS}
    for flag in _LOGGING_SWITCHES:
        group.add_argument(f"--{flag}", f"--no{flag}", nargs="?", const="true", **ignored)
    group.add_argument(*_LOGGING_VALUES, **ignored)


def any_given(args: argparse.Namespace) -> bool:
    return any(getattr(args, flag) is not None for flag in FLAGS)


def as_overrides(args: argparse.Namespace) -> dict[str, str]:
    overrides: dict[str, str] = {}
    if args.absl_logging is not None:
        _log.info("absl's logging flags are not needed: notices always go to standard error.")
    for flag, effect in FLAGS.items():
        if (value := getattr(args, flag)) is None:
            continue
        if isinstance(effect, str):
            _log.info("--%s is not needed: %s.", flag, effect)
            continue
        if args.overrides.get(effect[0], value) != value:
            raise UserError(f"--{flag} and --config.{effect[0]} set the same thing. Drop one.")
        overrides |= dict.fromkeys(effect, value)
    if args.gf_dim and not args.df_dim:
        overrides["model.critic_width"] = str(_THEIR_WIDTH)  # There, it does not follow gf_dim.
    if args.num_eval_steps:
        if not (args.num_eval_steps + (args.eval_batch_size or "")).isdecimal():
            raise UserError("--num_eval_steps and --eval_batch_size must be whole numbers.")
        batch = int(args.eval_batch_size or _THEIR_EVAL_BATCH)
        overrides["eval.samples"] = str(int(args.num_eval_steps) * batch)
    return overrides
