"""What gke.sh rents, refuses and deletes."""

import re

import pytest

from tests.launch.laptop import JOB, STUBS, wait_until

RUN = ("run", "--tpu=v5e-16", "--skip_checks")


def hasten(gke):
    gke.laptop.environment["PATH"] = f"{STUBS}/clock:{gke.laptop.environment['PATH']}"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--tpu=v5e-16", "Give --cluster=NAME"),
        ("--cluster=c --tpu=v3-8", "Generations: v4"),
        ("--cluster=c --tpu=v5p-24", "power of two from 8"),
        ("--cluster=c --tpu=v5e-8 --slices=2", "only slices of several hosts"),
        ("--cluster=c --tpu=v5e-8 --spot --reservation=r", "Choose one of"),
        ("--cluster=c --tpu=v5e-8 --namespace=a:b", "--namespace=a:b must be"),
        ("--cluster=c --tpu=v5e-8 --location=us-east5", "cannot have slices in europe-west4-b"),
        (f"--cluster=c --tpu=v5e-8 --name={'n' * 31}", "up to 30 characters"),
    ],
)
def test_a_wrong_option_is_named(bare_laptop, options, cause):
    assert cause in bare_laptop.run("run", *options.split(), "--", *JOB, script="gke.sh", status=2)


@pytest.mark.parametrize(
    ("fields", "cause"), [("True|pool", "Autopilot"), ("|", "--workload-pool")]
)
def test_an_unsuitable_cluster_is_refused_before_anything_is_made(gke, cloud, fields, cause):
    (cloud.folder / "cluster").write_text(fields)
    assert cause in gke.run("run", "--tpu=v5e-16", status=2)
    assert gke.laptop.deeds() == ""


def test_a_missing_namespace_is_refused_before_anything_is_made(gke):
    assert '"nowhere" not found' in gke.run(*RUN, "--namespace=nowhere", status=2)
    assert gke.laptop.deeds() == ""


def test_check_plans_for_all_the_slices_and_warns_of_a_missing_grant(gke, cloud):
    output = gke.run("check", "--tpu=v6e-16", "--slices=4")
    assert "plan --tpu=v6e-64 --config=configs/wgan.py" in (cloud.folder / "checks").read_text()
    assert "launch/bucket.sh gs://near --gke=test-" in output
    assert (gke.laptop.deeds(), gke.leftovers()) == ("", [])


@pytest.mark.parametrize(("deed", "deeds"), [("build", "build"), ("create", "build create delete")])
def test_a_failed_start_leaves_nothing(gke, cloud, deed, deeds):
    (cloud.folder / f"no-{deed}").touch()
    assert f"refuses to {deed}" in gke.run(*RUN, "--slices=2", status=1)
    assert (gke.laptop.deeds(), gke.leftovers()) == (deeds, [])


def test_ctrl_c_waits_for_the_trainers_to_save_and_deletion_is_retried(gke, cloud, kubernetes):
    (cloud.folder / "no-delete").touch()
    gke.begin("run", "--tpu=v5e-4", "--skip_checks")
    gke.await_jobset()
    (pod,) = kubernetes.create_first_job()
    kubernetes.set_pod(pod, "Running", {"running": {}})
    gke.laptop.press_ctrl_c()
    wait_until(lambda: kubernetes.every("jobsets")[0]["spec"].get("suspend"))
    assert gke.run("status").startswith("jaxgan-0: RUNNING\n")
    gke.laptop.processes.pop()
    assert gke.laptop.deeds() == "build create"
    kubernetes.kubectl("delete", "jobs", "--all")
    gke.end(75)
    assert (gke.laptop.deeds(), gke.leftovers()) == ("build create delete delete", [])


def test_the_steps_make_a_job_that_a_second_one_cannot_disturb(gke, cloud):
    gke.run("create", "--tpu=v5e-16", "--slices=2", "--spot")
    awaited = (cloud.folder / "awaited").read_text().splitlines()
    assert awaited == ["making-jaxgan-0 after 2", "making-jaxgan-1 after 2"]
    assert "has no image yet" in gke.run("start", status=2)
    gke.run("setup")
    assert (cloud.folder / "built/Dockerfile").exists()
    gke.run("start")
    assert gke.kubernetes.every("jobsets")[0]["spec"]["replicatedJobs"][0]["replicas"] == 2
    assert "already has a node pool" in gke.run(*RUN, status=2)
    for verb in ("setup", "start", "selftest"):
        assert "is running, and is left alone" in gke.run(verb, status=2)
    gke.run("stop")
    assert "The job was stopped" in gke.run("watch", status=75)
    assert gke.leftovers() == ["jaxgan-0", "jaxgan-1", "repository", "JobSet"]
    gke.run("start")
    gke.end_jobset("Completed")
    gke.run("watch", "--delete")
    assert gke.leftovers() == []


def test_pools_are_deleted_though_the_cluster_does_not_answer(gke, cloud):
    gke.run("create", "--tpu=v5e-16")
    config = cloud.folder / "kubeconfig"
    config.write_text(config.read_text().replace('"dummy"', '"expired"'))
    assert "The JobSet was not deleted" in gke.run("delete")
    assert gke.leftovers() == []


def test_pools_of_another_launch_are_left_alone(gke, cloud):
    gke.begin(*RUN)
    gke.await_jobset()
    (cloud.folder / "pools/jaxgan-0").write_text("jaxgan-0|RUNNING|jaxgan|theirs|v5e-16|spot\n")
    gke.end_jobset("Completed")
    assert "made by someone else" in gke.end(0)
    assert "jaxgan-0" in gke.leftovers()


def test_the_wait_for_nodes_is_bounded(gke):
    hasten(gke)
    output = gke.run(*RUN, "--queued", "--poll_seconds=3000", "--queue_hours=1", status=75)
    assert output.index("name a quota") < output.index("no nodes for 1 hours")
    assert gke.leftovers() == []


@pytest.fixture
def pod(gke, kubernetes):
    """A started job's only Pod. No pause of the watcher takes time."""
    gke.run("create", "--tpu=v5e-4")
    gke.run("setup")
    gke.run("start", "--skip_checks")
    hasten(gke)
    return kubernetes.create_first_job()[0]


def test_an_image_that_cannot_be_pulled_ends_the_bill(gke, kubernetes, pod):
    kubernetes.set_pod(pod, "Pending", {"waiting": {"reason": "ImagePullBackOff"}})
    assert "artifactregistry.reader" in gke.run("watch", "--delete", status=1)
    assert gke.leftovers() == []


def test_quiet_trainers_are_restarted_and_their_cost_is_told(gke, kubernetes, pod):
    kubernetes.set_pod(pod, "Running", {"running": {}})
    gke.begin(
        "watch", "--delete", "--poll_seconds=1800", "--price_per_hour=2", "--queue_hours=9999"
    )
    wait_until(lambda: "deletionTimestamp" in kubernetes.every("pods")[0]["metadata"])
    gke.end_jobset("Completed")
    output = gke.end(0)
    assert "step 100 (0.00 spent)" in output
    assert "logged anything for 60 minutes" in output
    assert float(re.search(r"cost about (\S+)", output)[1]) >= 3


@pytest.mark.parametrize(("ending", "status"), [("Completed", 0), ("Failed", 1)])
def test_selftest_rents_for_one_bounded_try(gke, ending, status):
    gke.begin("selftest", "--tpu=v5e-16", job=["--scratch=gs://near/scratch"])
    spec = gke.await_jobset()["spec"]
    pod = spec["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    assert pod["containers"][0]["command"][3:] == [
        "selftest",
        "--use_tpu=true",
        "--scratch=gs://near/scratch",
    ]
    assert (spec["failurePolicy"]["maxRestarts"], pod["activeDeadlineSeconds"]) == (0, 1800)
    gke.end_jobset(ending)
    gke.end(status)
    assert gke.leftovers() == []
