# shellcheck shell=bash disable=SC2034,SC2154
# The options that pod.sh and gke.sh share, and what they need to know of the trainer's.
# Each script defines `launcher_option` for its own.

name=jaxgan
tpu='' spot='' queued='' price_per_hour=''
skip_checks='' skip_plan='' delete_after='' follow=''
retries=10 stall_minutes=60 poll_seconds=60 queue_hours=24
lines=40 worker=all
workdir='' config_file='' max_hours=''
create_flags=()
trainer_arguments=() # As given, but for the paths of files that are shipped.
trainer_flags=()     # The same, with each `--flag value` joined into `--flag=value`.

# Sets `verb`, and the options' variables.
parse_command() {
  verb=$1
  case $verb in
    run | check | selftest | create | setup | start | watch | status | logs | stop | delete) shift ;;
    -h | --help) usage && exit 0 ;;
    '') usage >&2 && exit 2 ;;
    *) refuse "There is no command '$verb'. See $0 --help." ;;
  esac
  parse_options "$@"
}

parse_options() {
  while (($#)); do
    case $1 in
      --name=*) name=${1#*=} ;;
      --tpu=*) tpu=${1#*=} ;;
      --spot) spot=1 ;;
      --queued) queued=1 ;;
      --skip_checks) skip_checks=1 ;;
      --skip_plan) skip_plan=1 ;;
      --delete) delete_after=1 ;;
      --follow) follow=1 ;;
      --worker=*) worker=$(whole_number "$1") ;;
      --lines=*) lines=$(whole_number "$1") ;;
      --retries=*) retries=$(whole_number "$1") ;;
      --stall_minutes=*) stall_minutes=$(whole_number "$1") ;;
      --price_per_hour=*) price_per_hour=$(amount "$1") ;;
      --poll_seconds=*) poll_seconds=$(whole_number "$1") ;;
      --queue_hours=*) queue_hours=$(whole_number "$1") ;;
      --config* | --code* | --workdir* | --mode*)
        refuse "$1 is for the trainer, so put it after '--'."
        ;;
      --) shift && break ;;
      *) launcher_option "$1" ;;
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
}

# Sets `job_arguments` to all that the trainer is started with.
add_launcher_flags() {
  local use_tpu=--use_tpu=true flag
  for flag in "${trainer_flags[@]}"; do
    if [[ $flag == --use_tpu* ]]; then use_tpu=; fi
  done
  job_arguments=(${use_tpu:+"$use_tpu"} ${price_per_hour:+"--price_per_hour=$price_per_hour"})
  job_arguments+=("${trainer_arguments[@]}")
}
