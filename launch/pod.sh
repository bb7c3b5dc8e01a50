#!/usr/bin/env bash
# Runs a jaxgan job on a Cloud TPU slice. docs/pods.md is the guide.
#
#   launch/pod.sh COMMAND [OPTION...] [-- TRAINER_ARGUMENT...]
#   launch/pod.sh run --tpu=v5e-32 --spot --queued -- --config=configs/wgan.py --workdir=gs://B/run
#
# Commands:
#   run       check, create, setup, start and watch; then delete the slice, however the job ends
#   check     look for mistakes in the job, renting nothing
#   selftest  run `jaxgan selftest` on the slice; if there is none, rent one of --tpu meanwhile
#   create    rent a slice
#   setup     install Python and this checkout on every worker
#   start     start the trainer on every worker, detached
#   watch     wait for the job to end, replacing the slice and resuming if it is preempted
#   status    show the state of the slice and of each worker's trainer
#   logs      show the end of each worker's log
#   stop      make the trainer save and exit; the slice is still billed
#   delete    delete the slice, at once
#
# Options:
#   --project=ID        default: gcloud's project
#   --zone=ZONE         default: gcloud's compute/zone
#   --name=NAME         the slice's name; default: jaxgan
#   --dry_run           print the commands in place of running them
#   --internal_ip       reach the workers by their internal addresses
# For run, create, watch and selftest:
#   --tpu=TYPE          such as v5e-32, v5p-8 or v6e-16; also v2, v3 and v4
#   --spot              cheaper, but may be preempted
#   --queued            wait for capacity, where a plain request would fail
#   --autocheckpoint    give the trainer five minutes to save before maintenance; needs gcloud alpha
#   --price_per_hour=P  the whole slice's price, to show what is spent and what the rest will cost
#   --queue_hours=N     how long a queued request may wait; default: 24
#   --idle_minutes=N    the slice deletes itself when idle this long; default: 30; 0: never
#   --runtime=NAME      the workers' image; default: the one for that generation
#   --create_flag=FLAG  passed to gcloud's create, such as --network=NAME; may be repeated
# For run, check, create and start:
#   --skip_checks       check nothing but the workdir and the config's path
#   --skip_plan         do not compile for the slice first
# For run and watch:
#   --retries=N         the most restarts and new requests in all; an outage is one; default: 10
#   --outage_minutes=N  how long to keep the slice during an outage; default: 120
#   --stall_minutes=N   restart a job whose logs are all quiet this long; default: 60; 0: never
#   --poll_seconds=N    the time between polls of the job; default: 60
#   --delete            make watch delete the slice at the end, as run does
# For logs:
#   --lines=N           default: 40
#   --worker=N          default: all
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
source "$root/launch/lib/pod/options.sh"
source "$root/launch/lib/pod/checks.sh"
source "$root/launch/lib/pod/slice.sh"
source "$root/launch/lib/pod/job.sh"
source "$root/launch/lib/pod/watch.sh"

run_command() {
  require_free_name
  check_tpu_type
  check_job "$tpu"
  check_idle_guard
  say_budget
  prevent_sleep
  must_delete=1
  rent_slice
  set_up_and_start || replace_slice
  watch_job
}

check_command() {
  if [[ $tpu ]]; then resolve_tpu && check_tpu_type; fi
  check_job "$tpu"
  check_idle_guard
  say_budget
  say "Found no mistake."
}

selftest_command() {
  if [[ $tpu ]]; then dry_run_state=ABSENT; fi
  require_state
  if [[ $state == ABSENT ]]; then
    [[ $tpu ]] || refuse "$zone has no slice named $name. Give --tpu=TYPE to rent one for the test."
    resolve_tpu
    check_tpu_type
    check_idle_guard
    prevent_sleep
    must_delete=1
    rent_slice
  fi
  set_up_workers && run_selftest && return 0
  say "The self-test did not pass, for the reason above."
  exit 1
}

create_command() {
  require_free_name
  check_tpu_type
  check_idle_guard
  must_delete=1 # A request that failed or was interrupted may have left something behind.
  rent_slice
  must_delete=''
  say "$name is ready, and is billed until it is deleted."
}

start_command() {
  check_job "$tpu"
  # `setup` may not have known of these files.
  if ((${#own_folders[@]})); then set_up_workers; fi
  start_job
}

watch_command() {
  require_state
  [[ $state != ABSENT ]] || refuse "$zone has no slice named $name. Use 'run' to make one."
  adopt_slice
  # A replacement is of the same kind, even if the options were forgotten.
  queued=${queued:-$in_queue}
  if [[ $tier == spot ]]; then spot=1; fi
  autocheckpoint=${autocheckpoint:-$has_autocheckpoint}
  prevent_sleep
  must_delete=$delete_after
  if [[ $in_queue && $state != READY ]] && ! is_lost && ! is_gone; then wait_in_queue || true; fi
  start_billing
  # No worker can report until the slice has been set up.
  if [[ $state == READY ]] && ! gather_reports 2>/dev/null && [[ ! $reports ]]; then
    set_up_and_start || replace_slice
  fi
  watch_job
}

status_command() {
  require_state
  echo "$name: $state"
  [[ $state == READY ]] || return 0
  local status=0
  gather_reports || status=1
  show_reports
  ((status == 0)) || say "Some workers did not answer, or have not been through 'setup'."
  return $status
}

logs_command() { if [[ $follow ]]; then follow_log; else show_logs; fi; }

delete_command() {
  require_state
  if [[ $state == ABSENT ]]; then
    say "$zone has no slice named $name."
    return 0
  fi
  adopt_slice
  request_deletion || delete_slice
}

rent_slice() {
  create_slice && return 0
  say "No slice was granted; gcloud's reason is above. If the zone is full, --queued waits."
  exit 1
}

main() {
  parse_command "$@"
  case $verb in run | create | watch) resolve_tpu ;; esac
  case $verb in run | check | start | watch) resolve_job ;; esac
  if [[ $verb == setup && ${#trainer_arguments[@]} -gt 0 ]]; then resolve_job; fi
  if [[ $workdir ]]; then check_log_folder; fi
  resolve_project
  resolve_zone
  [[ $verb == delete ]] || check_ssh_key

  begin_launch
  case $verb in run | check | selftest | setup | start | watch) snapshot_code ;; esac
  case $verb in
    run) run_command ;;
    check) check_command ;;
    selftest) selftest_command ;;
    create) create_command ;;
    setup) set_up_workers ;;
    start) start_command ;;
    watch) watch_command ;;
    status) status_command ;;
    logs) logs_command ;;
    stop) stop_job ;;
    delete) delete_command ;;
  esac
}

main "$@"
