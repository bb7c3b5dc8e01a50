# shellcheck shell=bash disable=SC2034,SC2154
# pod.sh's options, and what it needs to know of the trainer's.

name=jaxgan
tpu='' runtime='' spot='' queued='' autocheckpoint='' internal_ip='' price_per_hour=''
skip_checks='' skip_plan='' delete_after='' follow=''
retries=10 idle_minutes=30 stall_minutes=60 outage_minutes=120 poll_seconds=60 queue_hours=24
lines=40 worker=all
workdir='' config_file='' max_hours=''
create_flags=()
trainer_arguments=() # As given, but for the paths of files that are shipped.
trainer_flags=()     # The same, with each `--flag value` joined into `--flag=value`.

parse_options() {
  while (($#)); do
    case $1 in
      --name=*) name=${1#*=} ;;
      --tpu=*) tpu=${1#*=} ;;
      --runtime=*) runtime=${1#*=} ;;
      --spot) spot=1 ;;
      --queued) queued=1 ;;
      --autocheckpoint) autocheckpoint=1 ;;
      --internal_ip) internal_ip=1 ;;
      --skip_checks) skip_checks=1 ;;
      --skip_plan) skip_plan=1 ;;
      --delete) delete_after=1 ;;
      --follow) follow=1 ;;
      --worker=*) worker=$(whole_number "$1") ;;
      --lines=*) lines=$(whole_number "$1") ;;
      --retries=*) retries=$(whole_number "$1") ;;
      --idle_minutes=*) idle_minutes=$(whole_number "$1") ;;
      --stall_minutes=*) stall_minutes=$(whole_number "$1") ;;
      --outage_minutes=*) outage_minutes=$(whole_number "$1") ;;
      --price_per_hour=*) price_per_hour=$(amount "$1") ;;
      --poll_seconds=*) poll_seconds=$(whole_number "$1") ;;
      --queue_hours=*) queue_hours=$(whole_number "$1") ;;
      --create_flag=--labels* | --create_flag=--metadata-from-file* | --create_flag=--async)
        refuse "${1#*=} cannot be passed on: this script needs that flag to delete the slice."
        ;;
      --create_flag=--autocheckpoint-enabled) autocheckpoint=1 ;;
      --create_flag=*) create_flags+=("${1#*=}") ;;
      --config* | --code* | --workdir* | --mode*)
        refuse "$1 is for the trainer, so put it after '--'."
        ;;
      --) shift && break ;;
      *) common_option "$1" ;;
    esac
    shift
  done
  trainer_arguments=("$@")
  local valid_name='^[[:lower:]]([-[:lower:][:digit:]]{0,48}[[:lower:][:digit:]])?$'
  [[ $name =~ $valid_name ]] ||
    refuse "--name=$name must be up to 50 lower-case letters, digits and inner hyphens," \
      "starting with a letter."
}

whole_number() {
  case ${1#*=} in
    '' | *[!0-9]* | ???????*) refuse "$1 needs a whole number below a million." ;;
  esac
  echo $((10#${1#*=}))
}

is_amount() {
  local decimal='^([0-9]{1,9}([.][0-9]*)?|[.][0-9]+)$'
  [[ $1 =~ $decimal ]]
}

amount() {
  is_amount "${1#*=}" || refuse "$1 needs a number such as 38.40, with no currency sign."
  echo "${1#*=}"
}

# Sets `accelerator` and `runtime`. The API calls a v5e "v5litepod"; `jaxgan plan` does not.
resolve_tpu() {
  local valid_tpu='^(v2|v3|v4|v5e|v5p|v6e)-[1-9][0-9]*$' default_runtime
  tpu=${tpu/v5litepod/v5e}
  case $tpu in
    [Tt][Pp][Uu]7* | v7*)
      refuse "The Cloud TPU API, which this script uses, does not offer TPU7x. Choose a v5e, v5p" \
        "or v6e, or rent it through GKE or Compute Engine and run jaxgan train on each host."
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

# Prints the FILE of FILE[:VARIANT].
without_variant() { if [[ $1 == *.py ]]; then echo "$1"; else echo "${1%:*}"; fi; }

# Sets `trainer_flags`, and from them `workdir`, `config_file`, `max_hours` and any price.
resolve_job() {
  local flag
  trainer_flags=()
  set -- "${trainer_arguments[@]}"
  while (($#)); do
    flag=$1
    shift
    if [[ $flag != *=* && $# -gt 0 && $1 != --* ]]; then flag=$flag=$1 && shift; fi
    trainer_flags+=("$flag")
    case $flag in
      --workdir=*) workdir=${flag#*=} ;;
      --config=*) config_file=$(without_variant "${flag#*=}") ;;
      --config.max_hours=*) max_hours=${flag#*=} ;;
      --price_per_hour=*) price_per_hour=$(amount "$flag") ;;
      --coordinator=* | --num_hosts=* | --host_id=*)
        refuse "Leave out ${flag%%=*}: the workers of a slice find each other by themselves."
        ;;
    esac
  done
  [[ $config_file ]] ||
    refuse "Put the trainer's arguments after '--': -- --config=configs/sagan.py --workdir=gs://..."
  [[ $workdir == gs://[!/]*/?* ]] ||
    refuse "Give the trainer --workdir=gs://BUCKET/FOLDER${workdir:+, not $workdir}." \
      "A worker's disk is deleted with the slice, and every checkpoint on it."
  [[ $(log_folder)/ != "${workdir%/}"/* ]] ||
    refuse "The workers' logs go to $(log_folder), so choose a --workdir that does not hold it."
}
