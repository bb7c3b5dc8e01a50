"""The docs' commands and Python examples run, in the order written, at small sizes."""

import csv
import pathlib
import re
import shlex
import shutil
import zipfile

import flax.linen as nn
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import jaxgan
from jaxgan.cli import commands
from jaxgan.settings import loading
from tests import runs
from tests.data.samples import encode
from tests.extending.conftest import registries_as_they_were  # noqa: F401
from tests.metrics import test_dinov2
from tests.pretrained.timm_files import timm_tensors
from tests.tasks.classifier.samples import (
    COLOURS,
    swatch,
    write_competition,
    write_download,
    write_swatches,
)
from tests.tasks.gan import golden
from tests.tasks.translation import samples

pytestmark = [pytest.mark.lengthy, pytest.mark.usefixtures("one_device")]

PAGES = ["training", "data", "gan", "text", "classifier", "snapshots", "sampling"]
PAGES += ["metrics", "folders", "shapes", "exporting", "stylegan", "designer", "migration", "api"]
PAGES += ["extending", "translation", "upscaling", "icons"]
SYNOPSIS = re.compile(r"\[|\.\.\.|VARIANT|SOURCE|\$TPU_NAME")
LOOP = re.compile(r"^for (\w+) in ([\d ]+); do\n(.*)\ndone", re.MULTILINE)
STAND_INS = {
    "runs/fold?": " ".join(f"runs/fold{fold}" for fold in range(5)),
    "gs://BUCKET/model_dir": str(golden.FOLDER / "sagan_small_ckpt"),
    "gs://BUCKET": "bucket",
    "ffhq.pkl": str(golden.FOLDER / "stylegan2_plain.pkl"),
    "examples/own": f"{runs.ROOT}/examples/own",
    "latest_net_G.pth": str(golden.FOLDER / "translation/cyclegan_G.pth"),
    "RealESRGAN_x4plus.pth": str(golden.FOLDER / "translation/compact_x4.pth"),
    "=noisy --config.data.target=clean": "=photo_jpg --config.data.target=clean",
    "upscaler new_photos": "upscaler photo.jpg",
    "imported photos": "imported photo.jpg",
    "STYLEGAN": "runs/ffhq",
    "--classes pants": "--classes green",
    "shoes,t-shirt": "red,blue",
    "heads.backbone=resnet18": "heads.backbone=resnet18 --config.heads.weights=resnet.safetensors",
    "few_images.py:64 --config.data.source=icons": "few_images.py:quick --config.data.source=icons",
    ":64 --config.data.source=photos --workdir=runs/garments": ":quick "
    "--config.data.source=photos --workdir=runs/garments",
    "few_images.py:64": "few_images.py:64 --config.heads.weights=resnet.safetensors",
    "MODEL": "runs/first",
    "trousers.jpg": "photo.jpg",
    "photo.jpg --classes": "photo.jpg --steps 5 --features pixels --classes",
    "facebook/dinov2-small --config.eval.dinov2_size=112": "dinov2.safetensors --image_size 32 "
    "--config.eval.dinov2_size=28 --config.eval.batch_size=8",
    "--features resnet18": "--features resnet18 --weights resnet.safetensors --image_size 32 "
    "--config.eval.resnet_size=32 --config.eval.batch_size=8",
}
# The README's recipes run as they are, but for these sizes.
SIZES = {
    "gan": {"steps": 2, "batch_size": 4, "data.image_size": 16, "model.width": 2, "model.z_dim": 8}
    | {"eval.samples": 32, "eval.real_samples": 32, "eval.batch_size": 16}
    | {"average.standing_batches": 1},
    "language": {key: value for key, value in runs.TINY_LSTM.items() if key != "model.dropout"},
    "classifier": {"steps": 2, "batch_size": 8, "data.image_size": 32}
    | {"model.weights": "resnet.safetensors"},
}
# The other pages train so often that their models also leave out what is slow to compile.
SMALL = {
    "gan": runs.TINY_GAN
    | SIZES["gan"]
    | {"eval.features": "swd", "reuse_fakes": True, "average.standing_batches": 0}
    | {"model.spectral_norm": "none", "model.critic_spectral_norm": "none"},
    "stylegan2": {"steps": 2, "batch_size": 4, "data.image_size": 8, "model.width": 1}
    | {"eval.features": "none", "augment.kinds": (), "penalty.r1": 0.0, "penalty.path": 0.0}
    | {"folding": "literal", "reuse_fakes": True, "generator_first": False},
    "translation": samples.TINY
    | {"heads.backbone": "", "content.features": 0.0, "reconstruction.features": 0.0},
    "upscaling": {"steps": 2, "batch_size": 2, "data.image_size": 16, "augment.crop": 8}
    | {"pretrain.steps": 0, "adversarial.weight": 0.0, "model.width": 2}
    | {"eval.features": "none", "optimizer.name": "adam"}
    | {"model.options": {"convolutions": 0}, "degradation.kind": "bicubic"},
    "flow": {"steps": 2, "batch_size": 8, "model.width": 2},
    "language": SIZES["language"],
    "classifier": SIZES["classifier"]
    | {"model.backbone": "mean", "model.freeze": "none", "model.weights": ""},
}
NAMES = [a + b + c for a in "ABKM" for b in "aeiou" for c in ("", "la", "na", "ra")]


class Mean(nn.Module):
    def __call__(self, images, train):
        return images.mean(axis=(1, 2))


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
        # Other tests run `plan`, which is slow, and TF-GAN's tutorial.
        if code or (name in commands._COMMANDS and name != "plan" and not SYNOPSIS.search(line)):
            yield code, shlex.split(line, comments=True)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A folder with the files that the docs suppose a reader to have."""
    folder = tmp_path_factory.mktemp("desk")
    for name in ("photos", "new_photos", "flowers/train", "flowers/val", "samples"):
        write_swatches(folder / name, 12)
    (folder / "photo.jpg").write_bytes(encode(swatch(COLOURS["red"])))
    for count, name in enumerate(("book", "plays", "sonnets"), 60):
        (folder / f"{name}.txt").write_text("ROMEO: the quick brown fox\n" * count)
    for first, name in enumerate(("photo_jpg", "monet_jpg")):
        samples.write(folder / name, map(samples.blobs, range(first, 16, 2)), "jpg")
    samples.write(folder / "clean", map(samples.blobs, range(20, 28)))
    for name, side in {"LR": 8, "HR": 32}.items():
        samples.write(folder / "Set5" / name, [samples.blobs(n, side, side) for n in range(3)])
    for first, name in enumerate(("train", "val")):
        samples.write_pairs(folder / "facades" / name, range(first, 8, 2))
    (folder / "opening.txt").write_text("ROMEO: the\n")
    (folder / "names.txt").write_text("\n".join(NAMES))
    (folder / "verse.txt").write_text("Twinkle, twinkle, little bat!\n" * 20)
    (folder / "icons").mkdir()
    for number in range(40):
        icon = np.dstack([samples.blobs(number, 16, 16), np.tri(16, dtype=np.uint8) * 255])
        Image.fromarray(icon).save(folder / f"icons/{number}.png")
    write_download(folder / "download")
    write_competition(folder / "tfrecords-jpeg-224x224")
    safetensors.numpy.save_file(timm_tensors("resnet18"), folder / "resnet.safetensors")
    safetensors.numpy.save_file(test_dinov2.TENSORS, folder / "dinov2.safetensors")
    yield folder
    shutil.rmtree(folder)


def shrink(monkeypatch, sizes):
    """Sizes are made small wherever keys are set, on a recipe or on a stored config."""
    load, customised = jaxgan.load_config, loading.customised

    def load_small(name, overrides=None):
        kind = "stylegan2" if "stylegan2" in str(name) else load(name, overrides).task
        return load(name, dict(overrides or {}) | sizes[kind])

    def keep_small(config, overrides):
        is_stylegan = config.model.get("blocks") == "stylegan2"
        small = sizes["stylegan2" if is_stylegan else config.task]
        return customised(config, {key: x for key, x in overrides.items() if key not in small})

    monkeypatch.setattr(loading, "load_config", load_small)
    monkeypatch.setattr(loading, "customised", keep_small)
    monkeypatch.setattr(jaxgan, "load_config", load_small)


def test_the_readmes_recipes_train_with_all_their_parts(desk, monkeypatch, capsys):
    monkeypatch.chdir(desk)
    shrink(monkeypatch, SIZES)
    for _, words in examples("README"):
        assert runs.run_command(*words) == 0, (words, capsys.readouterr().err)
    for run, keys in {
        "sagan_quick": ["penalty/r1", "penalty/r2", "eval/swd"],
        "photos": ["loss/heads", "loss/generator_features", "loss/generator_pixels", "eval/swd"],
        "char_lstm_quick": ["loss", "eval/loss"],
        "classifier_quick": ["loss", "eval/loss"],
    }.items():
        for key in keys:
            assert min(runs.logged(f"runs/{run}", key).values()) > 0, (run, key)
    assert any(runs.logged("runs/photos", "loss/generator_energy").values())  # It may be negative.
    assert jaxgan.Result("runs/sagan_quick").config.loss == "relativistic"
    assert np.ptp(Image.open("grid.png")) > 0
    shutil.rmtree("runs")


def test_every_other_example_runs(desk, monkeypatch, capsys):
    monkeypatch.chdir(desk)
    shrink(monkeypatch, SMALL)
    jaxgan.register_backbone("mean")(lambda spec, **options: Mean())
    names = {"jaxgan": jaxgan, "photo": swatch(COLOURS["red"])}
    for page in PAGES:
        for code, words in examples(page):
            if code:
                exec(code, names)
            else:
                assert runs.run_command(*words) == 0, (page, words, capsys.readouterr().err)
    made = {path.name for path in pathlib.Path().iterdir()}
    assert made >= {"grid.png", "walk.gif", "submission.csv", "for_tensorflow", "preview.png"}
    assert made >= {"garments.png", "trousers.png", "garments.mp4", "match", "site"}
    assert made >= {"out_of_fold.csv", "images.zip", "painted", "houses", "translated"}
    assert made >= {"larger", "large.png", "for_torch", "trousers_large.png"}
    assert_the_three_jobs_are_finished()


def assert_the_three_jobs_are_finished():
    entry, sample = (rows(name) for name in ("entry.csv", "download/sample_submission.csv"))
    assert [row[0] for row in entry] == [row[0] for row in sample] and entry[0] == sample[0]
    assert {row[1] for row in entry[1:]} <= COLOURS.keys()
    assert rows("mistakes/mistakes.csv")[0] == ["id", "true_label", "label", "confidence"]

    new = {name.strip().lower() for name in lines("new_names.txt")}
    assert len(new) == 20 and new.isdisjoint(map(str.lower, NAMES))
    assert len(lines("poem.txt")) == 8

    with zipfile.ZipFile("icons.zip") as archive:
        icon = Image.open(archive.open("seed0199.png"))
        assert (len(archive.namelist()), icon.size, icon.mode) == (200, (256, 256), "RGBA")
    sheet, loop = Image.open("sprites.png"), Image.open("loop.gif")
    last = sheet.crop((19 * 16, 9 * 16, *sheet.size)).resize((256, 256))
    assert sheet.size == (20 * 16, 10 * 16) and np.array_equal(last, icon)
    assert loop.size == (256, 256) and loop.info["loop"] == 0


def lines(name):
    return pathlib.Path(name).read_text().splitlines()


def rows(name):
    return list(csv.reader(lines(name)))
