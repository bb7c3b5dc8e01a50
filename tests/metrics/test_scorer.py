import hashlib
import json
import pathlib
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy
from ml_collections import ConfigDict
from PIL import ImageFilter

from jaxgan.data.batches import evaluation_batches
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import open_source
from jaxgan.devices import Devices
from jaxgan.display import pictures
from jaxgan.errors import UserError
from jaxgan.metrics.generative import cache as cache_module
from jaxgan.metrics.generative.networks import load_network
from jaxgan.metrics.generative.scorer import Scorer
from jaxgan.metrics.generative.wasserstein import SlicedWasserstein
from jaxgan.settings import scoring
from tests.metrics import seeded

SMALL = Preprocess(8, 3)
REAL, FAKE = seeded.images(45, 8), seeded.images(37, 8, seed=1) // 2


def mesh(count):
    return Devices.of(jax.devices()[:count])


def settings(**changes):
    return ConfigDict({**scoring.defaults(), "features": "swd", "resnet_size": 32, **changes})


def make_scorer(real, preprocess=SMALL, devices=1, **changes):
    return Scorer(settings(**changes), real, preprocess, mesh(devices))


def score(scorer, images, devices=1):
    """As a generator would deliver them, except that every row past the count is poison."""
    padding = [(0, -len(images) % scorer.batch_size)] + [(0, 0)] * 3
    floats = np.pad(np.float32(images) / 127.5 - 1, padding, constant_values=np.nan)
    batches = map(mesh(devices).scatter, np.split(floats, len(floats) // scorer.batch_size))
    return scorer.score(batches, len(images))


def blurred(images, radius):
    blur = ImageFilter.GaussianBlur(radius)
    return np.stack([pictures.to_pillow(x).filter(blur) for x in images]).reshape(images.shape)


def noisy(images, deviation):
    noise = np.random.default_rng(0).normal(0, deviation, images.shape)
    return np.clip(images + noise, 0, 255).astype(np.uint8)


def assert_damage_shows_in_order(real, others, preprocess):
    images = next(evaluation_batches(others, preprocess, batch_size=len(others)))["image"]
    scorer = make_scorer(real, preprocess, batch_size=100)
    clean = score(scorer, images).scalars[scorer.goal]
    for damage, amounts in ((blurred, (1, 2, 4)), (noisy, (30, 60, 120))):
        slight, medium, heavy = (score(scorer, damage(images, x)).scalars for x in amounts)
        assert 2 * clean < slight[scorer.goal] < medium[scorer.goal] < heavy[scorer.goal]


def test_swd_ranks_damage_to_the_packaged_images():
    source = open_source("builtin:fashion_mnist")
    order = np.random.default_rng(0).permutation(len(source))
    real, others = source.subset(order[:500]), source.subset(order[500:1000])
    assert_damage_shows_in_order(real, others, Preprocess(28, 1))


def test_swd_ranks_damage_to_photos(real_data):
    source = open_source(str(real_data / "flowers/val"))
    real, others = (source.subset(np.arange(first, len(source), 2)) for first in (0, 1))
    assert_damage_shows_in_order(real, others, Preprocess(32, 3))


@pytest.mark.parametrize(("size", "scales"), [(4, [4]), (15, [15, 7]), (32, [32, 16, 8])])
def test_swd_is_zero_for_the_same_images_at_any_size(size, scales, source_of):
    real = source_of(seeded.images(5, size))
    scalars = make_scorer(real, Preprocess(size, 3)).score_source(real).scalars
    assert scalars == {"eval/swd": 0, **{f"eval/swd_{each}px": 0 for each in scales}}


def test_swd_is_finite_against_blank_images(source_of):
    assert 0 < score(make_scorer(source_of(0 * REAL)), FAKE).scalars["eval/swd"] < np.inf


def test_swd_follows_from_the_seed_and_not_from_the_devices_or_batches(source_of, cache):
    real = source_of(REAL)
    expected = score(make_scorer(real), FAKE).scalars
    shutil.rmtree(cache)
    sharded = make_scorer(real, devices=8, batch_size=10)
    assert sharded.batch_size == 16
    assert score(sharded, FAKE, devices=8).scalars == pytest.approx(expected, rel=1e-4)
    assert score(make_scorer(real, seed=1), FAKE).scalars != pytest.approx(expected, rel=1e-4)


def test_samples_score_as_their_saved_files_do_to_the_last_row(source_of):
    scorer = make_scorer(source_of(REAL))
    scores = score(scorer, FAKE + 0.3)
    assert scores == scorer.score_source(source_of(FAKE))
    assert scores.scalars != score(scorer, np.concatenate([FAKE[:-1], REAL[:1]])).scalars


def test_no_batch_is_drawn_beyond_the_count(source_of):
    scorer = make_scorer(source_of(REAL))
    batch = mesh(1).scatter(np.zeros((32, 8, 8, 3), np.float32))
    batches = iter([batch] * 3)
    scorer.score(batches, 64)
    assert len(list(batches)) == 1
    with pytest.raises(ValueError, match="Expected 33 images, but the batches held 32"):
        scorer.score([batch], 33)


def test_resnet_scores_of_grey_images_are_named_recorded_and_alike_on_1_and_8_devices(
    source_of, resnet_weights, cache
):
    real, grey = source_of(REAL[..., :1]), Preprocess(8, 1)
    chosen = {"features": "resnet18", "weights": resnet_weights, "kept_samples": 30}
    scorer = make_scorer(real, grey, batch_size=8, **chosen)
    scores = score(scorer, FAKE[..., :1])
    names = (
        "fid",
        "incscore",
        "real_incscore",
        "kid",
        "precision",
        "recall",
        "density",
        "coverage",
    )
    assert list(scores.scalars) == [f"eval/resnet18_{name}" for name in names]
    assert scorer.goal == "eval/resnet18_fid"
    assert abs(scorer.score_source(real).scalars[scorer.goal]) < 1e-5 * scores.scalars[scorer.goal]
    assert json.loads(json.dumps(scores.details)) == {
        "eval/features": "resnet18",
        "eval/weights_sha256": hashlib.sha256(
            pathlib.Path(resnet_weights).read_bytes()
        ).hexdigest(),
        "eval/network_input_size": 32,
        "eval/kept_samples": 30,
        "eval/seed": 0,
        "eval/samples": 37,
        "eval/real_samples": 45,
        "eval/real_split": real.split,
        "eval/real_fingerprint": real.fingerprint,
        "eval/preprocess": {"size": 8, "channels": 1, "resize": "antialias"},
    }
    shutil.rmtree(cache)
    sharded = score(make_scorer(real, grey, 8, batch_size=16, **chosen), FAKE[..., :1], 8)
    assert sharded.scalars == pytest.approx(scores.scalars, rel=1e-4)


def test_other_weights_miss_the_cache_and_need_no_last_layer(
    source_of, resnet_weights, cache, tmp_path
):
    tensors = safetensors.numpy.load_file(resnet_weights)
    del tensors["fc.weight"], tensors["fc.bias"]
    safetensors.numpy.save_file(tensors, tmp_path / "headless.safetensors")
    real = source_of(REAL[:30, ..., :1])
    whole, headless = (
        make_scorer(real, Preprocess(8, 1), features="resnet18", weights=weights, batch_size=8)
        .score_source(real)
        .scalars
        for weights in (resnet_weights, str(tmp_path / "headless.safetensors"))
    )
    assert set(whole) - set(headless) == {"eval/resnet18_incscore", "eval/resnet18_real_incscore"}
    assert len(list(cache.iterdir())) == 2


@pytest.mark.parametrize("features", ["swd", "resnet18"])
def test_the_devices_share_the_work(features, resnet_weights):
    def flops(devices):
        if features == "swd":
            encoder = SlicedWasserstein((16, 16), 3, 0, devices).encoder
        else:
            chosen = settings(features=features, weights=resnet_weights)
            encoder = load_network(chosen, devices).encoder
        # Each CPU device transforms the kernels for itself, which only a large batch outweighs.
        lowered = encoder.jitted.lower(encoder.variables, devices.scatter(seeded.images(2048, 16)))
        return lowered.compile().cost_analysis()["flops"]

    assert flops(mesh(8)) < flops(mesh(1)) / 7


def test_a_subset_of_a_sorted_source_is_drawn_from_all_of_it(source_of):
    dark, light = seeded.images(100, 8) // 4, 255 - seeded.images(100, 8) // 4
    both = source_of(np.concatenate([dark, light]))
    scorer = make_scorer(both, real_samples=100, samples=120)
    scores = scorer.score_source(both)
    assert (scores.details["eval/real_samples"], scores.details["eval/samples"]) == (100, 120)
    assert scores.scalars["eval/swd"] < scorer.score_source(source_of(dark)).scalars["eval/swd"] / 4


def test_real_images_are_read_once_even_if_they_move(source_of, monkeypatch):
    expected = score(make_scorer(source_of(REAL)), FAKE)
    moved = source_of(REAL)
    monkeypatch.setattr(
        moved.reader, "batches", lambda *_: pytest.fail("read the real images again")
    )
    assert score(make_scorer(moved), FAKE) == expected


def test_whatever_changes_the_statistics_misses_the_cache(source_of, cache, monkeypatch):
    real = source_of(REAL)
    for scorer in (
        make_scorer(real),
        make_scorer(source_of(REAL // 2)),
        make_scorer(real, Preprocess(8, 3, "tfgan")),
        make_scorer(real, real_samples=20),
        make_scorer(real, seed=1),
    ):
        score(scorer, FAKE)
    monkeypatch.setattr(cache_module, "FORMAT_VERSION", cache_module.FORMAT_VERSION + 1)
    score(make_scorer(real), FAKE)
    assert len(list(cache.iterdir())) == 6


@pytest.mark.parametrize("features", scoring.NETWORKS)
def test_missing_weights_are_reported_at_once_with_the_cures(features, source_of, tmp_path):
    cures = r"(?s)absent\.pth.*--config\.eval\.weights.*swd.*--mode=train"
    with pytest.raises(UserError, match=cures):
        make_scorer(source_of(REAL), features=features, weights=str(tmp_path / "absent.pth"))


def test_building_a_scorer_compiles_nothing(source_of, resnet_weights, caplog):
    real = source_of(REAL)
    with jax.log_compiles():
        make_scorer(real, features="resnet18", weights=resnet_weights)
        scorer = make_scorer(real)
        assert "Compiling" not in caplog.text
        scorer.score_source(real)
        assert "Compiling" in caplog.text


def test_what_cannot_be_scored_is_refused(source_of):
    scorer = make_scorer(source_of(REAL))
    diverged = np.float32(FAKE)
    diverged[3, 0, 0, 0] = np.nan
    with pytest.raises(UserError, match="diverged"):
        score(scorer, diverged)
    with pytest.raises(UserError, match=r"shape \(8, 8, 1\)"):
        score(scorer, FAKE[..., :1])
    with pytest.raises(UserError, match="at least 2 samples"):
        score(scorer, FAKE[:1])
    with pytest.raises(UserError, match=r"images\d\.npz has 1 image"):
        make_scorer(source_of(REAL[:1]))
    with pytest.raises(UserError, match="nothing to score with"):
        make_scorer(source_of(REAL), features="none")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("features", "vgg"),
        ("samples", 1),
        ("real_samples", 1),
        ("real_samples", -1),
        ("kept_samples", 10**6),
        ("batch_size", -8),
        ("resnet_size", 0),
        ("dinov2_size", 100),
        ("seed", -1),
    ],
)
def test_a_bad_setting_is_named(key, value):
    scoring.check(ConfigDict({"eval": scoring.defaults()}))
    with pytest.raises(UserError, match=rf"config\.eval\.{key} is"):
        scoring.check(ConfigDict({"eval": settings(**{key: value})}))
