# shellcheck shell=bash disable=SC2034,SC2154
# The options that only pod.sh has.

runtime='' autocheckpoint='' internal_ip='' idle_minutes=30 outage_minutes=120

launcher_option() {
  case $1 in
    --runtime=*) runtime=${1#*=} ;;
    --autocheckpoint) autocheckpoint=1 ;;
    --internal_ip) internal_ip=1 ;;
    --idle_minutes=*) idle_minutes=$(whole_number "$1") ;;
    --outage_minutes=*) outage_minutes=$(whole_number "$1") ;;
    --create_flag=--labels* | --create_flag=--metadata-from-file* | --create_flag=--async)
      refuse "${1#*=} cannot be passed on: this script needs that flag to delete the slice."
      ;;
    --create_flag=--autocheckpoint-enabled) autocheckpoint=1 ;;
    --create_flag=*) create_flags+=("${1#*=}") ;;
    *) common_option "$1" ;;
  esac
}

# Sets `accelerator` and `runtime`. The API calls a v5e "v5litepod"; `jaxgan plan` does not.
resolve_tpu() {
  local valid_tpu='^(v2|v3|v4|v5e|v5p|v6e)-[1-9][0-9]*$' default_runtime
  tpu=${tpu/v5litepod/v5e}
  case $tpu in
    [Tt][Pp][Uu]7* | v7*)
      refuse "The Cloud TPU API, which this script uses, does not offer TPU7x. Choose a v5e, v5p" \
        "or v6e, or rent it through GKE with launch/gke.sh."
      ;;
  esac
  [[ $tpu =~ $valid_tpu ]] ||
    refuse "Give --tpu=GENERATION-SIZE, such as v5e-32. Generations: v5e, v5p, v6e, v4, v3, v2."
  case $tpu in
    v5e-*) default_runtime=v2-alpha-tpuv5-lite ;;
    v5p-*) default_runtime=v2-alpha-tpuv5 ;;
    v6e-*) default_runtime=v2-alpha-tpuv6e ;;
    *) default_runtime='tpu-ubuntu2204-base' ;;
  esac
  accelerator=${tpu/v5e/v5litepod}
  runtime=${runtime:-$default_runtime}
}

check_log_folder() {
  [[ $(log_folder)/ != "${workdir%/}"/* ]] ||
    refuse "The workers' logs go to $(log_folder), so choose a --workdir that does not hold it."
}
