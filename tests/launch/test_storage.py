"""bucket.sh and imagenet.sh."""

import tarfile

from tests.launch.laptop import LAUNCH, STUBS
from tests.launch.mock_cloud import ACCOUNT


def write_archive(folder, split):
    path = folder / f"ILSVRC2012_img_{split}.tar"
    with tarfile.open(path, "w") as archive:
        archive.add(LAUNCH.parent / "LICENSE", "a.JPEG")
    return path


def test_the_bucket_is_made_beside_the_slices_and_opened_to_their_workers(laptop, cloud):
    laptop.run("gs://fresh", script="bucket.sh")
    (_, _, bucket), (_, _, policy) = cloud.changes
    assert (bucket["name"], bucket["location"].lower()) == ("fresh", "europe-west4")
    assert int(bucket["softDeletePolicy"]["retentionDurationSeconds"]) == 0
    assert policy["bindings"] == [
        {"members": [f"serviceAccount:{ACCOUNT}"], "role": "roles/storage.admin"}
    ]


def test_a_folder_is_not_a_bucket(bare_laptop):
    assert "no folder" in bare_laptop.run("gs://fresh/run", script="bucket.sh", status=2)


def test_imagenet_needs_both_archives_whole(bare_laptop, tmp_path):
    def refusal():
        return bare_laptop.run(".", "gs://near/tfds", script="imagenet.sh", status=2)

    write_archive(tmp_path, "train")
    assert "img_val.tar is missing" in refusal()
    archive = write_archive(tmp_path, "val")
    archive.write_bytes(archive.read_bytes()[:2500])
    assert "img_val.tar is damaged or incomplete" in refusal()


def test_only_finished_imagenet_records_reach_the_bucket_and_are_indexed_there(
    laptop, cloud, tmp_path
):
    folder = tmp_path / "my downloads"
    folder.mkdir()
    for split in ("train", "val"):
        write_archive(folder, split)
    laptop.environment["PATH"] = f"{STUBS}/tfds:{laptop.environment['PATH']}"
    laptop.environment["CLOUDSDK_STORAGE_PROCESS_COUNT"] = "1"
    output = laptop.run(folder, "gs://near/tfds/", script="imagenet.sh")
    assert cloud.objects == {"tfds/imagenet2012/5.1.0/train.tfrecord": b"records\n"}
    assert (cloud.folder / "checks").read_text().splitlines() == [
        f"inspect tfds:imagenet2012 --data_dir=gs://near/tfds --split={split}"
        for split in ("train", "validation")
    ]
    assert "--config.data.data_dir=gs://near/tfds." in output
