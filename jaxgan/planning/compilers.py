"""Devices that are not there, for which the TPU's compiler or NVIDIA's can still compile."""

import dataclasses
import importlib.util
import os
from typing import NamedTuple

import jax
from jax.experimental import topologies

from jaxgan.devices import Devices
from jaxgan.training.cluster.chips import Slice

EXTRAS = {"tpu": "tpu", "gpu": "gpu-compiler"}  # Of the package, which bring each compiler.
# These spare the time that tuning machine code takes. The kernels and their memory stay the same.
GPU_OPTIONS = {"xla_backend_optimization_level": 0, "xla_gpu_disable_gpuasm_optimizations": True}
GPU_OPTIONS |= {"xla_gpu_autotune_level": 0}
if jax.__version_info__ < (0, 12):  # Untuned, its Triton finds no tiles for narrow products.
    GPU_OPTIONS |= {"xla_gpu_enable_triton_gemm": False}


class _Card(NamedTuple):
    capability: int
    multiprocessors: int
    lanes: int  # Of each multiprocessor, for float32.
    gigahertz: float
    shared_kibibytes: int  # Of each multiprocessor.
    cache_mebibytes: int
    gigabytes_per_second: int


_CARDS = {
    "a100": _Card(8, 108, 64, 1.41, 164, 40, 2039),
    "h100": _Card(9, 132, 128, 1.98, 228, 50, 3352),
    "h200": _Card(9, 132, 128, 1.98, 228, 50, 4800),
    "b200": _Card(10, 148, 128, 1.965, 228, 126, 7672),
}


def is_installed(platform: str) -> bool:
    modules = ["libtpu"] if platform == "tpu" else ["jax_cuda12_plugin", "jax_cuda13_plugin"]
    return any(map(importlib.util.find_spec, modules))


def absent_devices(target: Slice) -> Devices:
    return Devices.of(_gpus(target) if target.platform == "gpu" else _tpus(target))


@dataclasses.dataclass(frozen=True)
class StandIn(Devices):
    """One CPU that passes for a chip, so that a step can be traced and counted with no compiler."""

    target: Slice

    @classmethod
    def for_slice(cls, target: Slice) -> "StandIn":
        return cls(Devices.of(jax.local_devices(backend="cpu")[:1]).mesh, target)

    @property
    def platform(self) -> str:
        return self.target.platform

    @property
    def kind(self) -> str:
        return self.target.chip.kinds[0]


def _tpus(tpu: Slice) -> list[jax.Device]:
    # Without these, libtpu asks a metadata server what machine it is on.
    os.environ.update(TPU_SKIP_MDS_QUERY="1", TPU_WORKER_HOSTNAMES="localhost")
    os.environ.setdefault("TPU_ACCELERATOR_TYPE", "v5litepod-4")
    os.environ.setdefault("ALLOW_MULTIPLE_LIBTPU_LOAD", "1")  # It opens no chip.
    os.environ.setdefault("TPU_LOG_DIR", "disabled")
    # On v4 and v5p a real slice shows a chip's two cores as one device.
    options: dict = {"chip_config_name": "megacore"} if tpu.generation in ("v4", "v5p") else {}
    if tpu.chips == 1:
        options["chips_per_host_bounds"] = (1, 1, 1)
    name = f"{tpu.generation}:{'x'.join(map(str, tpu.shape))}"
    return topologies.get_topology_desc(name, "tpu", **options).devices


def _gpus(gpus: Slice) -> list[jax.Device]:
    card = _CARDS[gpus.generation]
    figures = {
        "core_count": card.multiprocessors,
        "fpus_per_core": card.lanes,
        "clock_rate_ghz": card.gigahertz,
        "device_memory_size": gpus.chip.bytes_per_device * 4 // 3,
        "memory_bandwidth": card.gigabytes_per_second * 10**9,
        "l2_cache_size": card.cache_mebibytes * 2**20,
        "shared_memory_per_core": card.shared_kibibytes * 1024,
        "shared_memory_per_block_optin": (card.shared_kibibytes - 1) * 1024,
        "cuda_compute_capability": f"{{ major: {card.capability} }}",
        # CUDA's limits, which these cards share.
        "shared_memory_per_block": 48 * 1024,
        "threads_per_warp": 32,
        "threads_per_block_limit": 1024,
        "threads_per_core_limit": 2048,
        "block_dim_limit_x": 2**31 - 1,
        **dict.fromkeys(["block_dim_limit_y", "block_dim_limit_z"], 2**16 - 1),
        **dict.fromkeys(["registers_per_core_limit", "registers_per_block_limit"], 2**16),
    }
    description = (
        f'platform_name: "CUDA" device_description_str: "{gpus.chip.kinds[0]}" '
        "dnn_version_info { major: 9 minor: 10 } "
        f"gpu_device_info {{ {' '.join(f'{key}: {value}' for key, value in figures.items())} }}"
    )
    topology = f"1x{gpus.hosts}x{min(gpus.chips, 8)}"
    found = topologies.get_topology_desc(
        platform="cuda", target_config=description, topology=topology
    )
    return found.devices
