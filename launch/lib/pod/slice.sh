# shellcheck shell=bash disable=SC2034,SC2154
# Creating, inspecting and deleting a slice.

dry_run_state=READY # The state that a dry run assumes.

# A caller sets `track` to alpha for a flag that only that track of gcloud has.
track=''
tpus() { cloud ${track:+"$track"} compute tpus "$@" --zone="$zone"; }

# Sets `state`, `owner`, `tier`, `has_autocheckpoint` and `in_queue`. The state is the API's, or
# ABSENT, UNANSWERED or WITHDRAWN (a queued slice that a person, not a preemption, has suspended).
read_state() {
  state=$dry_run_state owner=$launch_id in_queue=$queued
  [[ $dry_run ]] && return 0
  describe tpu-vm \
    'state, labels.jaxgan, labels.jaxgan_tier, labels.jaxgan_autocheckpoint, queuedResource'
  # A queued slice has a node only while it is active.
  [[ $state == ABSENT || ($in_queue && $state != READY) ]] || return 0
  local node_state=$state labels='tpu.nodeSpec[0].node.labels.jaxgan'
  describe queued-resources \
    "state.state, $labels, ${labels}_tier, ${labels}_autocheckpoint, name, state.stateInitiator"
  case $state:$initiator in
    ACTIVE:*) state=${node_state/ABSENT/PROVISIONING} ;;
    SUSPEND*:USER) state=WITHDRAWN ;;
  esac
}

describe() {
  local fields
  if fields=$(tpus "$1" describe "$name" --format="value[separator='|']($2)" 2>"$scratch/stderr"); then
    IFS='|' read -r state owner tier has_autocheckpoint in_queue initiator <<<"$fields"
  else
    state=UNANSWERED owner='' in_queue=''
    if grep -q NOT_FOUND "$scratch/stderr"; then state=ABSENT; fi
  fi
}

require_state() {
  read_state
  [[ $state != UNANSWERED ]] ||
    refuse_unless_outage "$scratch/stderr" "Cannot look up $name in $zone; gcloud's reason is above."
}

require_free_name() {
  dry_run_state=ABSENT
  require_state
  [[ $state == ABSENT ]] ||
    refuse "$zone already has a slice named $name ($state), which is left alone." \
      "Choose another --name, or use 'watch' or 'delete' if it is yours."
}

# Takes charge of a slice that an earlier `create` or `run` made.
adopt_slice() {
  [[ $owner ]] ||
    refuse "$name was not made by this script, which therefore will not delete or replace it." \
      "Use gcloud compute tpus tpu-vm delete."
  launch_id=$owner
}

# A slice in one of these states never comes back, but keeps its name and quota until deleted.
# UNKNOWN is the API's word for a failed repair.
is_lost() {
  case $state in
    PREEMPTED | TERMINATED | UNKNOWN | SUSPENDING | SUSPENDED | FAILED) return 0 ;;
    *) return 1 ;;
  esac
}

# Someone meant this slice to end, so it must not be made again.
is_gone() {
  case $state in
    ABSENT | WITHDRAWN | STOPPED) return 0 ;;
    UNANSWERED) return 1 ;;
    *) [[ $owner != "$launch_id" ]] ;;
  esac
}

create_slice() {
  local flags=("${create_flags[@]}" --accelerator-type="$accelerator" ${spot:+--spot})
  local labels=jaxgan=$launch_id${spot:+,jaxgan_tier=spot} track=''
  local scripts=shutdown-script=$scratch/shutdown.sh
  { cat "$root/launch/shutdown.sh" && echo 'end_trainers /root /home/*'; } >"$scratch/shutdown.sh"
  if ((idle_minutes)); then
    write_idle_guard >"$scratch/startup.sh"
    scripts+=,startup-script=$scratch/startup.sh
  fi
  if [[ $autocheckpoint ]]; then
    track=alpha labels+=,jaxgan_autocheckpoint=on
    flags+=(--autocheckpoint-enabled)
  fi
  flags+=(--labels="$labels" --metadata-from-file="$scripts")
  say "Requesting $name, a ${spot:+spot }$tpu in $zone."
  dry_run_state=READY
  if [[ $queued ]]; then
    tpus queued-resources create "$name" --node-id="$name" --runtime-version="$runtime" \
      --valid-until-duration="${queue_hours}h" "${flags[@]}" && track='' wait_in_queue
  else
    tpus tpu-vm create "$name" --version="$runtime" "${flags[@]}"
  fi && start_billing
}

write_idle_guard() {
  local removal=(tpu-vm delete "$name")
  if [[ $queued ]]; then removal=(queued-resources delete "$name" --force); fi
  cat "$root/launch/idle_guard.sh"
  quoted start_guard "$idle_minutes" \
    gcloud compute tpus "${removal[@]}" --project="$project" --zone="$zone" --quiet --async
}

wait_in_queue() {
  local shown=''
  while read_state && [[ $state != READY ]]; do
    [[ $state == "$shown" ]] || say "$name is $state."
    shown=$state
    if is_lost || is_gone; then
      tpus queued-resources describe "$name" --format='yaml(state)' >&2
      return 1
    fi
    pause
  done
}

place_options() { echo "--zone=$zone"; }

# Returns 0 if nothing of this launch is left.
try_deletion() {
  read_state
  [[ $state == ABSENT ]] && return 0
  [[ $state != UNANSWERED ]] || return 1
  if [[ $owner != "$launch_id" ]]; then
    say "The slice now named $name was made by someone else, and is left alone."
    return 0
  fi
  request_deletion
}

# gcloud writes to a file, because the terminal may be closed by now.
request_deletion() {
  local removal=(tpu-vm delete "$name")
  if [[ $in_queue ]]; then removal=(queued-resources delete "$name" --force); fi
  say "Deleting $name."
  tpus "${removal[@]}" >"$scratch/stderr" 2>&1 && say "Deleted $name."
}
