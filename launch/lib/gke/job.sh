# shellcheck shell=bash disable=SC2034,SC2154
# Creating, inspecting and stopping the JobSet.

job_selector() { echo "jobset.sigs.k8s.io/jobset-name=$name"; }

# Sets `job` to absent, active, stopped, finished, failed or unanswered, and `restarts`.
read_job() {
  local fields ending suspended
  fields=$(kube get jobset "$name" --ignore-not-found 2>"$scratch/stderr" \
    --output='jsonpath={.status.terminalState}|{.spec.suspend}|{.status.restarts}') ||
    { job=unanswered && return 0; }
  IFS='|' read -r ending suspended restarts <<<"$fields"
  if [[ $dry_run || $ending == Completed ]]; then job=finished
  elif [[ ! $fields ]]; then job=absent
  elif [[ $ending ]]; then job=failed
  elif [[ $suspended == true ]]; then job=stopped
  else job=active
  fi
}

require_no_active_job() {
  read_job
  [[ $job != active ]] ||
    refuse "A JobSet named $name is running, and is left alone. Use 'watch', or 'stop' it."
  [[ $job != unanswered ]] || grep -q "doesn't have a resource type" "$scratch/stderr" ||
    refuse_unless_outage "$scratch/stderr" "Cannot look up $name; kubectl's reason is above."
}

start_job() {
  say "Starting the JobSet."
  if [[ $dry_run ]]; then sed 's/^/# /' "$scratch/jobset.yaml"; fi
  kube delete jobset "$name" --ignore-not-found --cascade=foreground >&2 &&
    job_started=1 && kube apply --filename="$scratch/jobset.yaml" >&2 && return 0
  say "Could not start the job, for the reason above."
  exit 1
}

# Suspending a JobSet sends SIGTERM to its trainers, and does not restart them.
stop_job() {
  say "Asking the trainer to save and stop."
  kube patch jobset "$name" --type=merge --patch='{"spec": {"suspend": true}}' >/dev/null &&
    kube wait pods --for=delete --selector="$(job_selector)" --request-timeout=0 \
      --field-selector=status.phase=Running --timeout=$((STOP_SECONDS + 30))s >/dev/null
}

# Arguments are passed to kubectl.
show_logs() {
  local selector
  selector=$(job_selector)
  if [[ $worker != all ]]; then selector+=,batch.kubernetes.io/job-completion-index=$worker; fi
  kube logs --selector="$selector" --prefix --tail="$lines" --max-log-requests=1000 \
    ${follow:+--request-timeout=0} "$@"
}

# Prints a line of PHASE|WHY IT WAITS for each Pod.
pod_states() {
  local state='{.status.phase}|{.status.containerStatuses[0].state.waiting.reason}'
  kube get pods --selector="$(job_selector)" --output="jsonpath={range .items[*]}$state{'\n'}{end}"
}

# Prints the newest line of any Pod's log, after its time. Only one host reports progress.
latest_line() {
  kube logs --selector="$(job_selector)" --tail=1 --timestamps | LC_ALL=C sort | tail -n 1
}

# Prints the trainer's exit status if one ended the job: 2 for a mistake, 3 for divergence.
fatal_status() {
  kube get jobs --selector="$(job_selector)" \
    --output='jsonpath={.items[*].status.conditions[?(@.reason=="PodFailurePolicy")].message}' |
    sed -n 's/.*exit code \([23]\) .*/\1/p'
}
