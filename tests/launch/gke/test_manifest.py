"""The manifest, as a real API server and Job controller take it."""

import random
import re
import subprocess

import pytest

from jaxgan.training.cluster.chips import TPUS, Slice
from tests.launch.laptop import JOB, LAUNCH, wait_until


def dry_run(gke, *options, job=JOB):
    printed = gke.run("run", "--dry_run", *options, job=job)
    return "".join(line[2:] + "\n" for line in printed.split("\n") if line.startswith("# "))


def job_of(jobset):
    return jobset["spec"]["replicatedJobs"][0]["template"]["spec"]


@pytest.mark.parametrize(
    "options",
    [
        "--tpu=v5e-1",
        "--tpu=v6e-16 --slices=3 --spot",
        "--tpu=v5p-16 --reservation=1e3 --name=null",
        f"--tpu=tpu7x-32 --flex_start --name={'n' * 30}",
    ],
)
def test_the_jobset_and_its_job_pass_strict_validation(gke, kubernetes, options):
    manifest = dry_run(gke, *options.split())
    assert gke.leftovers() == []
    kubernetes.kubectl("apply", "--validate=strict", "--filename=-", given=manifest)
    assert (
        len(kubernetes.create_first_job()) == job_of(kubernetes.every("jobsets")[0])["completions"]
    )


def test_the_schema_refuses_a_misspelt_field(gke, kubernetes):
    manifest = dry_run(gke, "--tpu=v5e-16").replace("maxRestarts", "maxRestart")
    result = kubernetes.try_kubectl("apply", "--validate=strict", "--filename=-", given=manifest)
    assert 'unknown field "spec.failurePolicy.maxRestart"' in result.stderr


def test_any_text_reaches_the_container_unchanged(gke, kubernetes):
    pieces = [
        *"\"'\\$&#:{}[]*!|>%`\n\r\t\x1b\x7f \x85\u2028\u2029é日🙂",
        "$(HOME)",
        "\n---\n",
        "\\x",
    ]
    chance = random.Random(0)
    words = ["", "null", "1e3", "- a: b", *pieces]
    words += ["".join(chance.choices(pieces, k=8)) for _ in range(60)]
    manifest = dry_run(gke, "--tpu=v5e-4", "--skip_checks", job=[*JOB, *words])
    kubernetes.kubectl("apply", "--validate=strict", "--filename=-", given=manifest)
    container = job_of(kubernetes.every("jobsets")[0])["template"]["spec"]["containers"][0]
    # The kubelet turns $$ into $, and $(NAME) into a variable's value.
    expanded = [
        re.sub(r"\$(\$|\(\w+\))", lambda match: "$" if match[1] == "$" else "?", word)
        for word in container["command"]
    ]
    assert expanded == ["python", "-m", "jaxgan.main", "--use_tpu=true", *JOB, *words]


@pytest.mark.parametrize(
    ("status", "evicted", "fatal"),
    [(2, False, True), (3, False, True), (75, False, False), (1, False, False), (2, True, False)],
)
def test_only_a_mistake_or_divergence_fails_the_job_for_good(
    gke, kubernetes, status, evicted, fatal
):
    gke.begin("run", "--tpu=v5e-4", "--skip_checks")
    (rule,) = gke.await_jobset()["spec"]["failurePolicy"]["rules"]
    (pod,) = kubernetes.create_first_job()
    conditions = [{"type": "DisruptionTarget", "status": "True"}] if evicted else []
    kubernetes.set_pod(pod, "Failed", {"terminated": {"exitCode": status}}, conditions=conditions)
    wait_until(lambda: kubernetes.every("jobs")[0]["status"].get("conditions"))
    reason = kubernetes.every("jobs")[0]["status"]["conditions"][0]["reason"]
    assert (reason in rule["onJobFailureReasons"]) == fatal
    gke.end_jobset("Failed")
    gke.end(status if fatal else 75)
    assert gke.leftovers() == []


@pytest.mark.parametrize("generation", sorted(set(TPUS) - {"v2", "v3"}))
def test_the_script_knows_the_slices_that_plan_does(generation):
    slices = Slice.all_of(generation)
    script = 'source "$0"; for tpu; do resolve_tpu; echo $topology $hosts $chips_per_host; done'
    command = ["bash", "-c", script, LAUNCH / "lib/gke/options.sh", *(s.name for s in slices)]
    assert subprocess.check_output(command, text=True).splitlines() == [
        f"{'x'.join(map(str, s.shape))} {s.hosts} {s.chips // s.hosts}" for s in slices
    ]
