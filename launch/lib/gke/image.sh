# shellcheck shell=bash disable=SC2034,SC2154
# The job's image. It has a repository of its own, so that deleting the job deletes all of it.

repositories() { cloud artifacts repositories "$@" "$unique_name" --location="$region"; }

image() { echo "$region-docker.pkg.dev/$(tr : / <<<"$project")/$unique_name/trainer:latest"; }

staging_bucket() { echo "${project//[:.]/_}_cloudbuild"; }

staged_source() { echo "gs://$(staging_bucket)/$unique_name"; }

# Bucket names are global, and gcloud does not check the owner of a staging bucket that it is given.
require_own_staging_bucket() {
  cloud storage buckets list --format='value(name)' 2>/dev/null >"$scratch/buckets" || true
  grep -qxF "$(staging_bucket)" "$scratch/buckets" && return 0
  cloud storage buckets create "gs://$(staging_bucket)" 2>"$scratch/stderr" && return 0
  must_delete='' # Nothing has been made yet.
  refuse_unless_outage "$scratch/stderr" \
    "gs://$(staging_bucket) is not listed among this project's buckets, and cannot be made." \
    "It may be a stranger's, so your code is not uploaded there."
}

build_image() {
  cp "$root/launch/Dockerfile" "$scratch/code"
  require_own_staging_bucket
  say "Building the image with Cloud Build, which takes some minutes."
  repositories create --repository-format=docker 2>"$scratch/stderr" ||
    grep -q ALREADY_EXISTS "$scratch/stderr" || {
    must_delete='' # Nothing has been made yet.
    refuse_unless_outage "$scratch/stderr" "Cannot make a repository; gcloud's reason is above."
  }
  # The build names no region, since many projects may build in only a few.
  cloud builds submit "$scratch/code" --tag="$(image)" \
    --gcs-source-staging-dir="$(staged_source)" >"$scratch/build.log" 2>&1 && return 0
  tail -n 20 "$scratch/build.log" >&2
  say "The image was not built, for the reason above. If that is a missing permission, the" \
    "builder's account needs roles/cloudbuild.builds.builder; docs/gke.md has the command."
  exit 1
}

require_image() {
  repositories describe >/dev/null 2>"$scratch/stderr" ||
    refuse_unless_outage "$scratch/stderr" "$name has no image yet. Build one with 'setup'."
}

delete_image() {
  delete_if_present repositories delete &&
    delete_if_present cloud storage rm --recursive "$(staged_source)/"
}
