# shellcheck shell=bash disable=SC2034,SC2154
# The watcher. The JobSet restarts the trainers, so this only reports, and bounds each wait.

readonly WARNINGS_AFTER_SECONDS=300

shown_restarts=0 shown_line='' bad_polls=0 warned_since=''

# Waits for the job to end. Leaves `job` as finished, failed, stopped or absent.
watch_job() {
  local states
  job_started=1 phase='' phase_since=$(now)
  while :; do
    read_job
    case $job in
      active)
        say_restarts
        if states=$(pod_states 2>/dev/null); then watch_pods "$states"; fi
        ;;
      unanswered) say "The cluster does not answer. The job goes on meanwhile." ;;
      *) break ;;
    esac
    pause
  done
  job_started=''
  # A stopped trainer may still be saving, and its node must outlive that.
  if [[ $job == stopped ]]; then stop_job || true; fi
}

say_restarts() {
  ((${restarts:-0} > shown_restarts)) || return 0
  say "The trainers were preempted or failed, and have been restarted $restarts times in all."
  shown_restarts=$restarts phase=''
}

watch_pods() {
  case $1 in
    *ErrImage* | *ImagePull* | *InvalidImageName* | *CreateContainer*) watch_broken_pods ;;
    '' | *Pending*) watch_pending_pods ;;
    *) watch_running_pods ;;
  esac
}

# Returns 1 if the Pods were in that phase already.
enter_phase() {
  [[ $phase != "$1" ]] || return 1
  phase=$1 phase_since=$(now)
}

show_warnings() { kube get events --field-selector=type=Warning | tail -n 10 >&2 || true; }

# Kubernetes would try again for ever, on nodes that are billed.
watch_broken_pods() {
  bad_polls=$((bad_polls + 1))
  ((bad_polls >= MAX_BAD_POLLS)) || return 0
  show_warnings
  say "The Pods cannot start their container. The nodes' account needs" \
    "roles/artifactregistry.reader to pull the image."
  exit 1
}

watch_pending_pods() {
  if [[ $phase == running ]]; then stop_billing; fi
  if enter_phase pending; then say "The Pods are waiting for nodes, or for the image."; fi
  if (($(now) - phase_since > WARNINGS_AFTER_SECONDS)) && [[ $warned_since != "$phase_since" ]]; then
    warned_since=$phase_since
    say "They are still waiting. If the cluster's warnings below name a quota, raise that."
    show_warnings
  fi
  (($(now) - phase_since > queue_hours * 3600)) || return 0
  show_warnings
  say "The Pods have had no nodes for $queue_hours hours. Run the same command again to resume."
  exit "$EXIT_RESUMABLE"
}

watch_running_pods() {
  local line
  enter_phase running || true
  bad_polls=0
  [[ $billed_since ]] || start_billing
  line=$(latest_line 2>/dev/null) || return 0
  if [[ $line != "$shown_line" ]]; then
    shown_line=$line phase_since=$(now)
    say_progress "${line#* }"
  elif ((stall_minutes && $(now) - phase_since >= stall_minutes * 60)); then
    say "No Pod has logged anything for $stall_minutes minutes, so the trainers are restarted."
    kube delete pods --selector="$(job_selector)" --wait=false >/dev/null || true
    phase=''
  fi
}

report_outcome() {
  local status
  case $job in
    absent) say "There is no JobSet named $name, or it was deleted." && exit "$EXIT_RESUMABLE" ;;
    stopped) say "The job was stopped. Run it again to resume." && exit "$EXIT_RESUMABLE" ;;
  esac
  show_logs >&2 || true
  if [[ $job == finished ]]; then say_finished && exit 0; fi
  status=$(fatal_status) || true
  if [[ $status ]]; then
    say "The job failed by its own fault, so it is not retried." && exit "$status"
  fi
  say "The job has used all its retries, and the logs above show how its last try ended." \
    "The same job resumes from its last checkpoint."
  exit "$EXIT_RESUMABLE"
}
