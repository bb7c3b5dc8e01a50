# shellcheck shell=bash disable=SC2034,SC2154
# A launcher's life: its label, its pauses, and the clean-up that ends the bill. Each script
# defines `stop_job`, `show_logs` and `delete_slice`.

# Each slice is labelled with the launch that made it, and is deleted only if the label matches.
# A name is not enough: someone else may take it between a lookup and a request.
launch_id=$(date -u +%Y%m%d-%H%M%S)-$(od -An -N4 -tx1 /dev/urandom | tr -d ' \n')
readonly DELETE_TRIES=30
readonly MAX_BAD_POLLS=15 # Workers may be silent or stuck for this many polls.
must_delete='' job_started='' retries_used=0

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

count_retry() {
  if ((retries_used >= retries)); then
    say "$1 Giving up after $retries retries. The same job resumes from its last checkpoint."
    exit "$EXIT_RESUMABLE"
  fi
  retries_used=$((retries_used + 1))
  say "$1 Retry $retries_used of $retries."
}

prevent_sleep() {
  if command -v caffeinate >/dev/null; then caffeinate -i -w $$ >/dev/null 2>&1 3>&- 4>&- & fi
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
