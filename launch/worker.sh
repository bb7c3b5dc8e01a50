#!/usr/bin/env bash
# Runs on each worker of a slice, at pod.sh's request. Everything is kept in ~/.jaxgan.
#
# gcloud repeats a command whose connection drops, so each of these is safe to run twice.
set -euo pipefail

readonly UV_VERSION=0.13.15 PYTHON_VERSION=3.12
readonly STOP_SECONDS=300 # The trainer has this long to save.
readonly SELFTEST_SECONDS=1800 # A device that hangs must not be billed for ever.
readonly base=$HOME/.jaxgan
readonly job=$base/job
readonly worker=${HOSTNAME##*-w-} # Workers are named like t1v-n-1a2b3c4d-w-0.

fail() {
  echo "worker $worker: $*"
  exit 1
}

# The lock is held for as long as the trainer or its supervisor lives, and by nothing else.
is_running() { ! flock --shared --nonblock "$base/job.lock" true; }

setup() {
  mkdir -p "$base"
  exec 8>"$base/setup.lock" && flock 8
  if is_running; then fail "A job is running. Stop it before installing other code."; fi
  rm -rf "$base/code"
  mkdir "$base/code"
  tar -xzf "$HOME/jaxgan.tar.gz" -C "$base/code" --warning=no-unknown-keyword
  cd "$base/code"
  # A slice's workers all download at once, so a failed installation is tried once more.
  install >"$base/setup.log" 2>&1 || install >"$base/setup.log" 2>&1 && return
  tail -n 15 "$base/setup.log" | sed "s/^/worker $worker: /"
  rm -rf "$base/code" # A half-installed worker must not pass for a ready one.
  fail "Installation failed."
}

# The image's Python is too old for JAX. It only fetches uv, which brings a newer one.
install() {
  local uv=$base/uv/bin/uv
  { [[ -x $uv ]] || python3 -m pip install --upgrade --target "$base/uv" "uv==$UV_VERSION"; } &&
    "$uv" venv --allow-existing --python "$PYTHON_VERSION" "$base/venv" &&
    "$uv" pip install --python "$base/venv" --compile-bytecode \
      --constraints constraints.txt --editable '.[tpu]'
}

start() {
  local id=$1
  exec 8>"$base/start.lock" && flock 8
  if [[ -f $job/id && $(<"$job/id") == "$id" ]]; then return; fi
  exec 9>"$base/job.lock"
  flock --wait 1 9 || fail "A job is already running, and is left alone."
  rm -rf "$job"
  mkdir "$job"
  echo "$id" >"$job/id"
  setsid bash "$0" supervise "$@" </dev/null >"$job/log" 2>&1 8>&- &
}

# Runs the trainer, then copies its log to the bucket, where it outlives the slice.
supervise() {
  local id=$1 log_folder=$2 status=0
  shift 2
  cd "$base/code"
  ulimit -n "$(ulimit -Hn)" || true
  trap : TERM HUP # A shutdown signals every process; stay to record how the trainer took it.
  (
    echo $BASHPID >"$job/pid"
    PYTHONUNBUFFERED=1 exec "$base/venv/bin/python" -m jaxgan.main "$@"
  ) || status=$?
  rm -f "$job/pid"
  echo "The trainer ended with exit status $status."
  if [[ -f $job/stop && $status != 0 ]]; then status=stopped; fi
  mkdir -p "$base/unsent"
  cp "$job/log" "$base/unsent/$id" || true
  send_logs "$log_folder" >"$job/upload.log" 2>&1 9>&- ||
    echo "Could not copy this log to $log_folder. That is tried again after the next job."
  echo "$status" >"$job/status.partial"
  mv "$job/status.partial" "$job/status"
}

# Uploads the logs, including any that an earlier outage of the bucket held back.
send_logs() {
  local log
  for log in "$base"/unsent/*; do
    timeout 60 gcloud storage cp "$log" "$1/${log##*/}/worker-$worker.log" --quiet || return
    rm "$log"
  done
}

selftest() {
  exec 9>"$base/job.lock"
  flock --wait 1 9 || fail "A job is running, and is left alone."
  cd "$base/code"
  timeout --kill-after=10 $SELFTEST_SECONDS "$base/venv/bin/python" -m jaxgan selftest "$@"
}

stop() {
  is_running || return 0
  touch "$job/stop"
  [[ -f $job/pid ]] || sleep 1 # It may be just starting.
  signal_trainer TERM
  flock --shared --wait $STOP_SECONDS "$base/job.lock" true && return
  echo "worker $worker: The trainer did not stop within $STOP_SECONDS s, so it is killed."
  signal_trainer KILL
  flock --shared --wait 70 "$base/job.lock" true
}

signal_trainer() {
  if [[ -f $job/pid ]]; then kill "-$1" "$(<"$job/pid")" || true; fi
}

# Progress bars redraw themselves after a carriage return.
as_lines() { stdbuf -oL tr '\r' '\n' | grep -a --line-buffered .; }

is_quiet_for() { (($1 > 0)) && [[ $(find "$job/log" -mmin "+$1") ]]; }

report() {
  local stall_minutes=$1 state=idle bytes=0 last=''
  if [[ -f $job/log ]]; then
    state=vanished
    if is_running; then state=running; fi
    if [[ $state == running ]] && is_quiet_for "$stall_minutes"; then state=quiet; fi
    if [[ -f $job/status ]]; then state=$(<"$job/status"); fi
    bytes=$(wc -c <"$job/log")
    last=$(tail -n 5 "$job/log" | as_lines | tail -n 1 | tr -d '\0') || true
  fi
  echo "report|$worker|$state|$bytes|${last:0:400}"
}

log() {
  [[ -f $job/log ]] || fail "No job has been started."
  tail -n "$@" "$job/log" | as_lines | sed -u "s/^/worker $worker: /" || true
}

case ${1:-} in
  setup | start | supervise | selftest | stop | report | log) "$@" ;;
  *) echo "This runs on a slice's workers. See launch/pod.sh --help." >&2 && exit 2 ;;
esac
