"""What is caught before a slice is rented, and what a dry run shows."""

import os
import platform
import re
import shutil
import subprocess
import sysconfig

import hypothesis
import pytest
from hypothesis import strategies

from tests.fake_gcs import FakeGcs
from tests.launch.laptop import JOB, LAUNCH, RUN, STUBS

CONFIG, WORKDIR = JOB
ROOT = LAUNCH.parent


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", CONFIG], "--workdir=gs://BUCKET/FOLDER"),
        (["--", CONFIG, "--workdir", "runs/a"], "not runs/a"),
        (["--", *JOB, "--workdir=/tmp/a"], "not /tmp/a"),
        (["--", WORKDIR], "--config="),
        (["--", "--config=/elsewhere/mine.py:quick", WORKDIR], "--config=configs/mine.py"),
        (["--", *JOB, "--config.data.source=my photos"], "will not be on the workers"),
        (["--", *JOB, "--config.data.source=my photos/*.png"], "will not be on the workers"),
        (["--", *JOB, "--config.data.data_dir=~/.ssh"], "will not be on the workers"),
        (["--", *JOB, "--num_hosts=4"], "Leave out --num_hosts"),
        ([*JOB], "after '--'"),
        (["--tpu=v5-32", "--", *JOB], "GENERATION-SIZE"),
        (["--tpu=tpu7x-8", "--", *JOB], "does not offer TPU7x"),
        (["--price_per_hour=$12", "--", *JOB], "no currency sign"),
        (["--", *JOB, "--code", "typo.py"], "typo.py, which is not a file"),
        (["--", CONFIG, "--workdir=gs://near/jaxgan-logs"], "The workers' logs go to"),
        (["--name=My_Pod", "--", *JOB], "lower-case"),
        (["--retries=-1", "--", *JOB], "whole number"),
        (["--zone=europe-west4", "--", *JOB], "not a zone"),
        (["--sopt", "--", *JOB], "--sopt is not understood"),
        (["--create_flag=--labels=a=b", "--", *JOB], "cannot be passed on"),
    ],
)
def test_a_mistake_in_the_arguments_is_refused(bare_laptop, tmp_path, arguments, words):
    (tmp_path / "my photos").mkdir()
    (tmp_path / "my photos/a.png").touch()
    output = bare_laptop.run(*RUN, "--dry_run", *arguments, status=2)
    assert words in output
    assert "tpu-vm create" not in output


def test_a_type_that_the_zone_lacks_is_refused(laptop):
    assert "offers v4-32" in laptop.run("check", "--tpu=v4-32", "--", *JOB, status=2)


@pytest.mark.parametrize(("bucket", "words"), [("far", "in us-central1"), ("typo", "Cannot open")])
def test_a_distant_or_missing_bucket_is_refused(laptop, bucket, words):
    assert words in laptop.run("check", "--", CONFIG, f"--workdir=gs://{bucket}/run", status=2)


def test_an_outage_during_the_checks_is_not_taken_for_a_mistake(laptop, cloud):
    cloud.storage_is_out = True
    assert "again later" in laptop.run("check", "--", *JOB, status=75)
    cloud.storage_is_out = False
    laptop.environment |= {"FAILING_CHECK": "train", "CHECK_STATUS": "75"}
    assert "again later" in laptop.run("check", "--", *JOB, status=75)


@pytest.mark.parametrize("check", ["train", "plan"])
def test_a_job_that_fails_the_trainers_checks_is_refused(scripted_laptop, cloud, check):
    if check == "plan" and (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the TPU compiler runs only on x86-64 Linux")
    laptop = scripted_laptop
    laptop.environment["FAILING_CHECK"] = check
    output = laptop.run(*RUN, "--", *JOB, "--config.seed", "3", status=2)
    assert laptop.deeds() == ""
    assert f"jaxgan {check} found a mistake" in output
    assert (cloud.folder / "checks").read_text().splitlines()[-1] == {
        "train": f"train --check {CONFIG} {WORKDIR} --config.seed=3 --slice=v5e-16 --slices=1",
        "plan": f"plan --tpu=v5e-16 {CONFIG} --config.seed=3 --must_fit",
    }[check]


def test_the_real_trainer_checks_the_data_in_the_bucket(bare_laptop, tmp_path):
    def check(source, status):
        job = ("--config=configs/char_lstm.py:quick", "--workdir=gs://bucket/run")
        return bare_laptop.run("check", "--", *job, f"--config.data.source={source}", status=status)

    with FakeGcs(tmp_path) as gcs:
        gcs.put("gs://bucket/a book.txt", b"the quick brown fox\n" * 5000)
        path = f"{STUBS}/scripted:{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
        bare_laptop.environment |= gcs.environment() | {"PATH": path}
        assert "Found no mistake" in check("gs://bucket/a book.txt", 0)
        assert "gs://bucket/typo.txt" in check("gs://bucket/typo.txt", 2)
        assert not gcs.names("gs://bucket/run")


def test_a_key_that_would_ask_for_its_passphrase_is_refused(laptop, tmp_path):
    (tmp_path / ".ssh").mkdir()
    key = tmp_path / ".ssh/google_compute_engine"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "a phrase", "-f", key], check=True)
    laptop.environment["HOME"] = str(tmp_path)
    assert "ssh-add" in laptop.run(*RUN, "--", *JOB, status=2)


@pytest.mark.parametrize(
    ("tpu", "flags"),
    [
        ("v2-128", "--version=tpu-ubuntu2204-base --accelerator-type=v2-128"),
        ("v5litepod-32", "--version=v2-alpha-tpuv5-lite --accelerator-type=v5litepod-32"),
        ("v5p-8", "--version=v2-alpha-tpuv5 --accelerator-type=v5p-8"),
        ("v6e-16", "--version=v2-alpha-tpuv6e --accelerator-type=v6e-16"),
    ],
)
def test_a_dry_run_shows_the_whole_sequence_and_does_none_of_it(bare_laptop, cloud, tpu, flags):
    output = bare_laptop.run("run", f"--tpu={tpu}", "--dry_run", "--", *JOB)
    verbs = re.findall(r"^gcloud compute tpus tpu-vm (\S+)", output, re.MULTILINE)
    assert verbs == ["accelerator-types", "create", "scp", *["ssh"] * 4, "delete"]
    assert flags in output
    assert cloud.history() == []
    assert not (cloud.folder / "checks").exists()


@hypothesis.given(
    strategies.lists(strategies.text("a '\"\\$`&;*~!#{}=\n\té-"), min_size=1, max_size=5)
)
def test_a_shell_reads_quoted_words_back_unchanged(words):
    script = 'source "$0"; bash -c "$(quoted printf "%s\\0" "$@")"'
    printed = subprocess.check_output(["bash", "-c", script, LAUNCH / "lib/common.sh", *words])
    assert printed.decode().split("\0")[:-1] == words


@pytest.mark.parametrize("script", ["pod.sh", "gke.sh", "bucket.sh", "imagenet.sh"])
def test_help_names_every_option(bare_laptop, script):
    own = LAUNCH / f"lib/{script[:-3]}/options.sh"
    parsers = [own, LAUNCH / "lib/options.sh"] if own.exists() else [LAUNCH / script]
    source = "".join(path.read_text() for path in parsers)
    options = re.findall(r"^ +(--\w+)(?:=\*)?\) ", source, re.MULTILINE)
    output = bare_laptop.run("--help", script=script)
    assert options
    assert [option for option in options if option not in output] == []
    assert "pipefail" not in output


def test_shellcheck_finds_nothing():
    if not shutil.which("shellcheck"):
        pytest.skip("needs shellcheck, from the dev extra")
    subprocess.run(["shellcheck", "-x", *LAUNCH.rglob("*.sh"), *STUBS.glob("*/*")], check=True)
