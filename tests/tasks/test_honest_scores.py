"""A score is of what it claims: unseen images, read as training reads them."""

import shutil

import flax.linen as nn
import hypothesis
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st
from PIL import Image

import jaxgan
from jaxgan.data import sources
from jaxgan.data.images.resizing import Preprocess
from jaxgan.errors import UserError
from jaxgan.registry import BACKBONES
from jaxgan.sampling.rendering import Renderer
from jaxgan.tasks import holdout
from tests import runs
from tests.data.samples import encode, write_files
from tests.tasks.classifier.samples import task_for, tiny_config, write_swatches

pytestmark = pytest.mark.usefixtures("one_device")

FASHION = sources.open_source("builtin:fashion_mnist")
TROUSERS, SANDALS = (
    np.stack(list(FASHION.map(Preprocess(16, 1), np.flatnonzero(FASHION.labels == each))))
    for each in (1, 5)
)
GAN = runs.LEAN | {
    "data.image_size": 16,
    "eval.features": "swd",
    "eval.samples": 300,
    "eval.real_samples": 0,
    "eval.batch_size": 100,
}


class Flat(nn.Module):
    def __call__(self, images, train):
        return images.reshape(len(images), -1)


@pytest.fixture
def flat(monkeypatch):
    """Settings for a linear classifier."""
    monkeypatch.setattr(BACKBONES, "added", {})
    jaxgan.register_backbone("flat")(lambda spec: Flat())
    keys = {"model.backbone": "flat", "model.weights": "none", "model.freeze": "none"}
    return keys | {"data.image_size": 8, "augment.min_crop": 1.0, "steps": 60, "eval_early": False}


def draw_from(monkeypatch, pool):
    """Makes every generator return one of `pool[label]`."""
    pool = jnp.asarray(np.stack(pool) / 127.5 - 1, jnp.float32)

    def apply(self, weights, z, labels, rngs=None):
        return pool[labels, (abs(z[:, 0]) * 1e4).astype(int) % pool.shape[1]]

    monkeypatch.setattr(Renderer, "apply", apply)


@hypothesis.given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 2)), min_size=30))
def test_identical_images_stay_on_one_side(examples):
    contents, labels = np.array([*examples, (21, 0), (22, 1), (23, 2)]).T
    for sides in (
        holdout.held_out(labels, contents, 0.3),
        holdout.fold_numbers(labels, contents, 3),
    ):
        assert len({*zip(contents, sides, strict=True)}) == len({*contents})


def test_noise_with_copies_cannot_be_learnt(tmp_path, flat):
    noise = np.random.default_rng(0).integers(256, size=(100, 8, 8, 3), dtype=np.uint8)
    files = {
        f"{'ab'[n % 2]}/{n}{x}.png": encode(noise[n]) for n in range(100) for x in ("", " (1)")
    }
    config = tiny_config(write_files(tmp_path / "photos", files), **flat, **{"data.holdout": 0.3})
    jaxgan.train(config, tmp_path / "run", overrides={"batch_size": 64}, quiet=True)
    assert runs.logged(tmp_path / "run", "accuracy")[60] > 0.9
    assert runs.logged(tmp_path / "run", "eval/accuracy")[60] < 0.7


def test_evaluation_images_that_are_trained_on_are_left_out_and_counted(tmp_path):
    for split in ("train", "test"):
        write_swatches(tmp_path / split, 4)
    shutil.copy(tmp_path / "train/red/00.png", tmp_path / "test/red/again.png")
    source, _, shared = task_for(tiny_config(tmp_path)).scored_images()
    assert (len(source), shared, "test/red/again.png" in source.ids()) == (12, 1, False)
    config = tiny_config(tmp_path, **{"data.eval_source": str(tmp_path / "train")})
    with pytest.raises(UserError, match=r"All the 12 images .* are also trained on"):
        task_for(config).evaluator()


def test_a_text_that_is_trained_on_is_not_scored(tmp_path, capsys):
    book, scored = runs.write_text(tmp_path / "book.txt"), tmp_path / "scored"
    write_files(scored, {"copy.txt": book.read_bytes()})
    check = ["train", "--config=char_lstm.py:quick", "--check", f"--workdir={tmp_path / 'run'}"]
    check += runs.flags({"data.source": book, "data.eval_source": scored})
    assert runs.run_command(*check) == 2
    write_files(scored, {"new.txt": b"the fox"})
    assert runs.run_command(*check) == 0
    assert "against 8 characters" in capsys.readouterr().err


def test_left_and_right_are_told_apart_by_default(tmp_path, flat, capsys):
    arrows = np.random.default_rng(0).integers(60, size=(12, 8, 8), dtype=np.uint8)
    arrows[:, :, :3] += 150
    files = {f"left/{n}.png": encode(x) for n, x in enumerate(arrows)}
    files |= {f"right/{n}.png": encode(x[:, ::-1]) for n, x in enumerate(arrows)}
    config = tiny_config(write_files(tmp_path / "signs", files), **flat, **{"data.holdout": 0.4})
    jaxgan.train(config, tmp_path / "run")
    assert runs.logged(tmp_path / "run", "eval/accuracy")[60] == 1
    said = capsys.readouterr().err
    assert "not augmented" in said and said.count("are held out for evaluation") == 1


def test_an_ensemble_reads_the_images_as_each_of_its_models_does(tmp_path, flat):
    values = np.random.default_rng(0).integers(1000, size=(20, 8, 8), dtype=np.uint16)
    scans = write_files(
        tmp_path / "scans",
        {f"{n % 2}/{n}.png": encode(x + np.uint16(n % 2 * 2500)) for n, x in enumerate(values)},
    )
    for white in (4095, 16383):
        keys = flat | {"data.pixel_range": f"0:{white}", "steps": 5}
        jaxgan.train(tiny_config(scans, **keys), tmp_path / str(white), "train", quiet=True)

    def predicted(*models):
        flags = ["--columns=probabilities", "--out", tmp_path / "out.csv"]
        assert runs.run_command("predict", *(tmp_path / x for x in models), scans, *flags) == 0
        return np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1, usecols=(1, 2))

    mean = (predicted("4095") + predicted("16383")) / 2
    np.testing.assert_allclose(predicted("4095", "16383"), mean, atol=1e-6)


def test_cached_statistics_follow_the_pixel_range(tmp_path):
    deep = TROUSERS[:40, ..., 0].astype(np.uint16) * 16
    write_files(tmp_path, {f"{n}.png": encode(x) for n, x in enumerate(deep)})
    dark, right = (
        jaxgan.evaluate(TROUSERS[:40], tmp_path, features="swd", overrides={"data.pixel_range": x})
        for x in ("0:65535", "0:4080")
    )
    assert dark["eval/swd"] > 1 and right["eval/swd"] == 0
    assert dark["eval/real_fingerprint"] != right["eval/real_fingerprint"]


def test_two_sources_are_compared_at_the_smaller_ones_size():
    large = np.stack([Image.fromarray(x[..., 0]).resize((64, 48)) for x in TROUSERS[:40]])
    for pair in ((TROUSERS[40:80], large), (large, TROUSERS[40:80])):
        assert jaxgan.evaluate(*pair, features="swd")["eval/preprocess"]["size"] == 16


def test_only_copies_count_as_copies():
    train, unseen = SANDALS[:300], SANDALS[300:]
    noisy = (train + np.random.default_rng(0).normal(0, 8, train.shape)).clip(0, 255)
    blurred = (unseen.astype(int) + unseen[::-1] + train.mean(axis=0)) / 3
    kinds = {"noisy": noisy, "mirrored": train[:, :, ::-1], "unseen": unseen, "blurred": blurred}
    scores = {
        k: jaxgan.evaluate(x.astype(np.uint8), train, features="swd") for k, x in kinds.items()
    }
    assert [name for name in scores if "eval/alarm" in scores[name]] == ["noisy", "mirrored"]
    assert scores["unseen"]["eval/nearness"] == pytest.approx(1, abs=0.1)
    assert scores["mirrored"]["eval/copied"] == 1


@pytest.fixture
def lopsided():
    return {
        "images": np.concatenate([TROUSERS[:270], SANDALS[:30]]),
        "labels": [0] * 270 + [1] * 30,
    }


def test_samples_follow_the_references_class_frequencies(tmp_path, monkeypatch, lopsided):
    draw_from(monkeypatch, [TROUSERS[300:], SANDALS[300:]])
    jaxgan.train(runs.tiny_gan(GAN | {"steps": 2}), tmp_path, data=lopsided, quiet=True)
    same_mix = np.concatenate([TROUSERS[300:570], SANDALS[300:330]])
    floor = jaxgan.evaluate(same_mix, lopsided, features="swd")["eval/swd"]
    assert runs.logged(tmp_path, "eval/swd")[2] < 1.5 * floor


def test_a_checkpoint_that_copies_raises_an_alarm_and_is_never_the_best(
    tmp_path, monkeypatch, lopsided, capsys
):
    jaxgan.train(runs.tiny_gan(GAN | {"steps": 2}), tmp_path, data=lopsided, quiet=True)
    with monkeypatch.context() as patch:
        draw_from(patch, [TROUSERS[:270], np.tile(SANDALS[:30], (9, 1, 1, 1))])
        jaxgan.train(None, tmp_path, overrides={"steps": 4}, data=lopsided)
    assert "At step 4: The samples copy the data" in capsys.readouterr().err
    scores, (run,) = runs.logged(tmp_path, "eval/swd"), jaxgan.compare(tmp_path)
    assert scores[4] < scores[2]
    assert (run["best"]["step"], run["alarms"][0]["step"], jaxgan.load(tmp_path).step) == (2, 4, 2)


def test_a_gan_is_scored_on_what_it_holds_out(tmp_path, lopsided):
    config = runs.tiny_gan(GAN | {"steps": 2, "data.holdout": 0.2})
    jaxgan.train(config, tmp_path, data=lopsided, quiet=True)
    (row,) = (each for each in runs.logged(tmp_path) if "eval/swd" in each)
    assert (row["eval/real_samples"], row["eval/real_split"]) == (60, "held out")
    assert jaxgan.compare(tmp_path)[0]["data"]["examples"] == 240


def test_a_gan_on_batches_from_python_is_not_scored_against_its_configs_source(tmp_path):
    class Trousers:
        facts = property(lambda _: {"channels": 1, "class_names": [], "examples": 8})

        def batches(self, start):
            while True:
                yield {"image": TROUSERS[:8], "label": np.zeros(8, np.int32)}

    jaxgan.train(runs.tiny_gan(GAN | {"steps": 2}), tmp_path, data=Trousers(), quiet=True)
    assert not runs.logged(tmp_path, "eval/swd")
    assert jaxgan.evaluate(tmp_path, SANDALS[:50])["eval/real_samples"] == 50


def test_a_stored_run_keeps_the_order_of_its_classes_and_what_it_held_out(tmp_path):
    files = {
        f"{(2, 10)[n % 2]}/{n}.png": encode(TROUSERS[n // 4, ..., 0] + n % 2) for n in range(40)
    }
    config = tiny_config(write_files(tmp_path, files), **{"data.holdout": 0.5})
    new = task_for(config).open_data(config)
    old = new.as_in({"class_names": ["10", "2"]})  # Facts as format 3 has them.
    assert (new.facts["class_names"], old.facts["class_names"]) == (["2", "10"], ["10", "2"])
    as_then = holdout.held_out(old.whole.labels, np.arange(40), 0.5)
    assert old.held_out.positions.tolist() == np.flatnonzero(as_then).tolist()
    assert new.held_out.positions.tolist() != old.held_out.positions.tolist()
