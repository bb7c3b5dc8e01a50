"""The two golden snapshots were written by NVIDIA's code, with their source replaced by an exit."""

import contextlib
import io
import pathlib
import pickle
import pickletools
import random
import time

import numpy as np
import pytest

from jaxgan.errors import UserError
from jaxgan.pretrained.stylegan_file import parse_snapshot, read_snapshot
from tests.pretrained import snapshot_writer as writer
from tests.pretrained.snapshot_writer import Call, Module, Recipe

GOLDEN = pathlib.Path(__file__).parents[1] / "golden"
TINY = writer.dumps(Recipe(classes=2).snapshot())


def parse(value):
    return parse_snapshot(value if isinstance(value, bytes) else writer.dumps(value), "net.pkl")


@pytest.mark.parametrize(
    ("name", "counts"), [("classes", (17_307, 20_792)), ("plain", (18_683, 17_657))]
)
def test_reads_what_nvidias_code_saved(name, counts):
    snapshot = read_snapshot(str(GOLDEN / f"stylegan2_{name}.pkl"))
    for key, count in zip(("G", "D"), counts, strict=True):
        arrays = snapshot[key].arrays
        assert count == sum(
            x.size for name, x in arrays.items() if not name.endswith(("noise_const", "w_avg"))
        )
    assert snapshot["D"].attributes["b4.mbstd.group_size"] == 4
    assert snapshot["G_ema"].attributes["mapping.fc1.bias_gain"] == 0.01


def test_the_writer_lays_a_snapshot_out_as_nvidias_code_does():
    sizes = {"channel_base": 256, "channel_max": 16, "critic_mapping_layers": 8}
    ours = parse(Recipe(32, classes=3, z_dim=12, w_dim=16, **sizes).snapshot())
    for key, network in read_snapshot(str(GOLDEN / "stylegan2_classes.pkl")).items():
        assert ours[key].attributes == network.attributes
        shapes = ({name: x.shape for name, x in n.arrays.items()} for n in (ours[key], network))
        assert next(shapes) == next(shapes)


def test_frozen_layers_strided_kernels_and_numpy_numbers_are_read():
    snapshot = Recipe().snapshot()
    layer = snapshot["D"].at("b8.conv0")
    layer.buffers |= {"weight", "bias"}
    dtype = Call("numpy.dtype", ("f8", False, True))
    layer["conv_clamp"] = Call("numpy.core.multiarray.scalar", (dtype, np.float64(7).tobytes()))
    critic = parse(snapshot)["D"]
    assert not layer["weight"].flags.c_contiguous
    np.testing.assert_array_equal(critic.arrays["b8.conv0.weight"], layer["weight"])
    assert critic.attributes["b8.conv0.conv_clamp"] == 7


@pytest.mark.parametrize("nested", [False, True])
def test_pickled_code_is_named_and_not_run(nested, tmp_path):
    snapshot, code = Recipe().snapshot(), Call("os.mkdir", (str(tmp_path / "ran"),))
    if nested:
        storage = Call("torch.storage._load_from_bytes", (writer.dumps(code),))
        code = Call("torch._utils._rebuild_tensor_v2", (storage, 0, (), ()))
    snapshot["G"]["mapping"]["w_avg"] = code
    with pytest.raises(UserError, match=r"net\.pkl: it asks to run 'os\.mkdir'"):
        parse(snapshot)
    assert not (tmp_path / "ran").exists()


def stylegan3():
    layer = Module("SynthesisLayer", in_size=Call("numpy.core.multiarray._reconstruct"))
    synthesis = Module("SynthesisNetwork", input=Module("SynthesisInput"), L0_36_512=layer)
    generator = Module("Generator", synthesis=synthesis)
    return Recipe().snapshot() | {"G": generator, "G_ema": generator}


OTHER_KINDS = {
    "TensorFlow.*legacy.py": (Call("dnnlib.tflib.network.Network"),) * 3,
    "StyleGAN3.*--cfg=stylegan2": stylegan3(),
    "R3GAN.*r3gan.py": {"G": Call("training.networks.Generator")},
    "R3GAN snapshot": {"G": Call("R3GAN.Networks.Generator")},
    "'TriPlaneGenerator'": Recipe().snapshot() | {"G": Module("TriPlaneGenerator")},
    "no G or D": Recipe().snapshot() | {"G": None, "D": None},
    "no G or D or G_ema": pickle.dumps([1, 2]),
    "zip file": (GOLDEN / "state_dict_zip.pth").read_bytes(),
    "torch.save": (GOLDEN / "state_dict_stream.pth").read_bytes(),
    "web page": b"<!DOCTYPE html>",
    "git lfs pull": b"version https://git-lfs",
    "is empty": b"",
    "not a pickle": b"\x1f\x8b\x08",
    "over 1,000,000 instructions": b"\x80\x04" + b"(" * 10**7,
}


@pytest.mark.parametrize("message", OTHER_KINDS)
def test_another_kind_of_file_is_refused_by_name(message):
    with pytest.raises(UserError, match=rf"net\.pkl.*{message}"):
        parse(OTHER_KINDS[message])


def test_a_folder_or_a_huge_file_is_refused_unread(tmp_path):
    with pytest.raises(UserError, match="There is no file"):
        read_snapshot(str(tmp_path))
    with (tmp_path / "huge.pkl").open("wb") as sparse:
        sparse.truncate(2**36)
    with pytest.raises(UserError, match="over 2 GiB"):
        read_snapshot(str(tmp_path / "huge.pkl"))


@pytest.mark.parametrize(
    "layout",
    [
        (0, (5,), (1,)),
        (3, (2,), (1,)),
        (0, (2,), (-1,)),
        (0, (2**30, 8), (0, 0)),
        (0, (0, 9), (1, 1)),
    ],
)
def test_an_array_is_neither_outside_its_storage_nor_larger_nor_empty(layout):
    snapshot = Recipe().snapshot()
    snapshot["G"]["mapping"]["w_avg"] = writer.tensor(np.ones(4, np.float32), layout)
    with pytest.raises(UserError, match="damaged"):
        parse(snapshot)


def test_a_module_that_holds_itself_is_refused():
    tables = writer.encode({"_parameters": {}, "_buffers": {}}).removesuffix(b"u")
    state = tables + writer.text("_modules") + b"}q\x00u"
    meta = writer.encode({"class_name": "Generator"})[:-1] + writer.text("state") + state + b"u"
    module = b"ctorch_utils.persistence\n_reconstruct_persistent_obj\n" + meta + b"\x85Rq\x01"
    loop = writer.text("loop") + b"h\x00" + writer.text("child") + b"h\x01s"
    others = b"".join(writer.text(key) + b"h\x01" for key in ("D", "G_ema"))
    with pytest.raises(UserError, match="damaged") as refusal:
        parse(b"\x80\x04}(" + writer.text("G") + module + others + loop + b"u.")
    assert "endless" in str(refusal.value.__cause__)


def test_a_file_cut_anywhere_is_refused():
    for length in [*range(1, len(TINY), 499), len(TINY) - 1]:
        with pytest.raises(UserError, match=r"net\.pkl is cut short.*again"):
            parse(TINY[:length])


@pytest.mark.filterwarnings("ignore:.*invalid.*escape sequence")
def test_a_garbled_file_quickly_gives_networks_or_a_user_error():
    rng, outcomes = random.Random(0), []
    starts = [position for _, _, position in pickletools.genops(io.BytesIO(TINY))]

    def instructions():
        first = rng.randrange(len(starts) - 4)
        return slice(starts[first], starts[first + rng.randrange(4)])

    for _ in range(400):
        content = bytearray(TINY)
        if rng.random() < 0.5:
            content[instructions()] = TINY[instructions()]
        else:
            content[rng.randrange(len(content))] = rng.randrange(256)
        began, networks = time.process_time(), {}
        with contextlib.suppress(UserError):
            networks = parse(bytes(content))
        assert time.process_time() - began < 2
        for network in networks.values():
            assert sum(array.nbytes for array in network.arrays.values()) < len(content)
        outcomes.append(bool(networks))
    assert 0.1 < np.mean(outcomes) < 0.9
