# shellcheck shell=bash disable=SC2034,SC2154
# The watcher, which tells a job's own failures from preemptions and outages, and restarts it.

readonly CRASH_RETRIES=2 # A new checkpoint resets the count.
retries_used=0
# The newest checkpoint's step, and since then: the number of crashes, the time at which an outage
# began, and the seconds of its latest pause.
saved_step=-1 crashes=0 outage_since='' outage_pause=0

# Sums up the workers' states, given as arguments, in one word.
job_state() {
  local job live='' active='' over='' stopped='' unavailable='' interrupted='' peer_died=''
  local crashed='' fatal=''
  for job in "$@"; do
    case $job in running | quiet) live=1 ;; *) over=1 ;; esac
    case $job in
      running) active=1 ;;
      quiet | 0) ;;
      stopped) stopped=1 ;;
      75) unavailable=1 ;;                    # An outage, or a save on SIGTERM.
      143 | vanished | idle) interrupted=1 ;; # An early SIGTERM, a reboot, or no start.
      134) peer_died=1 ;;
      2 | 3) fatal=1 ;;                       # A user's mistake, or divergence.
      *) crashed=1 ;;
    esac
  done
  # A host that is taken away can make its peers raise errors, which are not the job's fault.
  if (($# == 0)); then echo silent
  elif [[ $fatal ]]; then echo failed
  elif [[ $live && $over ]]; then echo ending
  elif [[ $active ]]; then echo running
  elif [[ $live ]]; then echo stalled
  elif [[ $stopped ]]; then echo stopped
  elif [[ $unavailable ]]; then echo unavailable
  elif [[ $crashed && ! $interrupted ]]; then echo crashed
  elif [[ $interrupted || $peer_died ]]; then echo interrupted
  else echo finished
  fi
}

# Waits for something to act on. Sets `outcome` to finished, failed, stopped, stalled, crashed,
# unavailable, interrupted (the slice is sound), lost (it must be replaced) or gone (it was ended).
await_outcome() {
  local bad_polls=0 shown='' progress answered
  while :; do
    answered=1
    gather_reports || answered=''
    # shellcheck disable=SC2046
    outcome=$(job_state $(cut -d '|' -f 2 <<<"$reports"))
    case $answered:$outcome in
      1:finished | 1:stopped | 1:stalled) return 0 ;;
      1:running)
        bad_polls=0 progress=$(latest_progress)
        [[ $progress == "$shown" ]] || say_progress "$progress"
        shown=$progress
        if [[ $outage_since ]] || ((crashes)); then check_for_new_checkpoint; fi
        pause
        continue
        ;;
    esac

    # A preemption can look like any fault, and the API may be a little late to tell of it.
    pause
    read_state
    if is_gone; then
      outcome=gone && return 0
    elif is_lost; then
      outcome=lost && return 0
    fi
    case $state:$answered:$outcome in
      READY:1:failed | READY:1:crashed | READY:1:unavailable | READY:1:interrupted) return 0 ;;
      UNANSWERED:* | DELETING:* | STOPPING:*) ;; # These do not show that the slice is broken.
      *) bad_polls=$((bad_polls + 1)) ;;
    esac
    [[ $state == READY ]] || say "$name is $state. Waiting."
    if ((bad_polls >= MAX_BAD_POLLS)); then
      say "Some workers have been silent or stuck for $MAX_BAD_POLLS polls."
      # If some trainers exited with a status, the slice works, and the rest only need stopping.
      # shellcheck disable=SC2046
      outcome=$(job_state $(cut -d '|' -f 2 <<<"$reports" | grep -vxE 'running|quiet'))
      case $state:$answered:$outcome in
        READY:1:crashed | READY:1:unavailable) stop_job && return 0 ;;
      esac
      outcome=lost && return 0
    fi
  done
}

count_retry() {
  if ((retries_used >= retries)); then
    say "$1 Giving up after $retries retries. The same job resumes from its last checkpoint."
    exit "$EXIT_RESUMABLE"
  fi
  retries_used=$((retries_used + 1))
  say "$1 Retry $retries_used of $retries."
}

# Only a new checkpoint shows that an outage or a crash loop is over, since a trainer can run for
# minutes without progress. If the bucket does not answer, nothing changes.
check_for_new_checkpoint() {
  local step
  step=$(cloud storage ls "${workdir%/}/checkpoints/" 2>/dev/null |
    sed -n 's|.*/\([0-9]\{1,15\}\)/$|\1|p' | sort -n | tail -n 1) || true
  [[ $step ]] && ((10#$step > saved_step)) || return 0
  saved_step=$((10#$step)) crashes=0 outage_since='' outage_pause=0
}

# An outage uses one retry, however often the trainer is started in it. Time bounds it instead.
wait_out_outage() {
  check_for_new_checkpoint
  if [[ ! $outage_since ]]; then
    count_retry "The job was interrupted, though the slice is sound."
    outage_since=$(now)
    return 0
  fi
  if (($(now) - outage_since >= outage_minutes * 60)); then
    show_logs >&2 || true
    say "The job has saved nothing in $outage_minutes minutes of trying. Giving up, to end the" \
      "bill. The same job resumes from its last checkpoint."
    exit "$EXIT_RESUMABLE"
  fi
  # A longer pause would let the idle guard delete the slice.
  local longest=$((idle_minutes && idle_minutes < 30 ? idle_minutes * 20 : 600))
  outage_pause=$((outage_pause ? 2 * outage_pause : poll_seconds))
  outage_pause=$((outage_pause < longest ? outage_pause : longest))
  say "The trainer exited with 75 again, as in an outage. The slice is kept;" \
    "next try in $outage_pause s."
  pause "$outage_pause"
}

# Returns 1 once the job has crashed too often.
allow_crash_retry() {
  check_for_new_checkpoint
  ((crashes < CRASH_RETRIES && retries_used < retries)) || return 1
  crashes=$((crashes + 1))
  show_logs >&2 || true
  count_retry "The trainer failed, and the cause may be temporary."
}

# Installs and starts the job. Returns 1 if the slice was lost meanwhile.
set_up_and_start() {
  set_up_workers && job_started=1 && start_job && return 0
  pause
  read_state
  is_lost && return 1
  say "Could not set up and start the job, for the reason above."
  exit 1
}

replace_slice() {
  local reason="$name was preempted or broke down."
  while :; do
    count_retry "$reason"
    job_started=''
    stop_billing
    delete_slice || exit 1
    if create_slice; then
      set_up_and_start && return 0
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
        count_retry "The job was interrupted, though the slice is sound."
        restart_job
        ;;
      unavailable)
        wait_out_outage
        restart_job
        ;;
      crashed)
        allow_crash_retry || break
        restart_job
        ;;
      stalled)
        count_retry "No worker has logged anything for $stall_minutes minutes."
        { stop_job && start_job; } || replace_slice
        ;;
      *) break ;;
    esac
  done
  job_started=''
  report_outcome
}

report_outcome() {
  if [[ $outcome == gone ]]; then
    say "$name was deleted or stopped, by a person or by its idle guard, so it is not made again." \
      "If the trainer had ended, $(log_folder)/ has its logs, which end with its exit status."
    exit "$EXIT_RESUMABLE"
  fi
  show_logs >&2 || true
  show_reports >&2 || true
  say "Whole logs: $(log_folder)/"
  case $outcome in
    finished) say_finished && exit 0 ;;
    crashed) say "The job failed, and is not retried again. The logs above say why." && exit 1 ;;
    stopped) say "The job was stopped. Run it again to resume." && exit "$EXIT_RESUMABLE" ;;
  esac
  say "The job failed by its own fault, so it is not retried."
  if grep -q '^[^|]*|2|' <<<"$reports"; then exit 2; fi
  exit 3
}
