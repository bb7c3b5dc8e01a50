"""The keys under `eval.` that say how generated images are scored."""

from ml_collections import ConfigDict

from jaxgan.settings import checks

RESNETS = ("resnet18", "resnet50")
NETWORKS = ("inception", "dinov2", *RESNETS)
FEATURES = (*NETWORKS, "swd", "none")
MIN_SAMPLES = 2  # A covariance needs two.


def defaults() -> ConfigDict:
    settings = ConfigDict()
    settings.features = "inception"
    settings.weights = ""
    settings.samples = 50_000
    settings.real_samples = 0
    settings.kept_samples = 10_000
    settings.batch_size = 0
    settings.resnet_size = 224
    settings.dinov2_size = 224
    settings.seed = 0
    return settings


def check(config: ConfigDict) -> None:
    checks.one_of(config, FEATURES, "eval.features")
    checks.at_least(config, MIN_SAMPLES, "eval.samples")
    checks.require(
        config,
        lambda count: count == 0 or count >= MIN_SAMPLES,
        f"0 (all of them) or at least {MIN_SAMPLES}",
        "eval.real_samples",
    )
    checks.within(config, MIN_SAMPLES, 100_001, "eval.kept_samples")
    checks.at_least(config, 0, "eval.batch_size")
    checks.within(config, 32, 1025, "eval.resnet_size")
    sides = range(14, 519, 14)
    checks.require(config, sides.__contains__, "a multiple of 14, up to 518", "eval.dinov2_size")
    checks.within(config, 0, 2**31, "eval.seed")
