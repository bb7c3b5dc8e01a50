"""The two golden files were written by PyTorch itself: see tests/golden/make_inception.py."""

import contextlib
import pathlib

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from jaxgan.errors import UserError
from jaxgan.pretrained.torch_file import read_state_dict
from tests.pretrained import torch_writer as writer

GOLDEN = pathlib.Path(__file__).parents[1] / "golden"
FILES = {kind: (GOLDEN / f"state_dict_{kind}.pth").read_bytes() for kind in ("zip", "stream")}


@pytest.mark.parametrize("kind", FILES)
def test_reads_what_pytorch_saved(kind):
    whole = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    expected = {
        "weight": np.ones(2, np.float32),
        "bias": np.zeros(2, np.float32),
        "running_mean": np.zeros(2, np.float32),
        "running_var": np.ones(2, np.float32),
        "num_batches_tracked": np.array(0),
        "whole": whole,
        "permuted": whole.transpose(2, 0, 1),
        "sliced": whole[1, 1:, ::2],
        "half": whole.astype(np.float16),
        "bfloat": whole.astype("bfloat16"),
        "parameter": whole.astype(np.float64),
        "empty": np.zeros((0, 3), np.float32),
    }
    tensors = read_state_dict(FILES[kind], "weights.pth")
    assert list(tensors) == list(expected)
    for key, array in expected.items():
        np.testing.assert_array_equal(tensors[key], array, strict=True)


def test_reads_a_dictionary_built_from_pairs_as_python_2_wrote_them():
    pair = b"](U\x01w" + writer.tensor("0", [2], [1]) + b"e"
    description = b"\x80\x02ccollections\nOrderedDict\n]" + pair + b"a\x85R."
    content = writer.container(description, {"0": np.float32([3, 4]).tobytes()})
    assert read_state_dict(content, "old.pth")["w"].tolist() == [3, 4]


@pytest.mark.parametrize("kind", FILES)
def test_pickled_code_is_named_and_not_run(kind, tmp_path):
    code = b"\x80\x02cos\nmkdir\n" + writer.text(str(tmp_path / "ran")) + b"\x85R."
    content = writer.container(code, {}) if kind == "zip" else code
    with pytest.raises(UserError, match=r"weights\.pth: it asks to run 'os\.mkdir'"):
        read_state_dict(content, "weights.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("shape", "strides", "offset", "stored"),
    [([5], [1], 0, 4), ([2], [4], 0, 4), ([2], [1], 3, 4), ([2], [-1], 0, 4), ([2], [1], 0, 0)],
)
def test_a_tensor_cannot_reach_outside_its_storage(shape, strides, offset, stored):
    description = writer.dictionary({"w": writer.tensor("0", shape, strides, offset)})
    with pytest.raises(UserError, match="not a whole PyTorch"):
        read_state_dict(writer.container(description, {"0": bytes(4 * stored)}), "weights.pth")


def test_a_training_checkpoint_is_refused():
    content = writer.container(writer.dictionary({"epoch": writer.number(3)}), {})
    with pytest.raises(UserError, match=r"other than named tensors.*state_dict"):
        read_state_dict(content, "weights.pth")


@pytest.mark.parametrize("kind", FILES)
def test_a_file_cut_short_is_refused(kind):
    for length in [*range(0, len(FILES[kind]), 41), len(FILES[kind]) - 1]:
        with pytest.raises(UserError, match=r"weights\.pth"):
            read_state_dict(FILES[kind][:length], "weights.pth")


@pytest.mark.parametrize("content", [b"<!DOCTYPE html>", b"version https://git-lfs", b"PK"])
def test_another_kind_of_file_is_refused(content):
    with pytest.raises(UserError, match="not a whole PyTorch"):
        read_state_dict(content, "weights.pth")


@pytest.mark.filterwarnings("ignore:.*invalid.*escape sequence")
@hypothesis.settings(max_examples=200)
@hypothesis.given(st.sampled_from(list(FILES)), st.integers(0, 5000), st.integers(0, 255))
def test_any_changed_byte_gives_tensors_or_a_user_error(kind, position, byte):
    content = bytearray(FILES[kind])
    content[position % len(content)] = byte
    with contextlib.suppress(UserError):
        tensors = read_state_dict(bytes(content), "weights.pth")
        assert all(isinstance(tensor, np.ndarray) for tensor in tensors.values())
