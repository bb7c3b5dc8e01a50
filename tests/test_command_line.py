"""What a new user types is understood, or answered with the command that was meant."""

import re
import shlex

import numpy as np
import pytest
from PIL import Image

from jaxgan.cli import commands
from jaxgan.settings import loading
from tests.runs import ROOT, run_command
from tests.tasks.classifier.samples import write_download, write_swatches
from tests.tasks.translation import samples


def test_hyphens_and_underscores_are_alike():
    args = commands._parse(["sample", "M", "--top-k", "3", "--prompt=a-b", "--per-class=2"])
    assert (args.top_k, args.prompt, args.per_class) == (3, "a-b", 2)
    assert commands._parse(["predict", "M", "S", "--out=a-b.csv", "--no_flip"]).flip is False
    args = commands._parse(["train", "--config.data.image-size", "8", "--config.data.source=a-b"])
    assert args.overrides == {"data.image_size": "8", "data.source": "a-b"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train --steps 100", "mean --config.steps?"),
        ("train --data photos", "mean --config.data.source?"),
        ("train --batch-size=4", "mean --config.batch_size?"),
        ("train --work_dir=run", "mean --workdir?"),
        ("sample M --temp 1", "mean --temperature?"),
        ("smaple M", "mean sample?"),
        ("train photos --config=sagan.py", "--config.data.source=photos"),
        ("train sagan.py:quick", "--config=sagan.py:quick"),
        ("train --config=sagan.py --config.nonsense=1", "--list_keys"),
        ("predict M S --out a.csv --first_label=1", "no flag --first_label"),
        ("predict M S --out a.csv --labels_file sample_submission.csv", "with --like"),
        ("predict M S --out a.csv --out_of_fold --split val", "drop --split"),
        ("translate M S --out a --channels 1", "no flag --channels"),
        ("project M a.jpg --out a --features pixels --weights w", "no meaning"),
        ("show M --overwrite", "without --out"),
    ],
)
def test_a_wrong_line_gets_the_right_one(line, words, capsys):
    assert run_command(*line.split()) == 2
    assert words in capsys.readouterr().err


def write_icons(folder):
    Image.fromarray(np.zeros((8, 8, 4), np.uint8)).save(folder / "clear.png")


def write_two_sets(folder):
    for name in ("trainA", "trainB"):
        samples.write(folder / name, map(samples.blobs, range(2)))


@pytest.mark.parametrize(
    ("write", "recipe", "channels"),
    [
        (lambda folder: write_swatches(folder, 2), "few_images.py:64", None),
        (write_icons, "few_images.py:64", "4"),
        (write_download, "classifier.py:quick", None),
        (write_two_sets, "cyclegan.py:quick", None),
        (lambda folder: samples.write_pairs(folder / "train", range(2)), "pix2pix.py:quick", None),
        (lambda folder: (folder / "poems.txt").write_text("Hark"), "char_lstm.py:quick", None),
    ],
)
def test_a_folder_leads_to_its_recipe(tmp_path, capsys, write, recipe, channels):
    (folder := tmp_path / "my $(data)").mkdir()
    write(folder)
    for given in (folder, f"--config.data.source={folder}"):
        assert run_command("train", given) == 2
        args = commands._parse(shlex.split(re.search("  jaxgan (.*)", capsys.readouterr().err)[1]))
        assert (args.config, args.overrides.get("data.channels")) == (recipe, channels)
        assert loading.load_config(args.config, args.overrides).data.source == str(folder)


def test_help_has_examples_and_keys_can_be_listed(capsys):
    assert run_command("help") == run_command("help", "train") == 0
    said = capsys.readouterr().out
    assert "translate" in said and "--config.data.source=photos" in said and "gf_dim" not in said
    assert run_command("train", "--config=cyclegan.py:quick", "--config.seed=5", "--list-keys") == 0
    assert "--config.seed=5\n" in capsys.readouterr().out


def test_no_message_cites_a_page_that_a_wheel_lacks():
    assert [
        x.name for x in ROOT.glob("jaxgan/**/*.py") if re.search(r"docs/\w+\.md", x.read_text())
    ] == []
