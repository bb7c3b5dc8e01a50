"""gs:// through the real clients, which run in one other process, against a loopback server."""

import hashlib
import json
import shutil
from unittest import mock

import numpy as np
import pytest
from etils import epath

from jaxgan.data import batches, order, sources, splits
from jaxgan.errors import UserError
from jaxgan.io import files, storage, storage_errors
from tests import fake_gcs
from tests.data import samples

OPENED = {}  # In the client's process.
COUNT = 192
ROWS = samples.labelled(np.random.RandomState(0).randint(3, size=COUNT))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with fake_gcs.FakeGcs(tmp_path_factory.mktemp("gcs")) as gcs, gcs.client() as client:
        yield gcs, client


@pytest.fixture
def gcs(server):
    yield server[0]
    server[0].recover()
    server[0].page_size = 1000


@pytest.fixture
def call(server):
    return lambda *args, **options: server[1].submit(explained, *args, **options).result(100)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return samples.write_shards(tmp_path_factory.mktemp("records"), ROWS, [30, 50, 40, 1, 71])


@pytest.fixture
def url(request):
    """A place of its own, so that no test meets what a client cached in another."""
    return "gs://bucket/" + "".join(filter(str.isalnum, request.node.name))


def explained(function, *args, **options):
    try:
        return function(*args, **options)
    except Exception as error:
        raise (storage_errors.explain(error) or error) from None


def read(source, count=3, large=False, **options):
    opened = (samples.open_as_large if large else samples.open_source)(source)
    return samples.training_numbers(opened, count, batch_size=8, **options)


def read_after_removing(source, path):
    opened = samples.open_source(source)
    epath.Path(path).unlink()
    samples.all_images(opened)


def describe(source, **values):
    opened = samples.open_source(source, **values)
    return opened.fingerprint, opened.class_names


def open_to_keep(source):
    OPENED[source] = samples.open_as_large(source)


def read_to_the_end_of_an_epoch(source, start, **host):
    """Through the training pipeline, but with nothing beyond the epoch to prefetch."""
    opened, everything = OPENED[source], order.training_windows

    def one_epoch(count, *, batch_size, start, hosts, **options):
        left = (count - start * batch_size) // hosts
        for window in everything(count, batch_size=batch_size, start=start, hosts=hosts, **options):
            yield window
            if (left := left - len(window)) <= 0:
                return

    with (
        mock.patch.object(order, "training_windows", one_epoch),
        mock.patch("jaxgan.data.records.reader._PIECE_BYTES", 1),
    ):
        found = batches.training_batches(
            opened, samples.AS_STORED, batch_size=8, seed=0, start=start, **host
        )
        return [number for batch in found for number in samples.numbers_in(batch["image"])]


def check_a_job(source, workdir):
    from jaxgan.cli import commands

    flags = [f"--workdir={workdir}", f"--config.data.source={source}", "--mode=train", "--check"]
    with mock.patch("jaxgan.data.records.shuffling.SMALL_BYTES", 0):
        commands.main(["train", "--config=sagan.py:quick", *flags])


def digest_of(url, size):
    return hashlib.sha256(b"".join(storage.chunks(url, size))).hexdigest()


def open_on_a_new_host(source, cache, index_dir):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXGAN_CACHE", str(cache))
        data = samples.data_config(index_dir=index_dir)
        return len(sources.find_source(source, data, splits.Request()))


def pack(source, out):
    from jaxgan.data import packing

    packing.pack(samples.open_source(source), out, samples.AS_STORED)


def save_and_restore(folder):
    import orbax.checkpoint as ocp

    options = ocp.CheckpointManagerOptions(preservation_policy=ocp.checkpoint_managers.LatestN(1))
    with ocp.CheckpointManager(folder, options=options) as manager:
        for step in (1, 2):
            manager.save(step, args=ocp.args.StandardSave({"weights": np.arange(5.0) * step}))
    with ocp.CheckpointManager(folder) as manager:
        restored = manager.restore(2, args=ocp.args.StandardRestore({"weights": np.zeros(5)}))
        return list(manager.all_steps()), restored["weights"].tolist()


def write_reports(folder):
    from clu import metric_writers

    files.write_json(f"{folder}/config.json", {"steps": 3})
    writer = metric_writers.SummaryWriter(folder)
    writer.write_scalars(1, {"loss/critic": 0.5})
    writer.close()


def write_note(path):
    files.write_bytes(path, b"note")


@pytest.mark.parametrize(("ending", "large"), [("", False), ("/", True), ("/train-*", True)])
def test_records_give_the_same_batches_as_from_disk(gcs, call, records, url, ending, large):
    url += str(len(ending))
    gcs.upload_folder(records, url)
    assert call(read, url + ending, 30, large, start=1000) == read(records, 30, large, start=1000)


def test_a_folder_of_images_is_listed_page_by_page(gcs, call, url, tmp_path):
    samples.write_folder(tmp_path, 14, ("cat", "été [1]"))
    samples.write_files(tmp_path, {"cat/.DS_Store": b"x", "__MACOSX/cat/1.png": b"x"})
    gcs.upload_folder(tmp_path, url)
    gcs.put(f"{url}/cat/", b"")  # As the console makes folders.
    gcs.page_size, before = 3, gcs.pages_continued
    assert call(describe, url) == describe(tmp_path)
    assert gcs.pages_continued > before
    assert call(read, url) == read(tmp_path)


def test_an_archive_and_the_labels_beside_it_are_read(gcs, call, url, tmp_path):
    photos = samples.write_files(tmp_path / "a", {f"{n}.png": samples.png(n) for n in range(20)})
    shutil.make_archive(tmp_path / "set/train", "zip", photos)
    rows = "".join(f"{n},{'ab'[n % 2]}\n" for n in range(20))
    (tmp_path / "set/train.csv").write_text(f"id,label\n{rows}")
    gcs.upload_folder(tmp_path / "set", url)
    assert call(describe, url) == describe(tmp_path / "set")
    assert call(read, url) == read(tmp_path / "set")


def test_compressed_records_and_arrays_are_read(gcs, call, url, tmp_path):
    samples.write_records(tmp_path / "records.gz", ROWS[:20], "GZIP")
    np.savez(tmp_path / "arrays.npz", images=[samples.picture(n) for n in range(20)])
    gcs.upload_folder(tmp_path, url)
    for name in ("records.gz", "arrays.npz"):
        assert call(read, f"{url}/{name}") == read(tmp_path / name)


@pytest.mark.parametrize("status", [429, 503, fake_gcs.DROP])
def test_passing_faults_change_nothing(gcs, call, records, url, status):
    gcs.upload_folder(records, url)
    path = url.removeprefix("gs://")
    while_opening = [gcs.fail(status, 2, path, each) for each in ("objects.list", "media")]
    assert call(describe, url) == describe(records)
    while_training = gcs.fail(status, 2, f"{path}/train-00004", "media")
    assert call(read, url, 30) == read(records, 30)
    assert [fault.hits for fault in (*while_opening, while_training)] == [2, 2, 2]


@pytest.mark.parametrize("status", [503, fake_gcs.DROP])
def test_a_fault_in_the_middle_of_a_file_changes_nothing(gcs, call, records, url, status):
    """TensorFlow does not retry a seek whose one byte is answered with an error's text."""
    gcs.upload_folder(records, url)
    call(open_to_keep, url)
    wanted = call(read_to_the_end_of_an_epoch, url, 3, hosts=1)
    fault = gcs.fail(status, 1, f"{url.removeprefix('gs://')}/train-00004", "media")
    assert call(read_to_the_end_of_an_epoch, url, 3, hosts=1) == wanted
    assert fault.hits == 1


def test_a_lasting_outage_is_named(gcs, call, records, url):
    gcs.upload_folder(records, url)
    gcs.fail(503, path=url.removeprefix("gs://"), permission="media")
    with pytest.raises(UserError, match="kept failing to answer for gs://bucket"):
        call(read, url)


def test_a_file_that_goes_while_it_is_read_is_named(gcs, call, records, url):
    gcs.upload_folder(records, url)
    with pytest.raises(
        UserError, match=f"Record 0 of {url}/train-00002-of-00005 has changed or gone"
    ):
        call(read_after_removing, url, f"{url}/train-00002-of-00005")


@pytest.mark.parametrize(("start", "hosts"), [(0, 4), (5, 1), (19, 2)])
def test_a_host_downloads_only_the_records_that_it_has_yet_to_use(
    gcs, call, records, url, start, hosts
):
    gcs.upload_folder(records, url)
    call(open_to_keep, url)
    gcs.downloads.clear()
    used = call(read_to_the_end_of_an_epoch, url, start, host=hosts - 1, hosts=hosts)
    assert len(used) == (COUNT - 8 * start) // hosts
    fetched = [size for _, size in gcs.downloads if size > 1]  # A seek asks for one byte.
    assert sum(fetched) == sum(len(samples.example(ROWS[number])) + 16 for number in used)
    assert len(fetched) < len(used) / 2


def test_a_check_reads_only_a_few_records(gcs, call, url, tmp_path):
    image = samples.encode(np.random.RandomState(0).randint(256, size=(32, 32, 3), dtype=np.uint8))
    rows = [{"image": image, "label": n % 2} for n in range(3000)]
    gcs.upload_folder(samples.write_shards(tmp_path / "records", rows, [1500, 1500]), url)
    call(check_a_job, url, tmp_path / "run")  # The first use makes the index.
    gcs.downloads.clear()
    call(check_a_job, url, tmp_path / "run")
    assert sum(size for _, size in gcs.downloads) < 2**20 + 64 * len(image)  # Of 9 MiB.


@pytest.mark.parametrize("size", [2**20, 2**24])
def test_a_whole_file_takes_few_requests(gcs, call, url, size):
    content = np.random.RandomState(0).bytes(5_000_000)
    gcs.put(url, content)
    gcs.downloads.clear()
    assert call(digest_of, url, size) == hashlib.sha256(content).hexdigest()
    assert len(gcs.downloads) <= 2


def test_hosts_share_one_index(gcs, call, records, url, tmp_path):
    gcs.upload_folder(records, url)
    assert call(open_on_a_new_host, url, tmp_path / "first", f"{url}-index") == COUNT
    gcs.downloads.clear()
    assert call(open_on_a_new_host, url, tmp_path / "second", f"{url}-index") == COUNT
    # The first file shows the layout.
    assert {name[-20:] for name, _ in gcs.downloads if "train-" in name} == {"train-00000-of-00005"}


def test_an_index_that_cannot_be_shared_does_not_stop_the_run(gcs, call, records, url, tmp_path):
    gcs.upload_folder(records, url)
    refused = gcs.fail(403, permission="objects.create")
    assert call(open_on_a_new_host, url, tmp_path, f"{url}-index") == COUNT
    assert refused.hits


@pytest.mark.parametrize("permission", ["objects", "objects.list", "media"])
def test_a_refused_read_names_the_missing_role(gcs, call, records, url, permission):
    gcs.upload_folder(records, url)
    gcs.fail(403, permission=permission)
    with pytest.raises(UserError, match=r"on gs://bucket\. It needs roles/storage\.objectViewer"):
        call(read, url)


def test_a_refused_write_names_the_missing_role_and_the_account(gcs, call, url):
    gcs.fail(403, permission="objects.create")
    with pytest.raises(UserError) as refusal:
        call(write_note, f"{url}/note")
    assert f"serviceAccount:{fake_gcs.ACCOUNT} --role=roles/storage.admin" in str(refusal.value)


def test_missing_credentials_are_named(gcs, url):
    gcs.fail(401)
    with gcs.client() as fresh, pytest.raises(UserError, match="application-default login"):
        fresh.submit(explained, read, url).result(100)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("gs://bucket/nowhere", "gs://bucket/nowhere does not exist"),
        ("gs://bucket/nowhere/*.tfrec", "No file matches gs://bucket/nowhere/"),
        ("gs://no-bucket/photos", "gs://no-bucket.* does not exist"),
    ],
)
def test_a_missing_source_is_named(call, source, message):
    with pytest.raises(UserError, match=message):
        call(read, source)


def test_other_errors_are_left_alone():
    assert storage_errors.explain(PermissionError(13, "Permission denied", "/data")) is None
    assert storage_errors.explain(ValueError("gs://bucket/run has an odd shape")) is None


def test_packing_from_a_bucket_into_a_bucket(gcs, call, records, url):
    gcs.upload_folder(records, url)
    call(pack, url, f"{url}-packed")
    seen = call(read, f"{url}-packed", COUNT // 8)
    assert sorted(np.ravel(seen)) == list(range(COUNT))


def test_orbax_saves_restores_and_deletes_through_passing_faults(gcs, call, url):
    faults = [gcs.fail(status, 1, r"/d/|manifest", "objects.create") for status in (429, 503)]
    assert call(save_and_restore, url) == ([2], [0, 2, 4, 6, 8])
    assert [fault.hits for fault in faults] == [1, 1]
    assert not gcs.names(f"{url}/1")


def test_reports_reach_the_bucket(gcs, call, url):
    call(write_reports, url)
    assert json.loads(gcs.get(f"{url}/config.json")) == {"steps": 3}
    (events,) = (name for name in gcs.names(url) if "tfevents" in name)
    assert b"loss/critic" in gcs.get(f"{url}/{events}")
