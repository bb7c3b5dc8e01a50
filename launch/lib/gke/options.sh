# shellcheck shell=bash disable=SC2034,SC2154
# The options that only gke.sh has, and the machines that a TPU type stands for.

cluster='' location='' namespace=default slices=1 reservation='' flex_start=''

launcher_option() {
  case $1 in
    --cluster=*) cluster=${1#*=} ;;
    --location=*) location=${1#*=} ;;
    --namespace=*) namespace=${1#*=} ;;
    --slices=*) slices=$(whole_number "$1") ;;
    --reservation=*) reservation=${1#*=} ;;
    --flex_start) flex_start=1 ;;
    --create_flag=--node-labels* | --create_flag=--async)
      refuse "${1#*=} cannot be passed on: this script needs that flag to delete the node pools."
      ;;
    --create_flag=*) create_flags+=("${1#*=}") ;;
    *) common_option "$1" ;;
  esac
}

check_options() {
  [[ $cluster ]] || refuse "Give --cluster=NAME. docs/gke.md shows how to make a cluster."
  require_label --cluster "$cluster"
  require_label --namespace "$namespace"
  if [[ $reservation ]]; then require_label --reservation "$reservation"; fi
  # Kubernetes adds to the name for each Pod, and GKE allows 40 characters for a node pool.
  ((${#name} <= 30)) || refuse "--name=$name is too long for GKE. Use up to 30 characters."
  ((slices >= 1 && slices <= 256)) || refuse "--slices needs a number from 1 to 256."
  [[ $spot$flex_start${reservation:+1} != 11* ]] ||
    refuse "Choose one of --spot, --flex_start and --reservation."
}

require_label() {
  local valid='^[[:lower:][:digit:]]([-[:lower:][:digit:]]{0,61}[[:lower:][:digit:]])?$'
  [[ $2 =~ $valid ]] || refuse "$1=$2 must be up to 63 lower-case letters, digits and inner hyphens."
}

# Sets `accelerator`, `machine`, `topology`, `hosts`, `chips_per_host` and `needs_policy`.
resolve_tpu() {
  local valid_tpu='^(v4|v5e|v5p|v6e|tpu7x)-[1-9][0-9]{0,4}$' chips axes=3
  tpu=$(tr '[:upper:]' '[:lower:]' <<<"${tpu/v5litepod/v5e}")
  [[ $tpu =~ $valid_tpu ]] ||
    refuse "Give --tpu=GENERATION-SIZE, such as v6e-16. Generations: v4, v5e, v5p, v6e, tpu7x."
  size=${tpu#*-} chips=$((${tpu#*-} / 2)) smallest_size=8
  case $tpu in
    v4-*) accelerator=tpu-v4-podslice machine=ct4p-hightpu largest_size=4096 ;;
    v5p-*) accelerator=tpu-v5p-slice machine=ct5p-hightpu largest_size=8192 ;;
    tpu7x-*) accelerator=tpu7x machine=tpu7x-standard largest_size=16384 ;;
    v5e-*) accelerator=tpu-v5-lite-podslice machine=ct5lp-hightpu axes=2 ;;
    v6e-*) accelerator=tpu-v6e-slice machine=ct6e-standard axes=2 ;;
  esac
  if ((axes == 2)); then chips=$size smallest_size=1 largest_size=256; fi
  is_slice_size "$size" ||
    refuse "This script rents no $tpu. The size must be a power of two from $smallest_size to" \
      "$largest_size, and not 2."
  chips_per_host=$((axes == 2 && chips <= 8 ? chips : 4))
  hosts=$((chips / chips_per_host)) machine+=-${chips_per_host}t
  topology=$(topology_of "$chips" "$axes")
  needs_policy=''
  if [[ $tpu == tpu7x-* ]] && ((hosts > 1)); then needs_policy=1; fi
  ((slices == 1 || hosts > 1)) ||
    refuse "GKE joins only slices of several hosts, and a $tpu has one. Choose a larger slice."
}

is_slice_size() { (($1 >= smallest_size && $1 <= largest_size && $1 != 2 && ($1 & ($1 - 1)) == 0)); }

# Prints the chips along each axis: as near to a square or a cube as powers of two allow.
topology_of() {
  local chips=$1 axes=$2 doublings=0 axis sides=''
  while (((1 << doublings) < chips)); do doublings=$((doublings + 1)); done
  for ((axis = 0; axis < axes; axis++)); do sides+=x$((1 << ((doublings + axis) / axes))); done
  if [[ $sides == x1x2x2 ]]; then echo 2x2x1; else echo "${sides#x}"; fi
}
