"""Fine-tunes an ImageNet network: by default DenseNet-201, on Kaggle's flower records.

:quick is a ResNet-18 for a few thousand photos and a laptop. :accurate takes longer, and trains
a head on DINOv2's features.
"""

from ml_collections import ConfigDict

from jaxgan.settings import checks, classifier
from jaxgan.settings.values import Derived


def get_config(variant: str = "") -> ConfigDict:
    checks.variant(variant, "quick", "accurate")
    config = classifier.defaults()
    if not variant:  # A mirrored flower is the same flower, but a mirrored road sign is another.
        source = config.data.get_ref("source")
        config.augment.flip = Derived(lambda name: "tfrecords-jpeg-" in name, source)
    if variant == "quick":
        config.steps = 300
        config.batch_size = 32
        config.log_every = 10
        config.eval_every = 150
        config.checkpoint_every = 50
        config.data.source = "builtin:fashion_mnist"
        config.data.image_size = 160
        config.model.backbone = "resnet18"
        config.model.freeze = "stage2"
        config.augment.min_crop = 0.8
        # The same curve on any data and any number of devices.
        config.rate.replicas = 1
        config.rate.epoch_steps = 100
        config.rate.peak = 3e-3  # These weights are large, and so need large steps.
        config.rate.ramp_epochs = 0.25
        config.rate.hold_epochs = 1.25
        config.rate.decay = 0.1
        config.label_smoothing = 0.1
    if variant == "accurate":
        config.steps = 160
        config.batch_size = 32
        config.log_every = 10
        config.eval_every = 160
        config.checkpoint_every = 40
        config.data.source = "builtin:fashion_mnist"
        config.model.update(backbone="dinov2_small", freeze="backbone")
        config.augment.min_crop = 0.8
        config.rate.update(replicas=1, peak=1e-3)
        config.optimizer.update(schedule="cosine", warmup_steps=10)
        config.label_smoothing = 0.1
    return config
