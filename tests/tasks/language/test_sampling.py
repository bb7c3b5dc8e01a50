import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st

from jaxgan.cli.samples.texts import SEPARATOR, write_texts
from jaxgan.errors import UserError
from jaxgan.tasks.language.copying import KnownText
from jaxgan.tasks.language.prompts import in_vocabulary
from tests.tasks.language.tiny import VOCABULARY, seeded_weights, tiny_task


@pytest.fixture(scope="module")
def model():
    task = tiny_task(devices=2)
    return task.model(task.devices.replicate(seeded_weights(task.network, scale=0.5)))


def with_fixed_logits(model, logits):
    layer = {"kernel": np.zeros((32, len(VOCABULARY)), np.float32), "bias": np.float32(logits)}
    weights = {"params": {**model.weights["params"], "logits": layer}}
    return model.task.model(model.task.devices.replicate(weights))


def ranks(model, text):
    """How many characters were likelier than each, when all before it is read in one pass."""
    ids = np.array([VOCABULARY.index(each) for each in "\n" + text])
    logits = np.asarray(jax.jit(model.network.apply)(model.weights, ids[None, :-1]))[0]
    return np.sum(logits > np.take_along_axis(logits, ids[1:, None], 1), axis=1)


def test_a_sample_is_the_prompt_and_as_many_characters_as_asked(model):
    for length in (0, 1, 251):
        text = model.sample("dög ", length=length)
        assert text.startswith("dög ")
        assert len(text) == 4 + length


def test_the_seed_fixes_the_text_whatever_its_length(model):
    assert model.sample(length=200, seed=1).startswith(model.sample(length=50, seed=1))
    assert model.sample(length=50, seed=1) != model.sample(length=50, seed=2)


def test_the_state_is_carried_through_the_prompt_and_the_draws(model):
    text = model.sample("the fox", length=60, temperature=0)
    assert not ranks(model, text)[7:].any()
    assert model.sample("the fox", length=60, top_k=1, seed=5) == text


def test_top_k_draws_from_the_likeliest_alone(model):
    text = model.sample(length=67, top_k=3, temperature=5)
    assert set(ranks(model, text)) == {0, 1, 2}
    assert model.sample(length=50, top_k=10_000) == model.sample(length=50)


def test_equal_logits_add_no_choices(model):
    flat = with_fixed_logits(model, np.zeros(len(VOCABULARY)))
    assert set(flat.sample(length=200, top_k=2)) == set(VOCABULARY[:2])


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_draws_follow_the_softmax_at_the_temperature(model, temperature):
    logits = -np.arange(len(VOCABULARY))
    text = with_fixed_logits(model, logits).sample(length=4000, temperature=temperature)
    odds = np.exp(logits / temperature)
    shares = [text.count(each) / len(text) for each in VOCABULARY]
    np.testing.assert_allclose(shares, odds / odds.sum(), atol=0.02)


@pytest.mark.parametrize(("top_p", "kept"), [(0.4, 1), (0.6, 2), (0.85, 3), (1, 4)])
def test_top_p_keeps_the_fewest_likeliest_that_reach_it(model, top_p, kept):
    logits = np.log([0.5, 0.3, 0.1, 0.1] + [1e-20] * (len(VOCABULARY) - 4))
    text = with_fixed_logits(model, logits).sample(length=300, top_p=top_p)
    assert set(text) == set(VOCABULARY[:kept])


def test_the_text_comes_in_pieces_with_the_state_carried_between_them(model):
    pieces = list(model.stream("the fox " * 10, length=200, temperature=0))
    assert len(pieces) > 4
    assert not ranks(model, "".join(pieces))[80:].any()


@pytest.mark.parametrize(
    ("typed", "known", "used"),
    [
        ("\"I don't,\" ('no')", "“”‘’", "“I don’t,” (‘no’)"),
        ("“I don’t…”", "\"'.", '"I don\'t..."'),
        ("no—no\u00a0no", "-", "no--no no"),
    ],
)
def test_a_look_alike_stands_in_with_a_notice(typed, known, used, caplog):
    assert in_vocabulary(typed, "I dont,()" + known) == used
    assert "has characters that the model lacks, so it uses" in caplog.text


def test_several_texts_come_from_a_prompt_file_as_notepad_saves_it(model, tmp_path, capsys):
    (tmp_path / "prompt.txt").write_bytes("the\r\ndög\r\n".encode("utf-16"))
    write_texts(model, None, prompt_file=str(tmp_path / "prompt.txt"), count=2, seed=3, length=9)
    texts = [model.sample("the\ndög", length=9, seed=seed) for seed in (3, 4)]
    assert capsys.readouterr().out == SEPARATOR.join(texts) + "\n"


def test_a_prompt_is_normalised_like_the_text(model):
    typed, clean = "do\u0308g.\r\n", "dög.\n"
    assert model.sample(typed, length=20)[-20:] == model.sample(clean, length=20)[-20:]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": "the Ω"}, r"not in the training text: 'Ω' \(U\+03A9\)"),
        ({"prompt": b"the"}, "must be a string"),
        ({"prompt": "a" * 1_000_001}, "keep it to 1,000,000"),
        ({"length": -1}, "length is -1"),
        ({"length": 10**12}, "from 0 to 1,000,000"),
        ({"top_k": 0.5}, "top_k is 0.5"),
        ({"top_p": 0}, "top_p is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"temperature": -1}, "temperature is -1"),
        ({"temperature": float("nan")}, "temperature is nan"),
    ],
)
def test_bad_arguments_are_named(model, arguments, message):
    with pytest.raises(UserError, match=message):
        model.sample(**arguments)


def known(tmp_path, text):
    (tmp_path / "known.txt").write_text(text)
    return KnownText(tiny_task().config.data, str(tmp_path / "known.txt"))


def test_lines_are_the_whole_ones_of_the_text(model):
    text = model.sample("the\ndög", length=3000, seed=3)
    assert model.lines(5, "the\ndög", seed=3) == [x for x in text.split("\n") if x.strip()][1:6]


def test_new_lines_are_neither_known_nor_repeated_until_there_are_no_more(model, tmp_path):
    logits = np.where([each in "\nab" for each in VOCABULARY], 0, -99)
    short, source = with_fixed_logits(model, logits), tmp_path / "known.txt"
    source.write_bytes(b"A\r\n b \r\nab\r\n")
    assert {"a", "b", "ab"} <= {*short.lines(60)}
    new = short.lines(12, new=True, source=str(source))
    assert len({*new} - {"a", "b", "ab"}) == 12
    only_breaks = with_fixed_logits(model, np.where([x == "\n" for x in VOCABULARY], 0, -99))
    with pytest.raises(UserError, match="After 1 new lines"):
        only_breaks.lines(2, "fox", new=True, source=str(source))
    with pytest.raises(UserError, match="ended no line"):
        only_breaks.lines(1)


@hypothesis.given(st.integers(0, 900), st.integers(0, 100))
def test_the_copied_share_is_that_of_a_planted_stretch(tmp_path_factory, start, length):
    text = "".join(np.random.default_rng(0).choice(list("abcdé花"), 1000))
    sample = "x" * (100 - length) + text[start : start + length]
    said = known(tmp_path_factory.getbasetemp(), text).describe_copies(sample)
    assert f"0 of 1 lines, and {length * (length >= 32)}% of" in said


def test_copied_lines_are_counted(tmp_path):
    assert "2 of 3 lines" in known(tmp_path, "Ada\nBo\n").describe_copies("ada\n\nCy\nBo")
