"""python -m jaxgan.main --config=configs/sagan.py, which is `jaxgan train`."""

import sys
from collections.abc import Sequence

from jaxgan.cli import commands


def main(argv: Sequence[str] | None = None) -> None:
    commands.main(["train", *(sys.argv[1:] if argv is None else argv)])


if __name__ == "__main__":
    main()
