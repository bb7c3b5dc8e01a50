# shellcheck shell=bash disable=SC2034,SC2154
# Creating, inspecting and deleting the node pools, one for each slice.

pools_requested=''

node_pools() { cloud container node-pools "$@" --cluster="$cluster" --location="$location"; }

# Sets `all_pools`, and `pools` to this job's. A line is NAME|STATUS|JOB|LAUNCH|TPU|CAPACITY.
read_pools() {
  local label=config.labels.jaxgan
  all_pools=$(node_pools list 2>"$scratch/stderr" \
    --format="value[separator='|'](name, status, $label, ${label}_launch, ${label}_tpu, ${label}_capacity)") ||
    return 1
  if [[ $dry_run ]]; then all_pools=$(imagined_pools); fi
  pools=$(grep -E "^[^|]*\|[^|]*\|$name\|" <<<"$all_pools") || true
}

# A dry run assumes that the pools exist, unless its own command has yet to create them.
imagined_pools() {
  local slice
  case $verb in run | create | selftest) [[ $pools_requested ]] || return 0 ;; esac
  for ((slice = 0; slice < slices; slice++)); do
    echo "$name-$slice|RUNNING|$name|$launch_id|${tpu:-v5e-16}|$(capacity)"
  done
}

require_pools() {
  read_pools || refuse_unless_outage "$scratch/stderr" \
    "Cannot list the node pools of $cluster in $location; gcloud's reason is above."
}

require_free_name() {
  require_pools
  [[ $pools ]] || grep -qE "^$name-[0-9]+\|" <<<"$all_pools" || return 0
  refuse "$cluster already has a node pool for the name $name, which is left alone." \
    "Choose another --name, or use 'watch' or 'delete' if it is yours."
}

capacity() {
  if [[ $reservation ]]; then echo reserved
  elif [[ $flex_start ]]; then echo flex-start
  elif [[ $spot ]]; then echo spot
  else echo on-demand
  fi
}

# Takes charge of the pools that an earlier `create` or `run` made, whatever the options now say.
adopt_pools() {
  local kind
  [[ $pools ]] || refuse "$cluster has no node pool for $name. Use 'run' or 'create' to make one."
  IFS='|' read -r _ _ _ launch_id tpu kind <<<"$pools"
  slices=$(grep -c . <<<"$pools") spot='' flex_start=''
  resolve_tpu
  case $kind in spot) spot=1 ;; flex-start) flex_start=1 ;; esac
  if [[ $kind != reserved ]]; then
    reservation=''
  elif [[ ! $dry_run ]]; then
    reservation=$(node_pools describe "${pools%%|*}" \
      --format='value(config.reservationAffinity.values[0])')
  fi
}

# Every pool may scale down to no nodes, which ends the bill even if this script has died.
create_pools() {
  local slice operation operations=() nodes=$hosts labels=jaxgan=$name,jaxgan_launch=$launch_id,jaxgan_tpu=$tpu
  local flags=(--node-locations="$zone" --machine-type="$machine" --workload-metadata=GKE_METADATA)
  flags+=(--node-labels="$labels,jaxgan_capacity=$(capacity)")
  # GKE checks a slice's size against the maximum for each zone, and ignores a total one.
  flags+=(--enable-autoscaling --min-nodes=0 --max-nodes="$hosts" --location-policy=ANY)
  case $(capacity) in
    spot) flags+=(--spot) ;;
    reserved) flags+=(--reservation-affinity=specific --reservation="$reservation") ;;
    flex-start) flags+=(--flex-start --reservation-affinity=none --no-enable-autorepair) ;;
  esac
  # The autoscaler asks for the nodes of an empty pool until it gets them.
  if [[ $queued$flex_start ]]; then nodes=0; fi
  pools_requested=1
  if [[ $needs_policy ]]; then
    create_policy
    flags+=(--placement-policy="$unique_name")
  elif ((hosts > 1)); then
    flags+=(--placement-type=COMPACT --tpu-topology="$topology")
  fi
  # All are requested before any is awaited, or GKE could remove the first one's idle nodes.
  for ((slice = 0; slice < slices; slice++)); do
    say "Requesting $name-$slice, a $tpu ($(capacity)) in $zone."
    operation=$(node_pools create "$name-$slice" "${create_flags[@]}" "${flags[@]}" \
      --num-nodes="$nodes" --async --format='value(name)') || no_slice
    operations+=("${operation:-OPERATION}")
  done
  for operation in "${operations[@]}"; do
    cloud container operations wait "$operation" --location="$location" >&2 || no_slice
  done
  if ((nodes)); then start_billing; fi
}

no_slice() {
  say "No slice was granted; gcloud's reason is above. If the zone is full, --queued waits."
  exit 1
}

create_policy() {
  cloud compute resource-policies create workload-policy "$unique_name" --region="$region" \
    --type=HIGH_THROUGHPUT --accelerator-topology="$topology" >&2 && return 0
  say "The workload policy that a $tpu needs was not made; gcloud's reason is above."
  exit 1
}

place_options() { echo "--cluster=$cluster --location=$location --namespace=$namespace --zone=$zone"; }

# Returns 0 if nothing of this launch is left.
try_deletion() {
  read_pools || return 1
  if [[ $pools ]] && grep -qvF "|$launch_id|" <<<"$pools"; then
    say "The node pools now named $name were made by someone else, and are left alone."
    return 0
  fi
  request_deletion
}

request_deletion() {
  local pool status=0
  say "Deleting $name."
  # Without its pools a JobSet costs nothing, so a cluster that does not answer holds nothing up.
  kube delete jobset "$name" --ignore-not-found --wait=false >/dev/null 2>&1 ||
    say "The JobSet was not deleted, because the cluster does not answer."
  for pool in $pools; do
    delete_if_present node_pools delete "${pool%%|*}" || status=1
  done
  ((status == 0)) || return 1
  if [[ $needs_policy ]]; then
    delete_if_present cloud compute resource-policies delete "$unique_name" --region="$region" ||
      return 1
  fi
  delete_image && say "Deleted $name."
}

# gcloud writes to a file, because the terminal may be closed by now.
delete_if_present() {
  "$@" >"$scratch/stderr" 2>&1 || grep -qiE 'not[_ ]found|matched no objects' "$scratch/stderr"
}
