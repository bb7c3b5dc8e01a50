# shellcheck shell=bash disable=SC2154
# The mistakes that can be caught before a slice is rented, cheapest first.

# The argument is the slice for which the job is compiled, if there is one.
check_job() {
  [[ $skip_checks ]] && return 0
  check_paths
  check_buckets
  [[ $dry_run ]] || command -v jaxgan >/dev/null ||
    refuse "jaxgan is not on the PATH, so the job cannot be checked." \
      "Run pip install '.[tpu]' in this checkout, or give --skip_checks."
  check_trainer
  if [[ $1 ]]; then check_fit "$1"; fi
}

# A path that only this machine has would pass `jaxgan train --check`, then fail on the slice.
check_paths() {
  local flag value
  for flag in "${trainer_flags[@]}"; do
    case $flag in
      --config.*source=* | --config.*target=* | --config.*dir=* | --config.*weights=* | --config.*=*/*)
        require_shipped "${flag#*=}" "${flag%%=*}"
        ;;
    esac
  done
  while IFS= read -r value; do
    require_shipped "$value" "$config_file"
  done < <(config_strings '[~/][^/]')
}

require_shipped() {
  local path=${1%%,*}
  [[ $path == '~'/* ]] && path=$HOME/${path#*/}
  [[ $path && $path != gs://* ]] || return 0
  [[ $path != /* && $path != ../* ]] && matches "$scratch/code/$path" && return 0
  matches "$path" || return 0
  refuse "$2 names $1, which is on this machine and will not be on the workers." \
    "Copy it to the bucket with 'gcloud storage cp -r', and give the gs:// path."
}

matches() { [[ -e $1 ]] || compgen -G "$1" >/dev/null; }

# Prints the config file's string literals that begin with the given pattern.
config_strings() {
  grep -v '^ *#' "$scratch/code/$config_file" 2>/dev/null |
    grep -oE "[\"']$1[^\"']*[\"']" | tr -d "\"'" || true
}

check_buckets() {
  local bucket location
  for bucket in $(printf '%s\n' "${trainer_flags[@]}" | grep -oE 'gs://[-_.a-z0-9]+' | sort -u); do
    if ! location=$(bucket_location "$bucket" 2>"$scratch/stderr"); then
      [[ $bucket != "$(bucket_of "$workdir")" ]] ||
        refuse_unless_outage "$scratch/stderr" \
          "Cannot open $bucket; gcloud's reason is above. launch/bucket.sh makes a bucket."
      say "Cannot tell where $bucket is. Reading it from another region is billed."
    elif [[ ! $dry_run ]]; then
      require_same_region "$bucket" "$location"
    fi
  done
}

# Runs the code that will be shipped, and hides the data sets that only this machine has.
local_jaxgan() (
  cd "$scratch/code" || exit
  export PYTHONPATH=$PWD TFDS_DATA_DIR=$scratch/no-data-on-the-workers
  run_or_print jaxgan "$@"
)

check_trainer() {
  local flag flags=() status=0
  for flag in "${trainer_flags[@]}"; do
    [[ $flag == --use_tpu* ]] || flags+=("$flag")
  done
  flags+=(${tpu:+"--slice=$tpu" "--slices=${slices:-1}"})
  say "Checking the config, the data and the weights."
  local_jaxgan train --check "${flags[@]}" || status=$?
  if ((status == EXIT_RESUMABLE)); then
    say "The job cannot be checked just now. Run the same command again later."
    exit "$EXIT_RESUMABLE"
  fi
  ((status == 0)) || refuse "The job would fail, for the reason above."
}

check_fit() {
  local tpu=$1 flag flags=()
  [[ $skip_plan ]] && return 0
  for flag in "${trainer_flags[@]}"; do
    if [[ $flag == --config[=.]* || $flag == --code=* ]]; then flags+=("$flag"); fi
  done
  flags+=(${price_per_hour:+"--price_per_hour=$price_per_hour"})
  if [[ $(uname -sm) == 'Linux x86_64' ]]; then
    say "Compiling for $tpu. At full size this takes minutes; --skip_plan leaves it out."
    flags+=(--must_fit)
  else
    say "Not checking that the job fits $tpu: the TPU compiler runs only on x86-64 Linux."
  fi
  local_jaxgan plan --tpu="$tpu" "${flags[@]}" ||
    refuse "The job is not shown to fit $tpu, for the reason above."
}
