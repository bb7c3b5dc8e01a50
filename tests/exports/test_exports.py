"""Each format of each task gives the source model's outputs in a fresh process."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from etils import epath

import jaxgan
from tests import runs
from tests.exports.seeded import write_seeded_run

RNG = np.random.default_rng(0)
CASES = {
    "gan": (
        runs.tiny_gan({"data.num_classes": 3}),
        [RNG.random((3, 8), np.float32), np.int32([2, 0, 1])],
    ),
    "language": (runs.tiny_lstm("gone.txt"), [RNG.integers(0, 50, (3, 5), np.int32)]),
    "classifier": (
        jaxgan.load_config("classifier.py:quick", {"data.image_size": 32, "data.num_classes": 4}),
        [RNG.integers(0, 256, (3, 32, 32, 3), np.uint8)],
    ),
}
# Each defines run(folder, inputs), and may import only what its format promises.
READERS = {
    "safetensors": """
import jax, jaxgan
def run(folder, inputs):
    model = jaxgan.load(folder)
    return jax.jit(model.signature().apply)(model.weights, *inputs)
banned = "tensorflow"
""",
    "stablehlo": """
import jax
def run(folder, inputs):
    with open(folder + "/model.stablehlo", "rb") as file:
        return jax.export.deserialize(bytearray(file.read())).call(*inputs)
banned = "jaxgan"
""",
    "saved_model": """
import tensorflow as tf
def run(folder, inputs):
    model = tf.saved_model.load(folder)
    assert "serving_default" in model.signatures
    return model(*inputs)
banned = "jaxgan"
""",
}
DRIVER = """
import sys, numpy as np
for folder in sys.argv[1:]:
    np.save(folder + ".npy", run(folder, list(np.load(folder + ".npz").values())))
assert banned not in sys.modules
"""


@pytest.fixture(scope="module")
def workdirs(tmp_path_factory):
    folder = epath.Path(tmp_path_factory.mktemp("workdirs"))
    for name, (config, _) in CASES.items():
        write_seeded_run(folder / name, config)
    return folder


@pytest.mark.parametrize("kind", READERS)
def test_a_fresh_process_reproduces_the_model(workdirs, tmp_path, kind):
    for name, (_, inputs) in CASES.items():
        assert (
            runs.run_command("export", workdirs / name, "--out", tmp_path / name, "--format", kind)
            == 0
        )
        np.savez(tmp_path / name, *inputs)
    folders = [tmp_path / name for name in CASES]
    command = [sys.executable, "-c", READERS[kind] + DRIVER, *folders]
    # TensorFlow has an XLA of its own, which does not know all of the tests' flags.
    subprocess.run(command, check=True, cwd=runs.ROOT, env=os.environ | {"XLA_FLAGS": ""})
    for name, (_, inputs) in CASES.items():
        model = jaxgan.load(workdirs / name, devices=runs.first_devices(1))
        wanted = jax.jit(model.signature().apply)(model.weights, *inputs)
        assert np.ptp(wanted, axis=0).max() > 1e-3
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), wanted, atol=5e-5)


def test_mistakes_lose_nothing(workdirs, tmp_path, capsys):
    source, out = workdirs / "language", tmp_path / "out"
    assert runs.run_command("export", source, "--out", source) == 2
    assert "is not empty" in capsys.readouterr().err
    assert runs.run_command("export", tmp_path, "--out", out) == 2
    assert "has no config.json" in capsys.readouterr().err

    runs.run_command("export", source, "--out", out)
    with pytest.raises(jaxgan.UserError, match="is an export.*warm_start"):
        jaxgan.train(runs.tiny_lstm(runs.write_text(tmp_path / "a.txt")), out)
    (out / "model.safetensors").write_bytes((out / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(jaxgan.UserError, match="model.safetensors is missing or damaged"):
        jaxgan.load(out)
