# shellcheck shell=bash disable=SC2034,SC2154
# Seeing a job through: telling its own faults from preemption, and resuming after the latter.

readonly UNFINISHED=75 # The trainer's status for "run again to resume".
readonly PATIENCE=15   # Polls for which workers may be silent, or outlive their peers.
retries_used=0
job_started=''

# Sums up the workers' states, given as arguments, in one word.
verdict() {
  local job live='' active='' over='' stopped='' disturbed='' bereaved='' failed='' mistaken=''
  for job in "$@"; do
    case $job in running | quiet) live=1 ;; *) over=1 ;; esac
    case $job in
      running) active=1 ;;
      quiet | 0) ;;
      stopped) stopped=1 ;;
      # Saved on SIGTERM, SIGTERM during start-up, the host restarted, never started.
      75 | 143 | vanished | idle) disturbed=1 ;;
      134) bereaved=1 ;; # A peer died.
      2) mistaken=1 ;;
      *) failed=1 ;;
    esac
  done
  # A host that is taken away can make its peers raise errors, which are not the job's fault.
  if (($# == 0)); then echo silent
  elif [[ $mistaken || ($failed && ! $disturbed && ! $stopped) ]]; then echo failed
  elif [[ $live && $over ]]; then echo ending
  elif [[ $active ]]; then echo running
  elif [[ $live ]]; then echo stalled
  elif [[ $stopped ]]; then echo stopped
  elif [[ $disturbed || $bereaved ]]; then echo interrupted
  else echo finished
  fi
}

# Waits for something to act on. Sets `outcome` to finished, failed, stopped, stalled,
# interrupted (the slice is sound), lost (it must be replaced) or gone (someone ended it).
await_outcome() {
  local troubled=0 shown='' progress answered
  while :; do
    answered=1
    gather_reports || answered=''
    # shellcheck disable=SC2046
    outcome=$(verdict $(cut -d '|' -f 2 <<<"$reports"))
    case $answered:$outcome in
      1:finished | 1:stopped | 1:stalled) return 0 ;;
      1:running)
        troubled=0 progress=$(latest_progress)
        [[ $progress == "$shown" ]] || say "$progress"
        shown=$progress
        pause
        continue
        ;;
    esac

    # A preemption can look like any fault, and the API may be a little late to tell of it.
    pause
    look
    if is_gone; then
      outcome=gone && return 0
    elif is_lost; then
      outcome=lost && return 0
    fi
    case $state:$answered:$outcome in
      READY:1:failed | READY:1:interrupted) return 0 ;;
      UNANSWERED:* | DELETING:* | STOPPING:*) ;; # No evidence against the slice.
      *) troubled=$((troubled + 1)) ;;
    esac
    [[ $state == READY ]] || say "$name is $state. Waiting."
    if ((troubled >= PATIENCE)); then
      say "Some workers have been silent or stuck for $PATIENCE polls."
      outcome=lost && return 0
    fi
  done
}

spend_retry() {
  if ((retries_used >= retries)); then
    say "$1 Giving up after $retries retries. The same job resumes from its last checkpoint."
    exit $UNFINISHED
  fi
  retries_used=$((retries_used + 1))
  say "$1 Retry $retries_used of $retries."
}

# Installs and starts the job. Returns 1 if the slice was lost meanwhile.
begin_job() {
  set_up_workers && job_started=1 && start_job && return 0
  pause
  look
  is_lost && return 1
  say "Could not set up and start the job, for the reason above."
  exit 1
}

replace_slice() {
  local reason="$name was preempted or broke down."
  while :; do
    spend_retry "$reason"
    job_started=''
    delete_slice || exit 1
    if create_slice; then
      begin_job && return 0
      reason="$name was lost during set-up."
    else
      reason="No slice was granted."
      pause
    fi
  done
}

watch_job() {
  job_started=1
  while :; do
    await_outcome
    case $outcome in
      lost) replace_slice ;;
      interrupted)
        spend_retry "The job was interrupted, though the slice is sound."
        start_job || say "Some workers did not start."
        ;;
      stalled)
        spend_retry "No worker has logged anything for $stall_minutes minutes."
        { stop_job && start_job; } || replace_slice
        ;;
      *) break ;;
    esac
  done
  job_started=''
  conclude
}

conclude() {
  if [[ $outcome == gone ]]; then
    say "$name was deleted or stopped, by a person or by its idle guard, so it is not made again." \
      "If the trainer had ended, $(log_folder)/ has its logs, which end with its exit status."
    exit $UNFINISHED
  fi
  show_logs >&2 || true
  show_reports >&2 || true
  say "Whole logs: $(log_folder)/"
  case $outcome in
    finished) say "The job finished. Its results are in $workdir." && exit 0 ;;
    stopped) say "The job was stopped. Run it again to resume." && exit $UNFINISHED ;;
  esac
  say "The job failed by its own fault, so it is not retried."
  if grep -q '^[^|]*|2|' <<<"$reports"; then exit 2; fi
  exit 1
}
