"""A real Jupyter kernel, on loopback."""

import contextlib
import dataclasses
import os

from jupyter_client.manager import start_new_kernel

from tests import runs

PATIENCE = 300


@dataclasses.dataclass
class Output:
    text: str = ""  # Both streams.
    value: dict = dataclasses.field(default_factory=dict)  # The last expression, by MIME type.
    error: dict | None = None


@contextlib.contextmanager
def notebook(folder):
    """Yields a function that runs a cell, and presses the stop button once `interrupt_at` shows."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1", "PYTHONPATH": str(runs.ROOT)}
    manager, client = start_new_kernel(PATIENCE, "python3", cwd=folder, env=environment)

    def cell(code, interrupt_at=None):
        output = Output()

        def receive(message):
            nonlocal interrupt_at
            kind, content = message["msg_type"], message["content"]
            output.text += content["text"] if kind == "stream" else ""
            output.value = content["data"] if kind == "execute_result" else output.value
            output.error = content if kind == "error" else output.error
            if interrupt_at and interrupt_at in output.text:
                interrupt_at = None
                manager.interrupt_kernel()

        client.execute_interactive(code, output_hook=receive, timeout=PATIENCE, stop_on_error=False)
        return output

    try:
        yield cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
