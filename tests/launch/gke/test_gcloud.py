"""gke.sh with the real gcloud, which checks each command's flags."""

import pytest

pytestmark = pytest.mark.lengthy


def test_two_spot_slices_train_and_nothing_is_left(gke_with_gcloud, cloud, kubernetes):
    gke = gke_with_gcloud
    gke.laptop.run("gs://near", f"--gke={kubernetes.namespace}", script="bucket.sh")
    assert cloud.bucket_bindings[0]["members"] == [
        "principal://iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/"
        f"some-project.svc.id.goog/subject/ns/{kubernetes.namespace}/sa/jaxgan"
    ]
    gke.begin("run", "--tpu=v5e-32", "--slices=2", "--spot")
    jobset = gke.await_jobset()
    assert cloud.history()[-3:] == ["POST builds", "POST nodePools", "POST nodePools"]
    pod = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    assert [pod["containers"][0]["image"]] == cloud.changes[-3][2]["images"]
    for pool in cloud.pools.values():
        assert pool["config"]["spot"]
        assert pool["config"]["machineType"] == "ct5lp-hightpu-4t"
        assert pool["config"]["labels"]["jaxgan"] == pod["nodeSelector"]["jaxgan"]
        assert pool["placementPolicy"]["tpuTopology"] == "4x8"
        assert pool["initialNodeCount"] == pool["autoscaling"]["maxNodeCount"] == 8
        assert pool["autoscaling"]["minNodeCount"] == 0
    assert cloud.objects
    gke.end_jobset("Completed")
    assert "WARNING" not in gke.end(0)
    assert not (cloud.pools or cloud.repositories or cloud.objects or kubernetes.every("jobsets"))


def test_a_tpu7x_on_flex_start_has_a_policy_and_starts_empty(gke_with_gcloud, cloud):
    gke_with_gcloud.run("create", "--tpu=tpu7x-16", "--flex_start", "--skip_checks")
    (_, _, policy), (_, _, pool) = cloud.changes
    assert policy["workloadPolicy"] == {"type": "HIGH_THROUGHPUT", "acceleratorTopology": "2x2x2"}
    assert pool["placementPolicy"]["policyName"] == policy["name"]
    assert pool["config"]["flexStart"]
    assert pool["initialNodeCount"] == 0
    gke_with_gcloud.run("delete")
    assert not (cloud.pools or cloud.policies)


def test_a_job_started_later_selects_the_pools_reservation(gke_with_gcloud, cloud, kubernetes):
    gke_with_gcloud.run("create", "--tpu=v6e-8", "--reservation=ours", "--skip_checks")
    assert "placementPolicy" not in cloud.pools["jaxgan-0"]
    cloud.repositories.add("one")
    gke_with_gcloud.run("start", "--skip_checks")
    job = kubernetes.every("jobsets")[0]["spec"]["replicatedJobs"][0]["template"]["spec"]
    assert job["template"]["spec"]["nodeSelector"]["cloud.google.com/reservation-name"] == "ours"


def test_no_code_is_uploaded_to_a_strangers_staging_bucket(gke_with_gcloud, cloud):
    cloud.strangers_buckets.add("some-project_cloudbuild")
    assert "may be a stranger's" in gke_with_gcloud.run("setup", status=2)
    assert not (cloud.objects or cloud.repositories)
