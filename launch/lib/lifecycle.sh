# shellcheck shell=bash disable=SC2034,SC2154
# A launcher's life: its label, its pauses, and the clean-up that ends the bill. Each script
# defines `stop_job`, `show_logs`, `try_deletion` and `place_options`.

# Each slice is labelled with the launch that made it, and is deleted only if the label matches.
# A name is not enough: someone else may take it between a lookup and a request.
launch_id=$(date -u +%Y%m%d-%H%M%S)-$(od -An -N4 -tx1 /dev/urandom | tr -d ' \n')
readonly DELETE_TRIES=30
readonly MAX_BAD_POLLS=15 # Workers may be silent or stuck for this many polls.
must_delete='' job_started=''

begin_launch() {
  scratch=$(mktemp -d)
  trap clean_up EXIT
  trap 'exit $EXIT_RESUMABLE' INT TERM HUP PIPE
}

# Sleeps for one poll, or for the given seconds. The sleep runs in the background, so that a signal
# acts at once.
pause() {
  sleep "${1:-$poll_seconds}" >/dev/null 2>&1 3>&- 4>&- &
  wait $!
}

say_finished() {
  if [[ $dry_run ]]; then
    say "Nothing was rented, and no job ran."
  else
    say "The job finished, at its last step or at max_hours.${workdir:+ See $workdir.}"
  fi
}

prevent_sleep() {
  if command -v caffeinate >/dev/null; then caffeinate -i -w $$ >/dev/null 2>&1 3>&- 4>&- & fi
}

# Deletion is retried: the network may be down, and a slice that is being created may refuse it.
delete_slice() {
  local try
  for ((try = 1; try <= DELETE_TRIES; try++)); do
    try_deletion && return 0
    say "$name is not deleted yet. $(tail -n 3 "$scratch/stderr")"
    pause
  done
  say "COULD NOT DELETE $name, WHICH MAY STILL BE BILLED." \
    "Run: $0 delete --name=$name $(place_options) --project=$project"
  return 1
}

# This runs however the script ends. A second Ctrl-C, a failing command or a closed terminal must
# not cut it short.
clean_up() {
  local status=$?
  set +e
  trap '' INT TERM HUP PIPE
  exec >&3 2>&4 # A signal may have arrived while these were redirected.
  if [[ $must_delete ]]; then
    if [[ $job_started ]]; then
      stop_job
      show_logs >&2
    fi
    delete_slice || status=1
    say_total_cost
  fi
  rm -rf "$scratch"
  exit "$status"
}
