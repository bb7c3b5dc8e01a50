"""Published figures of accelerators, and the shapes of TPU slices."""

import dataclasses
import math
import re
from collections.abc import Mapping

from jaxgan.errors import UserError


@dataclasses.dataclass(frozen=True)
class Chip:
    kinds: tuple[str, ...]  # What JAX calls its devices.
    teraflops: float  # Peak, in bfloat16.
    gibibytes: float  # What JAX may use.
    devices: int = 1  # How many JAX sees on one chip.
    counted_as: int = 1  # Slice names count chips, or two cores for each.
    axes: int = 2
    most_chips: int = 256

    @property
    def flops_per_device(self) -> float:
        return self.teraflops * 1e12 / self.devices

    @property
    def bytes_per_device(self) -> int:
        return int(self.gibibytes * 2**30) // self.devices


TPUS = {
    "v2": Chip(("TPU v2",), 46, 16, devices=2, counted_as=2),
    "v3": Chip(("TPU v3",), 123, 32, devices=2, counted_as=2, most_chips=1024),
    "v4": Chip(("TPU v4",), 275, 32, counted_as=2, axes=3, most_chips=2048),
    "v5e": Chip(("TPU v5 lite", "TPU v5e"), 197, 16),
    "v5p": Chip(("TPU v5", "TPU v5p"), 459, 96, counted_as=2, axes=3, most_chips=4096),
    "v6e": Chip(("TPU v6 lite", "TPU v6e"), 920, 32),
    "tpu7x": Chip(("TPU7x",), 2307, 192, devices=2, counted_as=2, axes=3, most_chips=8192),
}
# JAX takes three quarters of a GPU's memory, unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise.
GPUS = {
    "a100": Chip(("NVIDIA A100-SXM4-80GB",), 312, 0.75 * 79),
    "h100": Chip(("NVIDIA H100 80GB HBM3",), 989, 0.75 * 79),
    "h200": Chip(("NVIDIA H200",), 989, 0.75 * 139),
    "b200": Chip(("NVIDIA B200",), 2250, 0.75 * 178),
}
# Dense bfloat16 teraflops, by a pattern of the device's name. The first match counts.
_GPU_PEAKS = {
    "A100": 312,
    "A10": 125,
    "L4": 121,
    "L40S": 362,
    "H100 PCIe": 756,
    "H[12]00 NVL": 835,
    "G?H[12]00": 989,
    "B200": 2250,
}


def peak_flops(device_kind: str) -> float | None:
    """The published peak of one device, in bfloat16."""
    for pattern, teraflops in _GPU_PEAKS.items():
        # A MIG instance has only a part of its card.
        if re.match(rf"NVIDIA {pattern}\b(?!.*MIG)", device_kind):
            return teraflops * 1e12
    return next((c.flops_per_device for c in TPUS.values() if device_kind in c.kinds), None)


@dataclasses.dataclass(frozen=True)
class Slice:
    """Some TPU chips, or some GPUs in hosts of eight."""

    generation: str
    chips: int

    @classmethod
    def named(cls, name: str, chips: Mapping[str, Chip] = TPUS) -> "Slice":
        """The slice with a name such as v5e-32, which gcloud spells v5litepod-32."""
        generation, number = _parts(name, chips)
        name, sizes = f"{generation}-{number}", {each.name: each for each in cls.all_of(generation)}
        if name not in sizes:
            raise UserError(f"Cannot plan for {name}. Choose one of {', '.join(sizes)}.")
        return sizes[name]

    @classmethod
    def all_of(cls, generation: str) -> list["Slice"]:
        if generation in GPUS:
            return [cls(generation, 2**power) for power in range(11)]
        chip = TPUS[generation]
        counts = [2**power for power in range(2, chip.most_chips.bit_length())]
        if chip.counted_as == 1:
            counts.insert(0, 1)
        elif chip.axes == 2:
            counts.remove(8)  # The v2 and v3 pods start at 16 chips.
        return [cls(generation, count) for count in counts]

    @property
    def chip(self) -> Chip:
        return (TPUS | GPUS)[self.generation]

    @property
    def platform(self) -> str:
        return "gpu" if self.generation in GPUS else "tpu"

    @property
    def devices(self) -> int:
        return self.chips * self.chip.devices

    @property
    def name(self) -> str:
        return f"{self.generation}-{self.chips * self.chip.counted_as}"

    @property
    def hosts(self) -> int:
        has_eight = self.platform == "gpu" or self.name in ("v5e-8", "v6e-8")
        return math.ceil(self.chips / (8 if has_eight else 4))

    @property
    def shape(self) -> tuple[int, ...]:
        """Chips along each axis: as near to a square or a cube as powers of two allow."""
        axes, doublings = self.chip.axes, self.chips.bit_length() - 1
        sides = tuple(2 ** ((doublings + axis) // axes) for axis in range(axes))
        return (2, 2, 1) if sides == (1, 2, 2) else sides


def device_count(name: str) -> int:
    """The devices that JAX sees on a slice of any size, such as v5p-24."""
    generation, number = _parts(name, TPUS | GPUS)
    chip = (TPUS | GPUS)[generation]
    return max(number // chip.counted_as, 1) * chip.devices


def _parts(name: str, chips: Mapping[str, Chip]) -> tuple[str, int]:
    match = re.fullmatch(r"(\w+)-(\d{1,5})", name.lower().replace("v5litepod", "v5e"))
    if not match or match[1] not in chips:
        example = "v5e-32" if "v5e" in chips else "h100-8"
        raise UserError(
            f"There is no slice {name!r}. Name one such as {example}; the generations are "
            f"{', '.join(chips)}."
        )
    return match[1], int(match[2])
