# shellcheck shell=bash disable=SC2034,SC2154
# Seeing a job through: telling its own faults from preemptions and outages, and resuming it.

readonly PATIENCE=15     # Polls for which workers may be silent, or outlive their peers.
readonly CRASH_RETRIES=2 # With no new checkpoint between them.
retries_used=0
job_started=''
# Since the newest checkpoint that was seen: how often the job has crashed, when an outage began,
# and the seconds of its latest pause.
saved_step=-1 crashes=0 outage_since='' outage_pause=0

# Sums up the workers' states, given as arguments, in one word.
verdict() {
  local job live='' active='' over='' stopped='' unavailable='' disturbed='' bereaved=''
  local crashed='' hopeless=''
  for job in "$@"; do
    case $job in running | quiet) live=1 ;; *) over=1 ;; esac
    case $job in
      running) active=1 ;;
      quiet | 0) ;;
      stopped) stopped=1 ;;
      75) unavailable=1 ;;                  # Storage is out, or it saved on SIGTERM.
      143 | vanished | idle) disturbed=1 ;; # SIGTERM during start-up, a reboot, never started.
      134) bereaved=1 ;;                    # A peer died.
      2 | 3) hopeless=1 ;;                  # A mistake, or it diverged.
      *) crashed=1 ;;
    esac
  done
  # A host that is taken away can make its peers raise errors, which are not the job's fault.
  if (($# == 0)); then echo silent
  elif [[ $hopeless ]]; then echo failed
  elif [[ $live && $over ]]; then echo ending
  elif [[ $active ]]; then echo running
  elif [[ $live ]]; then echo stalled
  elif [[ $stopped ]]; then echo stopped
  elif [[ $unavailable ]]; then echo unavailable
  elif [[ $crashed && ! $disturbed ]]; then echo crashed
  elif [[ $disturbed || $bereaved ]]; then echo interrupted
  else echo finished
  fi
}

# Waits for something to act on. Sets `outcome` to finished, failed, stopped, stalled, crashed,
# unavailable, interrupted (the slice is sound), lost (it must be replaced) or gone (it was ended).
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
        [[ $progress == "$shown" ]] || say_progress "$progress"
        shown=$progress
        if [[ $outage_since ]] || ((crashes)); then look_for_checkpoint; fi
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
      READY:1:failed | READY:1:crashed | READY:1:unavailable | READY:1:interrupted) return 0 ;;
      UNANSWERED:* | DELETING:* | STOPPING:*) ;; # No evidence against the slice.
      *) troubled=$((troubled + 1)) ;;
    esac
    [[ $state == READY ]] || say "$name is $state. Waiting."
    if ((troubled >= PATIENCE)); then
      say "Some workers have been silent or stuck for $PATIENCE polls."
      # If those that ended say why, the slice is sound and the others only need stopping.
      # shellcheck disable=SC2046
      outcome=$(verdict $(cut -d '|' -f 2 <<<"$reports" | grep -vxE 'running|quiet'))
      case $state:$answered:$outcome in
        READY:1:crashed | READY:1:unavailable) stop_job && return 0 ;;
      esac
      outcome=lost && return 0
    fi
  done
}

# A new checkpoint is the one sure sign that a trouble is over: a trainer can run for many minutes
# without getting anywhere. A bucket that does not answer shows nothing.
look_for_checkpoint() {
  local step
  step=$(cloud storage ls "${workdir%/}/checkpoints/" 2>/dev/null |
    sed -n 's|.*/\([0-9]\{1,15\}\)/$|\1|p' | sort -n | tail -n 1) || true
  [[ $step ]] && ((10#$step > saved_step)) || return 0
  saved_step=$((10#$step)) crashes=0 outage_since='' outage_pause=0
}

# An outage uses one retry, however often the trainer is started in it. Time bounds it instead.
wait_out_outage() {
  look_for_checkpoint
  if [[ ! $outage_since ]]; then
    spend_retry "The job was interrupted, though the slice is sound."
    outage_since=$(now)
    return 0
  fi
  if (($(now) - outage_since >= outage_minutes * 60)); then
    show_logs >&2 || true
    say "The job has saved nothing in $outage_minutes minutes of trying. Giving up, to end the" \
      "bill. The same job resumes from its last checkpoint."
    exit "$UNFINISHED"
  fi
  # A longer pause would let the idle guard delete the slice.
  local longest=$((idle_minutes && idle_minutes < 30 ? idle_minutes * 20 : 600))
  outage_pause=$((outage_pause ? 2 * outage_pause : poll_seconds))
  outage_pause=$((outage_pause < longest ? outage_pause : longest))
  say "The trainer met a passing fault again. The slice is kept; next try in $outage_pause s."
  pause "$outage_pause"
}

# Returns 1 once the job has crashed too often.
forgive_crash() {
  look_for_checkpoint
  ((crashes < CRASH_RETRIES && retries_used < retries)) || return 1
  crashes=$((crashes + 1))
  show_logs >&2 || true
  spend_retry "The trainer failed, perhaps by chance."
}

spend_retry() {
  if ((retries_used >= retries)); then
    say "$1 Giving up after $retries retries. The same job resumes from its last checkpoint."
    exit "$UNFINISHED"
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
    stop_meter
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

restart_job() { start_job || say "Some workers did not start."; }

watch_job() {
  job_started=1
  while :; do
    await_outcome
    case $outcome in
      lost) replace_slice ;;
      interrupted)
        spend_retry "The job was interrupted, though the slice is sound."
        restart_job
        ;;
      unavailable)
        wait_out_outage
        restart_job
        ;;
      crashed)
        forgive_crash || break
        restart_job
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
    exit "$UNFINISHED"
  fi
  show_logs >&2 || true
  show_reports >&2 || true
  say "Whole logs: $(log_folder)/"
  case $outcome in
    finished) say "The job finished, at its last step or at max_hours. See $workdir." && exit 0 ;;
    crashed) say "The job failed, and is not retried again. The logs above say why." && exit 1 ;;
    stopped) say "The job was stopped. Run it again to resume." && exit "$UNFINISHED" ;;
  esac
  say "The job failed by its own fault, so it is not retried."
  if grep -q '^[^|]*|2|' <<<"$reports"; then exit 2; fi
  exit 3
}
