"""The character LSTM's keys. The defaults are the recipe of the TPUEstimator notebook."""

from ml_collections import ConfigDict

from jaxgan.settings import checks, limits, shared

MAX_SAMPLE_LENGTH = 1_000_000
MAXIMA = {"data.window": 65_536, "model.units": 32_768, "model.layers": 100}
MAXIMA |= {"eval.span": 1_000_000, "eval.context": 1_000_000}


def defaults() -> ConfigDict:
    config = shared.defaults("language", steps=2000, batch_size=1024)
    config.eval_every = 500
    config.sample_every = 500
    config.checkpoint_every = 500
    config.data = shared.group(
        source="",
        eval_source="",
        encoding="auto",
        text_column="",
        held_out=0.1,
        window=100,
    )
    config.model = shared.group(units=1024, layers=2, dropout=0.0, embedding_gain=1.0)
    config.optimizer = shared.group(
        name="adam",
        learning_rate=1e-3,
        schedule="constant",
        warmup_steps=0,
        beta1=0.9,
        beta2=0.999,
        epsilon=1e-8,
        weight_decay=0.0,
        clip_norm=0.0,
    )
    config.eval = shared.group(
        batch_size=64,
        max_characters=1_000_000,
        span=800,
        context=200,
        prompt="",
        sample_length=500,
        temperature=1.0,
    )
    return config


def check(config: ConfigDict) -> None:
    shared.check_schedule(config)
    checks.at_least(config, 1, "data.window", "model.units", "model.layers")
    checks.at_least(config, 1, "eval.batch_size", "eval.max_characters", "eval.span")
    checks.at_least(config, 0, "eval.context", "eval.temperature")
    checks.at_least(config, 0, "optimizer.weight_decay", "optimizer.clip_norm")
    checks.positive(config, "optimizer.learning_rate", "optimizer.epsilon", "model.embedding_gain")
    checks.within(config, 0, 1, "data.held_out", "model.dropout")
    checks.within(config, 0, 1, "optimizer.beta1", "optimizer.beta2")
    checks.within(config, 1, MAX_SAMPLE_LENGTH + 1, "eval.sample_length")
    checks.one_of(config, ("adam", "muon"), "optimizer.name")
    checks.require(
        config, _is_encoding, "'auto' or a text encoding such as 'cp1251'", "data.encoding"
    )
    ids = config.eval.batch_size * (config.eval.span + config.eval.context)
    keys = ["eval.batch_size", "eval.span", "eval.context"]
    limits.check_bytes(8 * ids, "An evaluation batch", keys)


def _is_encoding(name: str) -> bool:
    try:
        "a".encode("utf-8" if name == "auto" else name)
    except (LookupError, ValueError):
        return False
    return True
