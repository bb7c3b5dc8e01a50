import hashlib
import http.server
import shutil
import threading

import huggingface_hub.constants
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from jaxgan.errors import Unavailable, UserError
from jaxgan.io import download, files
from jaxgan.pretrained.timm_weights import load_timm
from tests import offline
from tests.pretrained.timm_files import timm_tensors


@pytest.fixture(scope="module")
def tensors():
    return timm_tensors("resnet18") | {"bn1.num_batches_tracked": np.array(7)}


def saved(tensors, folder, name="model.safetensors"):
    safetensors.numpy.save_file(tensors, folder / name)
    return str(folder / name)


def first_kernel(weights):
    return weights.variables["params"]["stages_0"]["conv1"]["kernel"].transpose(3, 2, 0, 1)


def test_a_file_and_its_folder_give_the_same_weights(tensors, tmp_path):
    path = saved(tensors, tmp_path, "my resnet.safetensors")
    digest = hashlib.sha256((tmp_path / "my resnet.safetensors").read_bytes()).hexdigest()
    for source in (path, str(tmp_path)):
        weights = load_timm("resnet18", source)
        np.testing.assert_array_equal(first_kernel(weights), tensors["conv1.weight"])
        assert weights.sha256 == digest


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_without_a_head_loads_as_float32(tensors, tmp_path, dtype):
    halves = {key: x.astype(dtype) for key, x in tensors.items() if "fc." not in key and x.ndim}
    weights = load_timm("resnet18", saved(halves, tmp_path))
    assert {leaf.dtype for leaf in jax.tree.leaves(weights.variables)} == {np.dtype(np.float32)}
    np.testing.assert_allclose(first_kernel(weights), tensors["conv1.weight"], atol=1e-3)
    assert weights.head == {}


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("densenet121", {}, "does not hold timm's densenet121: it lacks features"),
        ("resnet50", {}, "does not hold timm's resnet50"),
        ("resnet18", {"layer1.2.bn1.bias": np.zeros(64)}, "it also has layer1.2.bn1.bias"),
        ("resnet18", {"conv1.weight": np.zeros((64, 1, 7, 7))}, "conv1.weight has the wrong shape"),
        ("resnet18", {"bn1.bias": np.full(64, np.nan)}, "bn1.bias in .* holds NaN"),
    ],
)
def test_unfit_weights_are_refused(tensors, tmp_path, name, changes, message):
    with pytest.raises(UserError, match=message):
        load_timm(name, saved(tensors | changes, tmp_path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut short"),
        (safetensors.numpy.save({"x": np.zeros(9)})[:-5], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\x03\x04 archive/data.pkl", "pickle"),
    ],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_timm("resnet18", str(tmp_path))


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "model.safetensors").open("wb") as sparse:
        sparse.truncate(2**36)
    with pytest.raises(UserError, match="over 2 GiB"):
        load_timm("resnet18", str(tmp_path))


def test_missing_paths_are_not_taken_for_hub_names(hub, tmp_path):
    for source in (str(tmp_path / "absent"), "weights/r18.safetensors", "./weights", "resnet18"):
        with pytest.raises(UserError, match="There are no weights at"):
            load_timm("resnet18", source)
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        load_timm("resnet18", str(tmp_path))
    assert not hub.requests


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", "b" * 64)
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content[: self.server.sent])

    def log_message(self, *_):
        pass


def aim_at(address, monkeypatch):
    template = f"http://{address}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", f"http://{address}")
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.content, server.requests, server.sent = 200, b"", [], None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        aim_at(f"127.0.0.1:{server.server_port}", monkeypatch)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda _: None)  # The client waits between retries.
        yield server
        server.shutdown()


def test_a_hub_name_is_fetched_once(hub, tensors):
    hub.content = safetensors.numpy.save(tensors)
    fetched = load_timm("resnet18", "someone/resnet18.v1")
    np.testing.assert_array_equal(first_kernel(fetched), tensors["conv1.weight"])
    assert "/someone/resnet18.v1/resolve/main/model.safetensors" in hub.requests
    hub.requests.clear()
    assert load_timm("resnet18", "someone/resnet18.v1").sha256 == fetched.sha256
    assert not hub.requests


@pytest.mark.parametrize(
    ("status", "message"),
    [(401, "HF_TOKEN"), (403, "refused .HTTP 403"), (404, "no such model"), (503, "HTTP 503")],
)
def test_a_refusal_by_the_hub_is_told_as_such(hub, status, message):
    hub.status = status
    with pytest.raises(UserError, match=f"Cannot get someone/model .*{message}.*into a folder"):
        load_timm("resnet18", "someone/model")


def test_offline_the_error_says_how_to_do_without_the_hub(hub, monkeypatch):
    aim_at(offline.NOWHERE, monkeypatch)
    with pytest.raises(UserError, match=r"download failed .*refused.*into a folder") as error:
        load_timm("resnet18", "someone/model")
    assert error.type is UserError


@pytest.mark.parametrize(
    ("status", "sent", "kind"),
    [(429, 0, Unavailable), (503, 0, Unavailable), (200, 0, Unavailable), (404, 0, UserError)],
)
def test_a_busy_hub_or_a_broken_transfer_is_a_passing_fault(hub, status, sent, kind):
    hub.status, hub.content, hub.sent = status, bytes(1000), sent
    with pytest.raises(UserError) as error:
        load_timm("resnet18", "someone/model")
    assert error.type is kind


def test_a_workdir_keeps_the_weights_for_a_machine_with_an_empty_cache(hub, tensors, tmp_path):
    hub.content, workdir = safetensors.numpy.save(tensors), files.absolute(tmp_path / "run")
    with download.kept_in(workdir):
        fetched = load_timm("resnet18", "someone/resnet18.v1")
        download.keep_fetched()
    shutil.rmtree(tmp_path / "hub")
    hub.status = 503
    with download.kept_in(workdir):
        assert load_timm("resnet18", "someone/resnet18.v1").sha256 == fetched.sha256
