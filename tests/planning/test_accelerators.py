"""Every built-in recipe as accelerators run it: compiled for GPUs, and lowered for a TPU."""

import json
import math
import re

import pytest

import jaxgan
from jaxgan.planning import compilers, hlo
from jaxgan.registry import TASKS
from jaxgan.training.cluster.chips import Slice
from jaxgan.training.program import Program
from tests import runs

pytestmark = pytest.mark.lengthy
needs_compiler = pytest.mark.skipif(
    not compilers.is_installed("gpu"), reason="needs NVIDIA's compiler: the `gpu-compiler` extra"
)

# These passes only look for quicker kernels, and are slow. The test of the command runs them.
OPTIONS = compilers.GPU_OPTIONS | {
    "xla_disable_hlo_passes": "fusion-block-level-rewriter,triton-softmax-rewriter"
}
ROWS = 32  # On each device.
GAN = {"data.image_size": 8, "data.num_classes": 3, "model.width": 4, "model.z_dim": 8}
GAN |= {"penalty.every": 1, "penalty.path_every": 1}  # Then one program has all the updates.
RECIPES = {
    "sagan.py": GAN | {"data.image_size": 16, "model.attention_size": 8},
    "biggan.py": GAN
    | {"model.shared_embedding": 4, "model.attention": False, "model.attention_size": 0},
    "wgan.py": GAN | {"model.attention": False},
    "few_images.py:64": GAN | {"data.image_size": 16, "heads.maps": 1},
    "stylegan2.py": GAN | {"model.options": {"w_dim": 8, "critic_mapping_layers": 0}},
    "r3gan.py": GAN | {"model.options": {"blocks": 1, "group_width": 16}},
    "pix2pix.py": {"data.image_size": 32, "model.width": 2, "model.options": {"levels": 5}},
    "cyclegan.py": {"data.image_size": 24, "model.width": 2, "model.options": {"blocks": 1}},
    "upscale.py": {"data.image_size": 16, "model.width": 2, "perceptual.weight": 0.0}
    | {"model.options": {"blocks": 2, "growth": 2}, "pretrain.steps": 0},
    "char_lstm.py": {"model.units": 16, "data.window": 8},
    "classifier.py": {
        "data.image_size": 32,
        "model.backbone": "resnet18",
        "model.freeze": "stage3",
    },
}


def program_for(name, devices):
    settings = RECIPES[name] | {"data.source": "unread", "batch_size": ROWS * devices.count}
    config = jaxgan.load_config(name, settings)
    task = TASKS[config.task]
    return Program(task(config, task.assumed_facts(config), devices))


def lowered_for(name, gpus):
    (traced,) = program_for(name, compilers.absent_devices(Slice("h100", gpus))).traced.values()
    return traced.lower()


def work_of(lowered):
    """The bytes of one device's operations, once the program has been divided among them."""
    return sum(hlo.kernels(lowered.compile({"xla_early_exit_with_layouts": True}).as_text()))


def test_every_recipe_is_here():
    files = {path.name for path in (runs.ROOT / "configs").glob("*.py")}
    assert files == {name.partition(":")[0] for name in RECIPES}


@needs_compiler
@pytest.mark.parametrize("name", RECIPES)
def test_no_batch_is_gathered_and_a_devices_work_does_not_grow_with_the_slice(name):
    two, eight = (lowered_for(name, gpus) for gpus in (2, 8))
    assert hlo.collectives(eight.compile(OPTIONS).as_text()).keys() == {"all-reduce"}
    assert work_of(eight) < 1.02 * work_of(two)


@pytest.mark.parametrize("name", RECIPES)
def test_a_tpu_gathers_and_scatters_no_pixels(name):
    program = program_for(name, compilers.StandIn.for_slice(Slice.named("v5e-1")))
    (traced,) = program.traced.values()
    text = traced.lower(lowering_platforms=("tpu",)).as_text()
    assert "bf16" in text
    # A table's rows or a label's logit take one index for each example, and a pixel takes more.
    indices = re.findall(
        r"stablehlo\.(?:gather|scatter)\".*?: \(tensor<\S+>, tensor<(\S+)>", text, re.S
    )
    most = 2 * ROWS * program.task.config.data.get("window", 1)
    for shape in indices:
        assert math.prod(map(int, shape.split("x")[:-2])) <= most, shape
    assert len(indices) == len(re.findall(r"stablehlo\.(?:gather|scatter)\"", text))


@needs_compiler
@pytest.mark.parametrize("gpu", ["a100-1", "h200-4", "b200-16"])
def test_the_command_plans_for_each_kind_of_gpu(gpu, capsys, tmp_path):
    settings = {"model.units": 16, "model.layers": 1, "data.window": 4}
    flags = ["--config=char_lstm.py", f"--gpu={gpu}", f"--hlo={tmp_path}", *runs.flags(settings)]
    assert runs.run_command("plan", "--json", *flags) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["fits"] and (found["gpu"], found["precision"]) == (gpu, "bfloat16")
    (program,) = tmp_path.iterdir()
    assert 10 < found["kernels_per_step"] < program.read_text().count("\n")
    assert ("all-reduce" in found["collectives"]) == (found["devices"] > 1)
