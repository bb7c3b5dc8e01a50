"""Training upscalers, and what they do to pictures of every kind."""

import itertools
import shlex

import cv2
import jax
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import jaxgan
from jaxgan.errors import UserError
from jaxgan.models.vision import backbones
from jaxgan.tasks.gan.fakes import Examples, Pair
from jaxgan.tasks.gan.terms.term import Context
from jaxgan.tasks.upscaling.data import Crops
from jaxgan.tasks.upscaling.task import UpscalingTask
from tests import runs
from tests.tasks.translation.samples import blobs, write
from tests.tasks.upscaling.test_esrgan_parity import GOLDEN

pytestmark = pytest.mark.usefixtures("one_device")

TINY = {"batch_size": 2, "data.image_size": 24, "augment.crop": 16, "data.holdout": 0.25}
TINY |= {"model.networks": "compact", "model.width": 4, "model.scale": 2, "folding": "literal"}
TINY |= {"model.options": {"convolutions": 0, "critic": "light"}, "log_every": 1}
TINY |= {"perceptual.weight": 0.0, "eval.features": "none", "degradation.kind": "bicubic"}


@pytest.fixture
def photos(tmp_path):
    return str(write(tmp_path / "photos", [blobs(n, 24 + n % 2, 30) for n in range(12)]))


@pytest.fixture(scope="module")
def compact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compact")
    assert runs.run_command("import-torch", GOLDEN / "compact_x4.pth", "--out", folder) == 0
    return folder


def test_the_faithful_recipe_learns_with_no_critic_and_says_how_it_scores(photos, tmp_path):
    settings = TINY | {"data.source": photos, "steps": 200, "log_every": 100, "model.width": 8}
    settings |= {"optimizer.generator_lr": 0.02, "optimizer.warmup_steps": 0}
    jaxgan.train(jaxgan.load_config("upscale.py:faithful", settings), run := tmp_path / "run")
    assert not any(key.startswith("critic") for key in runs.saved_state(run))
    scores = jaxgan.evaluate(run)
    assert (scores["eval/border"], scores["eval/colour_space"]) == (2, "luma (BT.601)")
    assert 36 < scores["eval/psnr"] != scores["eval/psnr_of_bicubic"] > 40  # Nearest has 31.
    assert np.asarray(Image.open(run / "samples/samples_0000200.png")).shape[0] >= 3 * 24


def test_both_stages_run_in_turn_and_resume_exactly(photos, tmp_path):
    settings = TINY | {"data.source": photos, "steps": 6, "pretrain.steps": 2}
    settings |= {"adversarial.wait_steps": 2, "degradation.kind": "mild", "eval.features": "swd"}
    config = jaxgan.load_config("upscale.py", settings)
    jaxgan.train(config, unbroken := tmp_path / "unbroken")
    assert runs.logged(unbroken, "updates/critic") == {3: 1, 4: 2, 5: 3, 6: 4}
    rates = [*runs.logged(unbroken, "learning_rate/generator").values()]
    assert rates == pytest.approx([2e-4, 2e-4, 0, 0, 1e-4, 1e-4])
    assert runs.logged(unbroken, "eval/swd_of_bicubic")[6] > 0
    jaxgan.train(config, run := tmp_path / "run", overrides={"steps": 1})
    jaxgan.train(None, run, overrides={"steps": 6})
    runs.assert_identical(runs.saved_state(run), runs.saved_state(unbroken))


def test_the_printed_command_fine_tunes_an_import_whose_new_critic_first_learns_alone(
    photos, tmp_path, capsys
):
    runs.run_command("import-torch", GOLDEN / "rrdb_x2.pth", "--out", model := tmp_path / "model")
    _, *command, _ = shlex.split(capsys.readouterr().err.splitlines()[-1])
    settings = {key: value for key, value in TINY.items() if not key.startswith("model.")}
    settings |= {"data.source": photos, "steps": 2, "model.critic_width": 2}
    run = tmp_path / "run"
    assert runs.run_command(*command, *runs.flags(settings), "--workdir", run) == 0
    assert runs.logged(run, "updates/critic") == {1: 1, 2: 2}
    before, after = (jax.tree.leaves(jaxgan.load(each).weights) for each in (model, run))
    for each in zip(before, after, strict=True):
        np.testing.assert_allclose(*each, atol=1e-6)


def test_the_perceptual_term_is_vggs_error_before_its_relus():
    settings = TINY | {"perceptual.weight": 1.0, "augment.crop": 32, "data.image_size": 32}
    config = jaxgan.load_config("upscale.py", settings)
    task = UpscalingTask(config, UpscalingTask.assumed_facts(config), runs.first_devices(1))
    (term,) = (each for each in task.builder.step().generator_terms if each.name == "perceptual")
    rng, shapes = np.random.default_rng(0), task.state_shapes["perceptual"]
    player = jax.tree.map(
        lambda x: (rng.random(x.shape, np.float32) - 0.5) / x.shape[-1] ** 0.5, shapes
    )
    real, fake = np.stack([blobs(0, 32, 32), blobs(1, 32, 32)])[:, None] / np.float32(127.5) - 1

    def by_hand(images):
        x, maps = backbones.normalize(127.5 * (images + 1)), []
        for stage in player.stats["frozen"]["params"].values():
            for name in sorted(stage, key=lambda name: int(name.split("_")[1])):
                layout = "NHWC", "HWIO", "NHWC"
                y = jax.lax.conv_general_dilated(
                    x, stage[name]["kernel"], (1, 1), "SAME", dimension_numbers=layout
                )
                x = jax.nn.relu(y := y + stage[name]["bias"])
            maps.append(y)
            x = x.reshape(1, len(x[0]) // 2, 2, -1, 2, x.shape[-1]).max(axis=(2, 4))
        return maps

    pair = Pair(Examples(0 * real, None), Examples(fake, None), jax.random.key(0), target=real)
    found = jax.jit(lambda own: term(Context({"perceptual": own}, pair, None)).value)(player)
    errors = [abs(a - b).mean() for a, b in zip(by_hand(real), by_hand(fake), strict=True)]
    assert found == pytest.approx(np.dot([0.1, 0.1, 1, 1, 1], errors), rel=1e-4)


def test_the_crops_of_real_pairs_lie_over_each_other_on_any_host(tmp_path, monkeypatch):
    small = [blobs(n, 5 + 3 * n, 14) for n in range(6)]  # The first is smaller than a crop.
    large = [np.pad(x.repeat(2, 0).repeat(2, 1), ((0, 1), (0, 0), (0, 0))) for x in small]
    sides = {
        "data.source": write(tmp_path / "a", small),
        "data.target": write(tmp_path / "b", large),
    }
    crops = Crops(
        jaxgan.load_config("upscale.py", TINY | sides | {"data.holdout": 0.0, "augment.turn": True})
    )
    batches = list(itertools.islice(crops.batches(0), 9))
    for batch in batches:
        np.testing.assert_array_equal(batch["input"].repeat(2, 1).repeat(2, 2), batch["target"])
    assert len({row.tobytes() for batch in batches for row in batch["input"]}) > 12
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr("jaxgan.tasks.upscaling.data.host_rank", lambda: 1)
    np.testing.assert_array_equal(next(crops.batches(4))["target"], batches[4]["target"][1:])
    with pytest.raises(UserError, match="a target's sides are 4 times its input's"):
        Crops(jaxgan.load_config("upscale.py", TINY | sides | {"model.scale": 4}))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model.scale": 3}, "model.scale"),
        ({"model.scale": 1}, "leaves a picture as it is"),
        ({"data.fit": "pad"}, "no meaning for an upscaler"),
        ({"adversarial.weight": 0.0, "penalty.r1": 1.0}, "there is no critic"),
        ({"model.networks": "light", "model.options": {}}, "must return one array of shape"),
    ],
)
def test_a_mistake_is_refused(settings, words, photos, tmp_path):
    with pytest.raises(UserError, match=words):
        config = jaxgan.load_config("upscale.py", TINY | {"data.source": photos} | settings)
        jaxgan.train(config, tmp_path / "run")


def test_pictures_keep_their_channels_and_their_depth(compact, tmp_path):
    photo, folder, out = blobs(0, 10, 12), tmp_path / "in", tmp_path / "out"
    grey, deep = photo[..., 0], photo.astype(np.uint16) * 257
    kinds = [photo, grey, np.dstack([photo, grey]), np.dstack([grey, grey]), deep[..., 0]]
    write(folder, kinds)
    cv2.imwrite(str(folder / "p5.png"), deep[..., ::-1])
    assert runs.run_command("translate", compact, folder, "--out", out) == 0
    found = [Image.open(out / f"p{n}.png") for n in range(5)]
    assert [(x.mode, x.size) for x in found] == [
        (x, (48, 40)) for x in ("RGB", "L", "RGBA", "LA", "I;16")
    ]
    colour, plain, clear, both, grey16 = map(np.asarray, found)
    np.testing.assert_array_equal(clear[..., 3], plain)
    np.testing.assert_array_equal(both[..., 1], plain)
    colour16 = cv2.imread(str(out / "p5.png"), cv2.IMREAD_UNCHANGED)[..., ::-1]
    assert abs(colour16 / 257 - colour).max() < 0.51 and abs(grey16 / 257 - plain).max() < 1
    assert len(np.unique(colour16)) > 1000


def test_twelve_bits_in_sixteen_come_back_in_their_range(compact, tmp_path):
    values = blobs(0)[..., 0].astype(np.uint16) * 16
    flags = "--pixel_range=0:4080", "--out", tmp_path / "out.png"
    assert runs.run_command("translate", compact, write(tmp_path / "in", [values]), *flags) == 0
    (wanted,) = jaxgan.load(compact).translate([blobs(0)[..., 0]])
    assert abs(np.asarray(Image.open(tmp_path / "out.png")) / 16 - wanted[..., 0]).max() < 1


def test_a_colour_that_is_hidden_leaves_no_fringe(compact):
    icons = np.zeros((2, 16, 16, 4), np.uint8)
    icons[1, ..., :3] = 255
    icons[:, 4:12, 4:12] = 200, 30, 30, 255
    np.testing.assert_array_equal(*jaxgan.load(compact).translate(icons))


def test_tiles_give_what_one_pass_gives(compact):
    model, photo = jaxgan.load(compact), blobs(0, 70, 45)
    whole, tiled = (model.translate([photo], tile=tile)[0] for tile in (128, 16))
    assert whole.shape == (280, 180, 3) and abs(whole.astype(int) - tiled).max() <= 1


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter")
@pytest.mark.parametrize(
    ("name", "kind"),
    [("rrdb_x2", "stablehlo"), ("compact_x4", "saved_model")]
    + [(name, "litert") for name in ("rrdb_x2", "compact_x4", "cyclegan_G", "pix2pix_G")],
)
def test_each_kind_of_program_is_exported(name, kind, tmp_path):
    runs.run_command("import-torch", GOLDEN / f"{name}.pth", "--out", model := tmp_path / "model")
    jaxgan.export(model, out := tmp_path / "out", kind)
    side = 256 // (loaded := jaxgan.load(out)).task.scale
    photo = blobs(0, side, side)[None]
    if kind == "stablehlo":
        found = jax.export.deserialize((out / "model.stablehlo").read_bytes()).call(photo)
    elif kind == "saved_model":
        found = tf.saved_model.load(str(out))(photo).numpy()
    else:
        found = tf.lite.Interpreter(str(out / "model.tflite")).get_signature_runner()(images=photo)[
            "output"
        ]
    assert abs((found + 1) * 127.5 - loaded.translate(photo)[0]).max() < 0.6


def test_bicubic_scores_what_is_published_on_set5(compact, real_data):
    folder = real_data / "upscaling/Set5"
    settings = {"data.eval_target": str(folder / "HR"), "data.image_size": 512}
    scores = jaxgan.evaluate(compact, folder / "LR", overrides=settings | {"eval.features": "none"})
    assert scores["eval/psnr_of_bicubic"] == pytest.approx(28.43, abs=0.005)
