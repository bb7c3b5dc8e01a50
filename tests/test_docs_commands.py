"""The docs' commands and Python examples run, in the order written, at small sizes."""

import pathlib
import re
import shlex
import shutil

import pytest
import safetensors.numpy

import jaxgan
from jaxgan.cli import commands
from jaxgan.settings import loading
from tests import runs
from tests.data.samples import encode
from tests.extending.conftest import registries_as_they_were  # noqa: F401
from tests.metrics import test_dinov2
from tests.pretrained.timm_files import timm_tensors
from tests.tasks.classifier.samples import COLOURS, swatch, write_competition, write_swatches
from tests.tasks.gan import golden

pytestmark = pytest.mark.lengthy

PAGES = ["README", "training", "data", "gan", "text", "classifier", "snapshots", "sampling"]
PAGES += ["metrics", "folders", "shapes", "exporting", "stylegan", "designer", "migration", "api"]
PAGES += ["extending"]
SYNOPSIS = re.compile(r"\[|\.\.\.|VARIANT|SOURCE")
LOOP = re.compile(r"^for (\w+) in ([\d ]+); do\n(.*)\ndone", re.MULTILINE)
STAND_INS = {
    "runs/fold?": " ".join(f"runs/fold{fold}" for fold in range(5)),
    "gs://BUCKET/model_dir": str(golden.FOLDER / "sagan_small_ckpt"),
    "gs://BUCKET": "bucket",
    "ffhq.pkl": str(golden.FOLDER / "stylegan2_plain.pkl"),
    "examples/own": f"{runs.ROOT}/examples/own",
    "STYLEGAN": "runs/ffhq",
    "image_height=64 --config.data.image_width=48": "image_height=16 --config.data.image_width=12",
    "--classes pants": "--classes green",
    "shoes,t-shirt": "red,blue",
    "heads.backbone=resnet18": "heads.backbone=resnet18 --config.heads.weights=resnet.safetensors",
    "few_images.py:64": "few_images.py:64 --config.heads.weights=resnet.safetensors",
    "MODEL": "runs/first",
    "trousers.jpg": "photo.jpg",
    "photo.jpg --classes": "photo.jpg --steps 5 --features pixels --classes",
    "facebook/dinov2-small --config.eval.dinov2_size=112": "dinov2.safetensors --image_size 32 "
    "--config.eval.dinov2_size=28 --config.eval.batch_size=8",
    "--features resnet18": "--features resnet18 --weights resnet.safetensors --image_size 32 "
    "--config.eval.resnet_size=32 --config.eval.batch_size=8",
}
SMALL = {
    "gan": runs.TINY_GAN
    | {"steps": 2, "data.image_size": 32, "eval.features": "swd", "reuse_fakes": True}
    | {"model.spectral_norm": "none", "model.critic_spectral_norm": "none"},
    "stylegan2": {"steps": 2, "batch_size": 8, "data.image_size": 8, "model.width": 1}
    | {"eval.features": "none", "augment.kinds": (), "penalty.r1": 0.0, "penalty.path": 0.0}
    | {"folding": "literal", "reuse_fakes": True, "generator_first": False},
    "flow": {"steps": 2, "batch_size": 8, "model.width": 2},
    "language": runs.TINY_LSTM | {"steps": 2},
    "classifier": {"steps": 2, "batch_size": 8, "data.image_size": 32}
    | {"model.backbone": "resnet18", "model.weights": "resnet.safetensors"}
    | {"model.freeze": "backbone"},
}


def examples(page):
    """Each command in a block or at the start of a table's row, and each block of Python."""
    path = runs.ROOT / ("README.md" if page == "README" else f"docs/{page}.md")
    text = path.read_text().replace("\\\n", "").replace("python -m jaxgan.main", "jaxgan train")
    for placeholder, value in STAND_INS.items():
        text = text.replace(placeholder, value)
    text = LOOP.sub(lambda m: "\n".join(m[3].replace(f"${m[1]}", n) for n in m[2].split()), text)
    pattern = r"```python\n((?s:.*?))```|(?:^ *|^\| `|&& )jaxgan ([a-z-]+ [^`\n]*)"
    for code, line in re.findall(pattern, text, re.MULTILINE):
        name = line.partition(" ")[0]
        # tests/training/test_plan.py runs `plan`, which is slow.
        if code or (name in commands._COMMANDS and name != "plan" and not SYNOPSIS.search(line)):
            yield code, shlex.split(line, comments=True)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A folder with the files that the docs suppose a reader to have."""
    folder = tmp_path_factory.mktemp("desk")
    for name in ("photos", "new_photos", "flowers/train", "flowers/val", "samples"):
        write_swatches(folder / name, 12)
    (folder / "photo.jpg").write_bytes(encode(swatch(COLOURS["red"])))
    for name in ("book", "plays", "sonnets"):
        (folder / f"{name}.txt").write_text("ROMEO: the quick brown fox\n" * 60)
    (folder / "opening.txt").write_text("ROMEO: the\n")
    write_competition(folder / "tfrecords-jpeg-224x224")
    safetensors.numpy.save_file(timm_tensors("resnet18"), folder / "resnet.safetensors")
    safetensors.numpy.save_file(test_dinov2.TENSORS, folder / "dinov2.safetensors")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def small_configs(monkeypatch):
    """Sizes are made small wherever keys are set, on a recipe or on a stored config."""
    load, customised = jaxgan.load_config, loading.customised

    def load_small(name, overrides=None):
        kind = "stylegan2" if "stylegan2" in str(name) else load(name, overrides).task
        return load(name, dict(overrides or {}) | SMALL[kind])

    def keep_small(config, overrides):
        is_stylegan = config.model.get("blocks") == "stylegan2"
        small = SMALL["stylegan2" if is_stylegan else config.task]
        return customised(config, {key: x for key, x in overrides.items() if key not in small})

    monkeypatch.setattr(loading, "load_config", load_small)
    monkeypatch.setattr(loading, "customised", keep_small)
    monkeypatch.setattr(jaxgan, "load_config", load_small)


def test_every_example_runs(desk, monkeypatch, capsys):
    monkeypatch.chdir(desk)
    names = {"jaxgan": jaxgan, "photo": swatch(COLOURS["red"])}
    for page in PAGES:
        for code, words in examples(page):
            if code:
                exec(code, names)
            else:
                assert runs.run_command(*words) == 0, (page, words, capsys.readouterr().err)
    made = {path.name for path in pathlib.Path().iterdir()}
    assert made >= {"grid.png", "walk.gif", "submission.csv", "for_tensorflow", "preview.png"}
    assert made >= {"portraits.png", "trousers.png", "garments.mp4", "match", "site"}
    assert "out_of_fold.csv" in made
