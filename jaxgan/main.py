"""python -m jaxgan.main --config=configs/sagan.py, which is `jaxgan train`."""

from collections.abc import Sequence

from jaxgan.cli import commands


def main(argv: Sequence[str] | None = None) -> None:
    commands.main(argv, command=["train"])


if __name__ == "__main__":
    main()
