"""The device, precision and clock that the PyTorch peers share."""

import json
import statistics
from collections.abc import Callable

import torch

from benchmarks.lstm_timing import time_steps

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
_GPU_QUEUE = 10  # Steps between two waits, so that the host runs ahead as it does in training.


def autocast() -> torch.autocast:
    """Like jaxgan, a peer computes in bfloat16 on a GPU, and in float32 on a CPU."""
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=ON_GPU)


def report(step: Callable[[], None], steps: int, batch_size: int) -> None:
    def queue_and_wait() -> None:
        for _ in range(_GPU_QUEUE):
            step()
        torch.cuda.synchronize()

    torch.backends.cudnn.benchmark = True
    if ON_GPU:
        seconds = [each / _GPU_QUEUE for each in time_steps(queue_and_wait, steps)]
    else:
        seconds = time_steps(step, steps)
    row = {"seconds": seconds, "rate": batch_size / statistics.median(seconds)}
    row["bytes"] = torch.cuda.max_memory_allocated() if ON_GPU else 0
    row["device"] = f"PyTorch {torch.__version__} on {DEVICE}."
    print(json.dumps(row))
