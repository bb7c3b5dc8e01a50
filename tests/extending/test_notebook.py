"""A researcher's session in a real Jupyter kernel."""

import base64
import io
import re

import pytest
from PIL import Image

import jaxgan
from tests import runs
from tests.extending.kernel import notebook

pytestmark = pytest.mark.lengthy

SET_UP = """
import logging, signal, threading
import jax, numpy as np

def process():
    logger = logging.getLogger("jaxgan")
    loggers = logger.level, logger.propagate, list(logger.handlers), list(logging.root.handlers)
    handlers = [signal.getsignal(each) for each in signal.Signals]
    threads = sorted(thread.name for thread in threading.enumerate())
    return loggers, handlers, threads, jax.config.jax_compilation_cache_dir

def config(steps):
    model = {"blocks": "mlp", "options": {"hidden": 8}}
    small = {"data.image_size": 8, "batch_size": 8, "eval.features": "none", "model": model}
    periods = dict.fromkeys(["checkpoint_every", "sample_every"], 10**6) | {"log_every": 50}
    length = {"steps": steps, "optimizer.schedule": "constant"}
    return jaxgan.load_config("sagan.py:quick", small | periods | length)

images = np.random.default_rng(0).integers(256, size=(32, 8, 8), dtype=np.uint8)
data = {"images": images, "labels": np.arange(32) % 2, "class_names": ["<b>dress", "shoe"]}
before = process()
"""


def pictures(html):
    found = re.findall(r'base64,([^"]+)"', html)
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in found]


def test_a_run_is_interrupted_continued_and_shown(tmp_path):
    example = runs.ROOT / "examples/own_network.py"
    network = example.read_text().partition("def get_config")[0]
    with notebook(tmp_path) as run:

        def cell(code):
            output = run(code)
            assert not output.error, "\n".join(output.error["traceback"])
            return output

        for code in (network, network, SET_UP):  # A cell may be run twice.
            cell(code)
        stopped = run("jaxgan.train(config(10**6), 'run', data=data)", interrupt_at="\rTraining:")
        assert stopped.error["ename"] == "Stopped"
        (line,) = stopped.error["traceback"]
        step = int(re.search(r"after saving step (\d+)", line)[1])
        cell("assert process() == before, [x for x in zip(process(), before) if x[0] != x[1]]")

        shown = cell(f"result = jaxgan.train(config({step + 60}), 'run', data=data); result")
        assert shown.text.count(f"Resuming at step {step}.") == 1
        assert f"at step {step + 60:,}" in shown.value["text/plain"]
        curves, grid = pictures(shown.value["text/html"])
        assert len(curves.getcolors(2**24)) > 50 and grid.width > 80
        assert (
            cell(f"jaxgan.train(config({step + 60}), 'whole', data=data, quiet=True);").text == ""
        )

        assert "&lt;b&gt;dress, shoe" in cell("result.model").value["text/html"]
        assert "image/png" in cell("result.model.sample(2, classes='shoe')").value
        assert "image/png" in cell("result.plot('loss/critic', 'critic/*')").value
    jaxgan.import_code(example)
    runs.assert_identical(runs.saved_state(tmp_path / "run"), runs.saved_state(tmp_path / "whole"))
