#!/bin/bash
# Every worker's start-up script. It deletes a slice that the machine which rented it has
# forgotten, by sleeping or losing power. pod.sh appends the call to `start_guard`.

PATH=$PATH:/snap/bin

# Takes a number of minutes, then the command that deletes the slice.
guard() {
  local limit=$1 idle=0
  shift
  while sleep 60; do
    # The trainer and the installer count as work. Someone reading the log does not.
    if pgrep -f '[.]jaxgan/(venv|uv)' >/dev/null; then idle=0; else idle=$((idle + 1)); fi
    if ((idle >= limit)); then
      echo "Idle for $idle minutes, so deleting the slice."
      "$@" && return
    fi
  done
}

# The guard runs in the background, so that the worker finishes booting.
start_guard() { (guard "$@" 2>&1 | logger -t jaxgan-idle-guard) </dev/null >/dev/null 2>&1 & }
