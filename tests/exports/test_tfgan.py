"""Moving over from TF-GAN: its checkpoints and its flags."""

import re
import shlex
import shutil

import numpy as np
import pytest

import jaxgan
from jaxgan.training import run
from tests import runs
from tests.data.records.test_records import prepare
from tests.tasks.gan import golden

pytestmark = [pytest.mark.lengthy, pytest.mark.usefixtures("one_device")]

CHECKPOINT = golden.FOLDER / "sagan_small_ckpt"


def test_an_import_draws_the_originals_images_and_trains_on(tmp_path, capsys):
    workdir = tmp_path / "run"
    assert runs.run_command("import-tfgan", CHECKPOINT, "--out", workdir) == 0
    assert "--config.model.z_dim=16 --config.model.width=4" in capsys.readouterr().err
    model = jaxgan.load(workdir, devices=runs.first_devices(1))
    images = model.generate(z=golden.INPUTS["z"], labels=golden.INPUTS["fake_labels"])
    np.testing.assert_allclose(images, golden.OUTPUTS["fake_eval"], rtol=0, atol=3e-4)

    pixels = np.random.default_rng(0).integers(0, 256, (10, 8, 8, 3), np.uint8)
    np.savez(tmp_path / "data.npz", images=pixels, labels=np.arange(10))
    settings = {"model.z_dim": 16, "model.width": 4, "batch_size": 2, "steps": 101}
    settings |= {"data.source": str(tmp_path / "data.npz"), "average.standing_batches": 1}
    settings |= {"preview_size": 4, "reuse_fakes": True, "folding": "literal"}
    config = jaxgan.load_config("sagan.py", settings)
    jaxgan.train(config, workdir, "train", devices=runs.first_devices(1))
    assert runs.logged(workdir, "updates/critic") == {101: 101}
    before, after = (runs.saved_state(workdir, step) for step in (100, 101))
    name = "generator.optimizer_state.0.nu.dense.kernel"
    assert (after[name] >= 0.998 * before[name]).all() and before[name].min() > 0


def test_other_checkpoints_are_refused_by_name(tmp_path, capsys):
    import tensorflow as tf

    tf.train.Checkpoint(resnet=tf.Variable(1.0)).write(str(tmp_path / "other/model"))
    shutil.copytree(CHECKPOINT, tmp_path / "cut")
    next((tmp_path / "cut").glob("*.data-*")).write_bytes(b"")
    for name, words in {
        "other": "resnet/",
        "cut": "Copy its .index",
        "none": "no TensorFlow",
    }.items():
        assert runs.run_command("import-tfgan", tmp_path / name, "--out", tmp_path / "out") == 2
        assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_examples_command_line_is_understood(monkeypatch, capsys):
    calls = []
    monkeypatch.setattr(run, "train", lambda *args: calls.append(args))
    line = """--model_dir=gs://bucket/run --imagenet_data_dir=gs://bucket/tfds
        --mode=continuous_eval
        --train_batch_size=256 --eval_batch_size=1024 --predict_batch_size=128 --num_eval_steps=49
        --max_number_of_steps=5000 --train_steps_per_eval=250 --z_dim=64 --gf_dim=32 --df_dim 48
        --generator_lr=0.001 --discriminator_lr=0.002 --beta1=0.5 --continuous_eval_timeout_secs=7
        --use_tpu=false --eval_on_tpu --nouse_tpu_estimator --tpu=name --gcp_project=p
        --tpu_zone=z --tpu_iterations_per_loop=500"""
    assert runs.run_command("train", *line.split()) == 0
    ((named, workdir, options),) = calls
    config = jaxgan.load_config(named.fallback, named.overrides)
    assert workdir == "gs://bucket/run"
    assert (options.mode, options.eval_timeout) == ("continuous_eval", 7)
    assert (config.data.data_dir, config.batch_size, config.steps) == (
        "gs://bucket/tfds",
        256,
        5000,
    )
    assert (config.eval.batch_size, config.eval.samples, config.preview_size) == (1024, 50_176, 128)
    assert config.eval_every == config.checkpoint_every == 250
    assert (config.model.z_dim, config.model.width, config.model.critic_width) == (64, 32, 48)
    optimizer = config.optimizer
    assert (optimizer.generator_lr, optimizer.critic_lr, optimizer.beta1) == (0.001, 0.002, 0.5)
    assert capsys.readouterr().err.count("is not needed") == 6


def test_the_tutorials_command_trains_and_scores_once_it_is_made_small(tmp_path, capsys):
    page = (runs.ROOT / "docs/migration.md").read_text().replace("\\\n", "")
    line = re.search(r"^jaxgan (train --use_tpu.*)", page, re.MULTILINE)[1]
    words = shlex.split(line.replace("$STORAGE_BUCKET", str(tmp_path)))
    assert runs.run_command(*words) == 2
    assert "--use_tpu demands a TPU" in capsys.readouterr().err

    prepare(tmp_path / "data", called="imagenet2012")
    small = "--use_tpu=false --max_number_of_steps=2 --train_batch_size=4 --eval_batch_size=2"
    keys = runs.LEAN | {"data.image_size": 16, "model.width": 2, "eval.features": "swd"}
    assert runs.run_command(*words, *small.split(), *runs.flags(keys)) == 0
    assert runs.logged(tmp_path / "logdir", "eval/samples") == {2: 49 * 2}
    assert runs.logged(tmp_path / "logdir", "eval/real_split") == {2: "validation"}
