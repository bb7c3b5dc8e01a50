#!/bin/bash
# Every worker's shutdown script. A preemption promises the trainer no signal, so this sends one,
# and holds the shutdown back while the trainer saves. pod.sh appends the call to `end_trainers`.

# Takes the home folders in which a trainer may run. It does not use `worker.sh stop`, which the
# watcher would take for a person's wish to end the job.
end_trainers() {
  local home
  for home in "$@"; do
    [[ -f $home/.jaxgan/job/pid ]] || continue
    # After a crash the lock is free, and the number in the file may be another process's.
    flock --shared --nonblock "$home/.jaxgan/job.lock" true && continue
    kill -TERM "$(<"$home/.jaxgan/job/pid")"
    flock --shared --wait 300 "$home/.jaxgan/job.lock" true
  done
}
