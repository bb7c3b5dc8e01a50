#!/usr/bin/env bash
# Runs a jaxgan job on TPU slices in your GKE cluster, as a JobSet. docs/gke.md is the guide.
#
#   launch/gke.sh COMMAND --cluster=NAME [OPTION...] [-- TRAINER_ARGUMENT...]
#   launch/gke.sh run --cluster=tpus --tpu=v6e-16 -- --config=configs/wgan.py --workdir=gs://B/run
#
# Commands:
#   run       check, setup, create, start and watch; then delete, however the job ends
#   check     look for mistakes in the job and the cluster, renting nothing
#   selftest  run `jaxgan selftest` on the slices; if there are none, rent them meanwhile
#   create    make a node pool for each slice
#   setup     build this checkout into an image, with Cloud Build
#   start     create the JobSet, which restarts the trainers after a preemption or a crash
#   watch     wait for the job to end
#   status    show the state of the node pools, the JobSet and its Pods
#   logs      show the end of each Pod's log
#   stop      make the trainer save and exit
#   delete    delete the JobSet, the node pools and the image, at once
#
# Options:
#   --cluster=NAME      a Standard cluster with Workload Identity and JobSet
#   --project=ID        default: gcloud's project
#   --zone=ZONE         where the slices are; default: gcloud's compute/zone
#   --location=PLACE    the cluster's region or zone; default: the slices' zone
#   --namespace=NAME    default: default
#   --name=NAME         the job's name; default: jaxgan
#   --dry_run           print the commands and the manifest in place of running them
# For run, check, create and selftest:
#   --tpu=TYPE          each slice's type, such as v5e-32, v5p-16, v6e-16 or tpu7x-16; also v4
#   --slices=N          how many slices train as one job; default: 1
#   --spot              cheaper, but may be preempted
#   --reservation=NAME  take the slices from a reservation in this project
#   --flex_start        wait for capacity, then keep it for up to seven days
#   --queued            wait for capacity, where a plain request would fail
#   --create_flag=FLAG  passed to gcloud's node-pools create; may be repeated
# For run, check and start:
#   --retries=N         how often the JobSet restarts the trainers; default: 10
#   --skip_checks       check nothing but the workdir, the config's path and the manifest
#   --skip_plan         do not compile for the slices first
# For run and watch:
#   --price_per_hour=P  the price of all the slices, to show what is spent and what is to come
#   --queue_hours=N     how long Pods may wait for nodes; default: 24
#   --stall_minutes=N   restart a job whose logs are all quiet this long; default: 60; 0: never
#   --poll_seconds=N    the time between polls of the job; default: 60
#   --delete            make watch delete everything at the end, as run does
# For logs:
#   --lines=N           default: 40
#   --worker=N          that host of each slice; default: all
#   --follow            keep printing
#
# Exit status: 0 done; 75 unfinished, run again to resume; 2 a mistake of yours; 3 diverged;
# 1 another fault.
set -eo pipefail

root=$(CDPATH='' cd "$(dirname "$0")/.." && pwd)
# shellcheck source-path=SCRIPTDIR
source "$root/launch/lib/common.sh"
source "$root/launch/lib/options.sh"
source "$root/launch/lib/checks.sh"
source "$root/launch/lib/code.sh"
source "$root/launch/lib/cost.sh"
source "$root/launch/lib/lifecycle.sh"
source "$root/launch/lib/gke/options.sh"
source "$root/launch/lib/gke/cluster.sh"
source "$root/launch/lib/gke/pools.sh"
source "$root/launch/lib/gke/image.sh"
source "$root/launch/lib/gke/manifest.sh"
source "$root/launch/lib/gke/job.sh"
source "$root/launch/lib/gke/watch.sh"

run_command() {
  require_free_name
  require_no_active_job
  check_command
  prevent_sleep
  must_delete=1
  build_image # This comes first, so that no slice is billed meanwhile.
  create_pools
  start_job
  watch_job
  report_outcome
}

check_command() {
  check_cluster
  write_training_manifest
  check_manifest
  check_job_on_slices
  check_bucket_grant
  say_budget
}

selftest_command() {
  require_pools
  if [[ $pools ]]; then adopt_pools; else resolve_tpu && require_free_name; fi
  require_no_active_job
  check_cluster
  write_selftest_manifest
  check_manifest
  prevent_sleep
  if [[ ! $pools ]]; then must_delete=1; fi
  build_image
  if [[ ! $pools ]]; then create_pools; fi
  start_job
  watch_job
  show_logs || true
  [[ $job == finished ]] && return 0
  say "The self-test did not pass. Its Pods' logs are above."
  exit 1
}

create_command() {
  require_free_name
  check_cluster
  must_delete=1 # A request that failed or was interrupted may have left something behind.
  create_pools
  must_delete=''
  say "The node pools of $name are ready. GKE removes their nodes while no job uses them."
}

setup_command() {
  require_no_active_job # Its Pods would take the new image when they restart.
  build_image
}

start_command() {
  require_pools
  adopt_pools
  require_no_active_job
  check_command
  # `setup` may not have known of these files.
  if ((${#own_folders[@]})); then build_image; else require_image; fi
  start_job
}

watch_command() {
  require_pools
  adopt_pools
  prevent_sleep
  must_delete=$delete_after
  watch_job
  report_outcome
}

status_command() {
  require_pools
  if [[ $pools ]]; then cut -d '|' -f 1,2 <<<"$pools" | sed 's/|/: /'; else echo "$name: ABSENT"; fi
  kube get jobset "$name" --ignore-not-found
  kube get pods --selector="$(job_selector)"
}

delete_command() {
  require_pools
  if [[ $pools ]]; then adopt_pools; fi
  (connect) || true # The node pools are deleted even if the cluster does not answer.
  delete_slice
}

main() {
  parse_command "$@"
  check_options
  case $verb in run | check | create) resolve_tpu ;; esac
  case $verb in run | check | start) resolve_job ;; esac
  if [[ $verb == setup && ${#trainer_arguments[@]} -gt 0 ]]; then resolve_job; fi
  resolve_project
  resolve_zone
  resolve_cluster

  begin_launch
  export KUBECONFIG=$scratch/kubeconfig # The user's own contexts are neither read nor changed.
  case $verb in run | check | selftest | setup | start) snapshot_code ;; esac
  [[ $verb == delete ]] || connect
  case $verb in
    run) run_command ;;
    check)
      check_command
      say "Found no mistake."
      ;;
    selftest) selftest_command ;;
    create) create_command ;;
    setup) setup_command ;;
    start) start_command ;;
    watch) watch_command ;;
    status) status_command ;;
    logs) show_logs ${follow:+--follow} ;;
    stop) stop_job ;;
    delete) delete_command ;;
  esac
}

main "$@"
