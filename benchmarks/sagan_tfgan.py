"""Times TF-GAN's own train op. It runs in TF-GAN's environment, which `speed` makes."""

import argparse
import json
import tempfile
import time
from types import SimpleNamespace

import tensorflow.compat.v1 as tf
from tensorflow_gan.examples.self_attention_estimator import estimator_lib, train_experiment


def train_op(width: int, batch_size: int) -> tf.Operation:
    settings = dict.fromkeys(train_experiment.HParams._fields) | {
        "train_batch_size": batch_size,
        "eval_batch_size": batch_size,
        "predict_batch_size": batch_size,
        "generator_lr": 1e-4,
        "discriminator_lr": 4e-4,
        "beta1": 0.0,
        "gf_dim": width,
        "df_dim": width,
        "num_classes": 1000,
        "z_dim": 128,
        "debug_params": SimpleNamespace(use_tpu=False, eval_on_tpu=False, fake_nets=False),
        "tpu_params": SimpleNamespace(use_tpu_estimator=True),
    }
    hparams = train_experiment.HParams(**settings)
    config = tf.estimator.tpu.RunConfig(model_dir=tempfile.gettempdir())
    networks = (
        train_experiment._get_generator(hparams),
        train_experiment._get_discriminator(hparams),
    )
    estimator = estimator_lib.get_tpu_estimator(*networks, hparams, config)
    rows = 2 * batch_size  # One half for each player's update.
    real = {
        "images": tf.random.uniform([rows, 128, 128, 3], -1, 1),
        "labels": tf.random.uniform([rows], 0, 1000, tf.int32),
    }
    tf.train.get_or_create_global_step()
    noise = tf.random.normal([rows, 128])
    return estimator.model_fn(noise, real, tf.estimator.ModeKeys.TRAIN, config).train_op


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--batch_size", type=int, default=8)
    parser.add_argument("--steps", type=int, default=3)
    args = parser.parse_args()
    tf.disable_eager_execution()
    tf.logging.set_verbosity(tf.logging.ERROR)
    step, seconds = train_op(args.width, args.batch_size), []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(1 + args.steps):
            began = time.perf_counter()
            session.run(step)
            seconds.append(time.perf_counter() - began)
    print(json.dumps({"seconds": seconds[1:]}))


if __name__ == "__main__":
    main()
