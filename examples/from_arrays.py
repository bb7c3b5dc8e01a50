"""A sweep of the learning rate, on images in memory: `python examples/from_arrays.py`."""

import numpy as np

import jaxgan


def shapes(count, size=32):
    """Discs and squares in random places and colours."""
    random = np.random.default_rng(0)
    labels = random.integers(2, size=count)
    y, x = abs(np.mgrid[:size, :size][:, None] / size - random.uniform(0.3, 0.7, (2, count, 1, 1)))
    distance = np.where(labels[:, None, None], np.maximum(x, y), np.hypot(x, y))
    images = (distance < 0.25)[..., None] * random.integers(80, 256, (count, 1, 1, 3))
    return {"images": images.astype(np.uint8), "labels": labels, "class_names": ["disc", "square"]}


def is_hopeless(row):
    """The callback. True ends a run early."""
    return row.get("loss/generator", 0) > 20


def sweep(data, rates, folder):
    """Only the first run compiles. Running the sweep again resumes it."""
    results = {}
    for rate in rates:
        optimizer = {"generator_lr": rate, "critic_lr": rate}
        changes = {"steps": 400, "eval_every": 100, "optimizer": optimizer}
        config = jaxgan.load_config("sagan.py:quick", changes)
        results[rate] = jaxgan.train(config, f"{folder}/{rate:g}", data=data, callback=is_hopeless)
    return results


if __name__ == "__main__":
    results = sweep(shapes(2000), np.geomspace(2e-4, 5e-3, 3), "runs/sweep")
    print(*results.values(), sep="\n")
    scored = [result for result in results.values() if result.best]
    winner = min(scored, key=lambda result: result.best["score"])
    winner.plot().savefig("runs/sweep/curves.png")
    jaxgan.export(winner.best["path"], "runs/sweep/winner")
