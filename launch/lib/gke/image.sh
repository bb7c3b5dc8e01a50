# shellcheck shell=bash disable=SC2034,SC2154
# The job's image. It has a repository of its own, so that deleting the job deletes all of it.

repositories() { cloud artifacts repositories "$@" "$unique_name" --location="$region"; }

image() { echo "$region-docker.pkg.dev/$(tr : / <<<"$project")/$unique_name/trainer:latest"; }

staged_source() { echo "gs://${project//[:.]/_}_cloudbuild/$unique_name"; }

build_image() {
  cp "$root/launch/Dockerfile" "$scratch/code"
  say "Building the image with Cloud Build, which takes some minutes."
  repositories create --repository-format=docker 2>"$scratch/stderr" ||
    grep -q ALREADY_EXISTS "$scratch/stderr" || {
    must_delete='' # Nothing has been made yet.
    refuse_unless_outage "$scratch/stderr" "Cannot make a repository; gcloud's reason is above."
  }
  cloud builds submit "$scratch/code" --tag="$(image)" --region="$region" \
    --gcs-source-staging-dir="$(staged_source)" >"$scratch/build.log" 2>&1 && return 0
  tail -n 20 "$scratch/build.log" >&2
  say "The image was not built, for the reason above."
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
