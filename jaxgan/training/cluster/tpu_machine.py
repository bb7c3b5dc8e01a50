"""What Linux says of this machine's TPU. Nothing here asks a cloud."""

import contextlib
import os
import pathlib

_ROOT = pathlib.Path("/")
_GOOGLE = "0x1ae0"
_TPU_MODELS = {f"0x00{model}" for model in ("27", "56", "5e", "62", "63", "6f", "76", "7c", "83")}


def has_tpu() -> bool:
    return any(
        (device / "vendor").read_text().strip() == _GOOGLE
        and (device / "device").read_text().strip() in _TPU_MODELS
        for device in _ROOT.glob("sys/bus/pci/devices/*")
    )


def holders() -> list[str]:
    """The other processes that have a TPU open, as far as this user may see them."""
    found = []
    for process in sorted(_ROOT.glob("proc/[0-9]*")):
        with contextlib.suppress(OSError):  # It has ended, or is another user's.
            files = map(os.readlink, (process / "fd").iterdir())
            are_tpus = (file.startswith(("/dev/accel", "/dev/vfio/")) for file in files)
            if int(process.name) != os.getpid() and any(are_tpus):
                command = (process / "cmdline").read_text(errors="replace").replace("\0", " ")
                found.append(f"process {process.name} ({command.strip()[:120]})")
    return found
