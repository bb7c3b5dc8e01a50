import jax
import numpy as np
import pytest

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.tasks.language.corpus import evaluation_ids
from jaxgan.tasks.language.task import LanguageTask
from tests.tasks.language.tiny import VERSE, VOCABULARY, seeded_weights, tiny_config


@pytest.fixture
def opened(tmp_path):
    """Gives the config and the training data of a text, and perhaps another to score."""

    def opened(changes=(), text=VERSE * 10, scored=""):
        sources = {}
        for key, content in {"data.source": text, "data.eval_source": scored}.items():
            if content:
                (tmp_path / key).write_text(content, "utf-8")
                sources[key] = str(tmp_path / key)
        config = tiny_config(sources | dict(changes))
        return config, LanguageTask.open_data(config)

    return opened


def spell(ids, data):
    return "".join(data.facts["vocabulary"][each] for each in ids)


def test_the_last_tenth_is_scored_and_never_trained_on(opened):
    config, data = opened({"batch_size": 2000}, text="a" * 90 + "b" * 9 + "\n")
    assert set(spell(next(data.batches(0))["target"].ravel(), data)) == {"a"}
    assert spell(evaluation_ids(config, data.facts), data) == "b" * 9 + "\n"


def test_with_nothing_held_out_there_is_no_evaluation(opened):
    config, data = opened({"data.held_out": 0.0})
    assert spell(data.ids, data) == VERSE * 10
    assert LanguageTask(config, data.facts, Devices.of()).evaluator() is None


def test_another_text_is_scored_in_the_models_vocabulary(opened, caplog):
    config, data = opened(scored="the lazy fox, the fox\n")
    assert spell(data.ids, data) == VERSE * 10
    assert spell(evaluation_ids(config, data.facts), data) == "the lazy fox the fox\n"
    assert "1 of 22 characters" in caplog.text
    assert "',' (U+002C)" in caplog.text


def test_a_text_in_another_script_is_not_scored(opened):
    config, data = opened(scored="Привет, мир.\n")
    with pytest.raises(UserError, match="not in the model's vocabulary"):
        evaluation_ids(config, data.facts)


def test_a_long_text_is_scored_in_part_with_a_notice(opened, caplog):
    config, data = opened({"eval.max_characters": 9})
    assert spell(evaluation_ids(config, data.facts), data) == "the quick"
    assert "first 9 of 45 characters" in caplog.text


def test_the_held_out_part_of_a_changed_text_is_not_guessed(opened):
    _, before = opened()
    config, _ = opened(text=VERSE * 11)
    with pytest.raises(UserError, match="no longer the text"):
        evaluation_ids(config, before.facts)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.window": 405}, r"too short: it leaves 405 characters.*data\.window"),
        ({"eval.prompt": "ROMEO"}, r"config\.eval\.prompt has characters"),
        ({"data.encoding": "utf-9"}, r"config\.data\.encoding"),
        ({"data.encoding": "hex"}, r"config\.data\.encoding"),
        ({"data.held_out": 10.0}, r"config\.data\.held_out"),
        ({"model.dropout": 1.0}, r"config\.model\.dropout"),
        ({"optimizer.schedule": "step"}, r"config\.optimizer\.schedule"),
    ],
)
def test_mistakes_show_before_training(opened, changes, message):
    with pytest.raises(UserError, match=message):
        opened(changes)


@pytest.mark.parametrize(("devices", "batch_size"), [(1, 3), (8, 64)])
def test_scores_equal_those_of_one_pass_over_the_text(opened, devices, batch_size):
    config, data = opened({"eval.span": 7, "eval.context": 45, "eval.batch_size": batch_size})
    task = LanguageTask(config, data.facts, Devices.of(jax.devices()[:devices]))
    weights = seeded_weights(task.network)
    report = task.evaluator().evaluate(task.devices.replicate(weights))

    ids = np.array([VOCABULARY.index(each) for each in "\n" + VERSE])
    logits = np.asarray(jax.jit(task.network.apply)(weights, ids[None, :-1]))[0]
    own = np.take_along_axis(logits, ids[1:, None], 1)
    loss = np.log(np.exp(logits - own).sum(axis=1)).mean()
    ranks = np.sum(logits > own, axis=1)
    expected = {
        "eval/loss": loss,
        "eval/bits_per_character": loss / np.log(2),
        "eval/recall_at_1": np.mean(ranks < 1),
        "eval/recall_at_5": np.mean(ranks < 5),
    }
    assert report.scalars == pytest.approx(expected, abs=1e-5)
    assert report.method["eval/characters"] == len(VERSE)
