# shellcheck shell=bash disable=SC2154
# Installing the code on the workers, and asking launch/worker.sh there to act.

readonly WORKER_SCRIPT=.jaxgan/code/launch/worker.sh
starts=0

# Runs gcloud's ssh or scp. It logs several lines for each worker, which show only if it fails.
remote() {
  local verb=$1 status=0
  shift
  tpus tpu-vm "$verb" "$@" ${internal_ip:+--internal-ip} \
    "--$verb-flag=-oConnectTimeout=20" "--$verb-flag=-oServerAliveInterval=30" \
    2>"$scratch/ssh.stderr" || status=$?
  if ((status)); then grep -v 'Attempting to' "$scratch/ssh.stderr" | tail -n 20 >&2 || true; fi
  return $status
}

on_workers() { remote ssh "$name" --worker=all --command="$(quoted bash $WORKER_SCRIPT "$@")"; }

set_up_workers() {
  # shellcheck disable=SC2016
  local script='"$(tar -xzOf jaxgan.tar.gz launch/worker.sh)"' # It is not unpacked yet.
  say "Installing Python and this checkout on every worker."
  remote scp "$scratch/jaxgan.tar.gz" "$name:jaxgan.tar.gz" --worker=all &&
    remote ssh "$name" --worker=all --command="bash -c $script worker.sh setup"
}

log_folder() { echo "$(bucket_of "$workdir")/jaxgan-logs/$name"; }

start_job() {
  add_launcher_flags
  starts=$((starts + 1))
  say "Starting the trainer on every worker."
  on_workers start "$(date -u +%Y%m%d-%H%M%S)-$$-$starts" "$(log_folder)" "${job_arguments[@]}"
}

run_selftest() {
  say "Running the self-test on every worker. Compiling takes some minutes."
  on_workers selftest --use_tpu=true "${trainer_arguments[@]}"
}

stop_job() {
  say "Asking the trainer to save and stop."
  on_workers stop
}

# Sets `reports` to a line of WORKER|STATE|LOG BYTES|LAST LINE from each worker that answers.
gather_reports() {
  local status=0
  reports=$(on_workers report "$stall_minutes") || status=$?
  reports=$(LC_ALL=C sed -n 's/^report|//p' <<<"$reports" | LC_ALL=C sort -n)
  if [[ $dry_run ]]; then reports='0|0|0|'; fi
  return $status
}

show_reports() {
  local number job last
  while IFS='|' read -r number job _ last; do
    if [[ $job == [0-9]* ]]; then job="exit status $job"; fi
    if [[ $number ]]; then printf 'worker %s: %s\t%s\n' "$number" "$job" "$last"; fi
  done <<<"$reports"
}

# Only one host reports progress, and JAX need not choose worker 0. Its log is the longest.
latest_progress() { LC_ALL=C sort -t '|' -k 3,3n <<<"$reports" | tail -n 1 | cut -d '|' -f 4-; }

show_logs() {
  remote ssh "$name" --worker="$worker" --command="bash $WORKER_SCRIPT log $lines" |
    LC_ALL=C sort -s -k 2,2n
}

follow_log() {
  tpus tpu-vm ssh "$name" --worker="$worker" ${internal_ip:+--internal-ip} \
    --command="bash $WORKER_SCRIPT log $lines --follow"
}
