"""The flags that say which machines a command runs on."""

import argparse
import logging

from jaxgan.cli.flags.config_flags import boolean
from jaxgan.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts", "A TPU slice needs none of these.")
    group.add_argument("--coordinator", default="", metavar="HOST:PORT", help="host 0's address")
    group.add_argument("--num_hosts", type=int, metavar="N")
    group.add_argument("--host_id", type=int, metavar="I", help="from 0 to N - 1")
    group.add_argument(
        "--use_tpu", type=boolean, nargs="?", const=True, default=False, help="demand a TPU"
    )
    group.add_argument("--nouse_tpu", dest="use_tpu", action="store_false", help=argparse.SUPPRESS)


def join_hosts(args: argparse.Namespace) -> None:
    given = [bool(args.coordinator), args.num_hosts is not None, args.host_id is not None]
    if any(given):
        if not all(given):
            raise UserError("Give all three of --coordinator, --num_hosts and --host_id, or none.")
        if not args.coordinator.rpartition(":")[2].isdigit():
            raise UserError(f"--coordinator is {args.coordinator!r}, but must be HOST:PORT.")
        if not 0 <= args.host_id < args.num_hosts:
            raise UserError(f"--host_id must be from 0 to {args.num_hosts - 1}.")
    from jaxgan.training.cluster import hosts

    hosts.join(args.coordinator, args.num_hosts, args.host_id, use_tpu=args.use_tpu)
    if args.command != "train":  # Nothing else asks JAX whether it has had a signal.
        hosts.take_back_sigterm()
    if not hosts.is_first():
        logging.getLogger("jaxgan").setLevel(logging.ERROR)


def stay_on_cpu() -> None:
    """Keeps JAX on the CPU, so that a command does not wait for the other hosts of a slice."""
    import jax  # A user's file may have imported it, and JAX_PLATFORMS is then read no more.

    jax.config.update("jax_platforms", "cpu")
