# shellcheck shell=bash disable=SC2034,SC2154
# Reaching the user's cluster, and the checks that only GKE needs.

# Sets `region`, and `unique_name` for what lives outside the cluster: two clusters in a project may
# each have a job of the same name.
resolve_cluster() {
  region=${zone%-*} location=${location:-$zone}
  [[ $location == "$region" || $location == "$region"-? ]] ||
    refuse "A cluster in $location cannot have slices in $zone. Give --zone=ZONE in its region."
  unique_name=$name-$(cksum <<<"$location/$cluster" | cut -d ' ' -f 1)
}

kube() { run_or_print kubectl --namespace="$namespace" --request-timeout=60s "$@"; }

connect() {
  local program
  for program in kubectl gke-gcloud-auth-plugin; do
    [[ $dry_run ]] || command -v $program >/dev/null ||
      refuse "$program is not on the PATH. Install it: gcloud components install $program"
  done
  cloud container clusters get-credentials "$cluster" --location="$location" 2>"$scratch/stderr" ||
    refuse_unless_outage "$scratch/stderr" "Cannot reach the cluster $cluster in $location;" \
      "gcloud's reason is above. A regional cluster needs --location=$region."
}

check_cluster() {
  [[ $skip_checks ]] && return 0
  local fields
  fields=$(cloud container clusters describe "$cluster" --location="$location" \
    --format="value[separator='|'](autopilot.enabled, workloadIdentityConfig.workloadPool)" \
    2>"$scratch/stderr") ||
    refuse_unless_outage "$scratch/stderr" "Cannot look up $cluster; gcloud's reason is above."
  [[ $fields != True* ]] ||
    refuse "$cluster is an Autopilot cluster, which takes no node pools. Use a Standard one."
  [[ $dry_run || ${fields#*|} ]] ||
    refuse "$cluster lacks Workload Identity, so its Pods could not use the bucket. Run:" \
      "$(quoted gcloud container clusters update "$cluster" --location="$location" \
        --workload-pool="$project.svc.id.goog")"
}

# The cluster validates the manifest without storing it.
check_manifest() {
  kube apply --dry-run=server --validate=strict --filename="$scratch/check.yaml" \
    >/dev/null 2>"$scratch/stderr" && return 0
  if grep -q 'no matches for kind "JobSet"' "$scratch/stderr"; then
    refuse "JobSet is not installed in $cluster. docs/gke.md has the command that installs it."
  fi
  refuse_unless_outage "$scratch/stderr" "$cluster refuses the job; kubectl's reason is above."
}

# A device of several slices holds as much as one of a single slice with as many chips.
check_job_on_slices() {
  local planned=${tpu%-*}-$((size * slices))
  if ! is_slice_size $((size * slices)); then
    planned=''
    [[ $skip_checks$skip_plan ]] ||
      say "Not checking that the job fits: no single slice has as many chips as $slices x $tpu."
  fi
  check_job "$planned"
}

# This only warns, because the project or a group may grant the right unseen.
check_bucket_grant() {
  [[ $skip_checks ]] && return 0
  local bucket members
  bucket=$(bucket_of "$workdir")
  members=$(cloud storage buckets get-iam-policy "$bucket" --format='value(bindings.members)' \
    2>/dev/null) || true
  [[ $dry_run || $members == *"/subject/ns/$namespace/sa/jaxgan'"* ]] ||
    say "WARNING: $bucket shows no grant to this job's Pods. This gives one:" \
      "$(quoted launch/bucket.sh "$bucket" --gke="$namespace" --zone="$zone" --project="$project")"
}
