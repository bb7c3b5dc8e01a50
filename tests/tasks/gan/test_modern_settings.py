"""The recipes of StyleGAN2 and R3GAN follow the image size, and mistakes in them are named."""

import copy
import pickle

import pytest

import jaxgan
from jaxgan.settings import loading
from jaxgan.tasks.gan.task import GanTask
from tests import runs
from tests.tasks.gan import golden


def task(name, overrides):
    config = jaxgan.load_config(name, overrides)
    return GanTask(config, {"class_names": [], "channels": 3}, runs.first_devices(1))


@pytest.mark.parametrize(
    ("name", "size", "wanted"),
    [
        ("stylegan2.py", 256, {"batch_size": 64, "penalty.r1": 0.2048, "steps": 390_625}),
        ("stylegan2.py", 1024, {"optimizer.critic_lr": 0.002, "average.half_life": 10_000}),
        ("r3gan.py", 32, {"batch_size": 512, "penalty.r2": 0.005, "augment.strength": 0.55}),
        ("r3gan.py", 64, {"batch_size": 256, "penalty.r1": 0.2, "average.half_life": 500_000}),
        ("r3gan.py", 256, {"penalty.r1": 15, "penalty.r2": 15, "augment.strength": 0.3}),
    ],
)
def test_the_published_values(name, size, wanted):
    found = loading.flatten(jaxgan.load_config(name, {"data.image_size": size}))
    assert {key: found[key] for key in wanted} == pytest.approx(wanted)


def test_a_derived_setting_follows_its_own_copy_until_it_is_set():
    config = jaxgan.load_config("stylegan2.py")
    other = copy.deepcopy(config)
    other.data.image_height = 128
    assert (config.penalty.r1, other.penalty.r1) == pytest.approx((0.2048, 0.1024))
    other.penalty.r1 = 3.0
    other.batch_size = 8
    assert (other.penalty.r1, other.average.half_life) == (3.0, 2500)
    assert pickle.loads(pickle.dumps(other)) == copy.deepcopy(other) == other


@pytest.mark.parametrize(
    ("name", "updates"),
    [
        ("stylegan2.py", ["generator reads", "path/4", "critic", "penalty/16", "average"]),
        ("stylegan2.py:cifar", ["generator reads", "critic", "penalty/16"]),
        ("r3gan.py", ["penalised critic reads", "generator reads"]),
    ],
)
def test_the_schedules(name, updates):
    assert updates == [
        each.name + " reads" * each.reads_batch + f"/{each.every}" * (each.every > 1)
        for each in task(name, {}).schedule()
    ]


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("stylegan2.py:finetune", {}, "config.warm_start is ''"),
        ("stylegan2.py", {"batch_size": 6}, "groups of 4, which do not divide its batch of 6"),
        ("stylegan2.py", {"model.options.critic": "skip"}, "resnet or orig"),
        ("stylegan2.py", {"model.options.w_dim": 0.5}, "w_dim is 0.5, but must be a whole"),
        ("stylegan2.py", {"model.options.channel_base": 128}, "at least 256"),
        ("stylegan2.py", {"model.options.depth": 2}, "Its options are: w_dim"),
        ("stylegan2.py", {"augment.kinds": "translation"}, "blit, colour, cutout, geometry"),
        ("r3gan.py", {"model.options.group_width": 10}, "groups of 10 do not divide"),
        ("r3gan.py", {"penalty.path": 2.0}, "needs a generator with styles"),
    ],
)
def test_mistakes(name, overrides, message):
    with pytest.raises(jaxgan.UserError, match=message):
        task(name, overrides).schedule()


def test_a_snapshot_is_fine_tuned_from_and_not_trained_in(tmp_path, capsys):
    snapshot = golden.FOLDER / "stylegan2_plain.pkl"
    assert runs.run_command("import-stylegan", snapshot, "--out", tmp_path / "in") == 0
    check = ["train", "--check", "--config.data.source=builtin:fashion_mnist"]
    warm = ["--config=stylegan2.py:finetune", f"--config.warm_start={tmp_path / 'in'}"]
    assert runs.run_command(*check, *warm, f"--workdir={tmp_path / 'new'}") == 0
    assert runs.run_command(*check, *warm, f"--workdir={tmp_path / 'in'}") == 2
    assert "is an imported snapshot" in capsys.readouterr().err
