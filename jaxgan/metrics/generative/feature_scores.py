"""FID, Inception score, KID and the scores of `manifold`, from a network's features and logits."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from jaxgan.metrics.generative import distances, manifold, streaming
from jaxgan.metrics.generative.measure import Arrays
from jaxgan.metrics.generative.networks import Network


class FeatureScores:
    def __init__(self, network: Network, kept_samples: int, seed: int) -> None:
        self._prefix = f"eval/{network.prefix}"
        self._kept_samples = kept_samples
        self._seed = seed
        self.encoder = network.encoder
        self.goal = f"{self._prefix}fid"
        self.identity = {
            "features": network.name,
            "weights_sha256": network.sha256,
            "network_input_size": network.input_size,
            "kept_samples": kept_samples,
            "seed": seed,
        }

    def summarise(self, encoded: Iterable[Arrays], count: int) -> Arrays:
        moments = streaming.Moments()
        inception_score = streaming.InceptionScore()
        kept = streaming.RandomRows(count, self._kept_samples, self._seed)
        for batch in encoded:
            moments.add(batch["features"])
            kept.add(batch["features"])
            if "logits" in batch:
                inception_score.add(batch["logits"])
        mean, covariance = moments.result()
        return {
            "mean": mean,
            "covariance": covariance,
            "incscore": np.array(inception_score.result()),
            "kept": kept.result(),
            "radii": manifold.squared_radii(kept.result(), self.encoder.devices),
        }

    def against(self, real: Arrays) -> Callable[[Arrays], dict[str, float]]:
        real_gaussian = distances.Gaussian(real["mean"], real["covariance"])
        devices = self.encoder.devices
        wide_radii = manifold.squared_radii(real["kept"], devices, manifold.DENSITY_NEIGHBOURS)

        def score(fake: Arrays) -> dict[str, float]:
            fake_gaussian = distances.Gaussian(fake["mean"], fake["covariance"])
            kid, kid_error = distances.kernel_distance(real["kept"], fake["kept"])
            density, coverage = manifold.density_and_coverage(
                fake["kept"], real["kept"], wide_radii, devices
            )
            scalars = {
                "fid": distances.frechet_distance(real_gaussian, fake_gaussian),
                "incscore": float(fake["incscore"]),
                "real_incscore": float(real["incscore"]),
                "kid": kid,
                "kid_error": kid_error,
                "precision": self._share_covered(fake, by=real),
                "recall": self._share_covered(real, by=fake),
                "density": density,
                "coverage": coverage,
            }
            # One KID block has no error, and weights without logits have no Inception score.
            optional = {"kid_error", "incscore", "real_incscore"}
            return {
                self._prefix + name: value
                for name, value in scalars.items()
                if not (name in optional and math.isnan(value))
            }

        return score

    def _share_covered(self, summary: Arrays, by: Arrays) -> float:
        devices = self.encoder.devices
        return manifold.share_covered(summary["kept"], by["kept"], by["radii"], devices)
