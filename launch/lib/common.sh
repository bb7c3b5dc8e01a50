# shellcheck shell=bash
# Messages, quoting, the dry run and the options that every script takes.
# macOS ships bash 3.2, so nothing here uses associative arrays, mapfile or `set -u`.

project=${CLOUDSDK_CORE_PROJECT:-}
zone=${CLOUDSDK_COMPUTE_ZONE:-}
dry_run=
readonly EXIT_RESUMABLE=75 # The trainer's status for "run again to resume".

# Descriptors 3 and 4 reach the terminal even while a command's output is being captured.
exec 3>&1 4>&2

# Prints a message. A dry run marks each one, since the actions that they report do not happen.
say() { printf '%s %s\n' "$(date +%H:%M:%S)" "${dry_run:+(dry run) }$*" >&2 || true; }

# Ends the script over a user's mistake, with the trainer's status for one.
refuse() {
  printf 'Error: %s\n' "$*" >&2
  exit 2
}

# Like `refuse`, but exits with 75 if gcloud's stderr, in the given file, shows an outage.
refuse_unless_outage() {
  local outage='UNAVAILABLE|DEADLINE_EXCEEDED|(HTTPError|[Ss]tatus|[Cc]ode)[^[:alnum:]]+(429|50[0-4])'
  outage+='|Unable to connect to the server|connection (to the server .* was )?refused'
  outage+='|ConnectionError|ProxyError|timed out|[Nn]etwork (connect|is unreachable)'
  cat "$1" >&2
  grep -qE "$outage" "$1" || refuse "${@:2}"
  printf 'Error: %s\n' "Google Cloud does not answer. Run the same command again later." >&2
  exit $EXIT_RESUMABLE
}

now() { date +%s; }

# Prints the comment at the top of the running script.
usage() { sed -n -e '2,/^[^#]/!d' -e 's/^# \{0,1\}//p' "$0"; }

# Prints its arguments so that a shell reads back the very same words.
quoted() {
  local word line='' apostrophe="'" escaped="'\"'\"'"
  for word in "$@"; do
    case $word in
      '' | *[!A-Za-z0-9_./:=@,+-]*) word=$apostrophe${word//$apostrophe/$escaped}$apostrophe ;;
    esac
    line="$line $word"
  done
  printf '%s\n' "${line# }"
}

run_or_print() {
  if [[ $dry_run ]]; then quoted "$@" >&3; else "$@" 3>&- 4>&-; fi
}

cloud() { run_or_print gcloud "$@" --project="$project" --quiet </dev/null; }

common_option() {
  case $1 in
    --project=*) project=${1#*=} ;;
    --zone=*) zone=${1#*=} ;;
    --dry_run | --dry-run) dry_run=1 ;;
    -h | --help) usage && exit 0 ;;
    *) refuse "$1 is not understood here. Options take their value after '='. See $0 --help." ;;
  esac
}

# The project is read once, so that a later `gcloud config set` cannot redirect a running job.
resolve_project() {
  [[ $dry_run ]] || command -v gcloud >/dev/null ||
    refuse "gcloud is not on the PATH. Install the Google Cloud CLI and run 'gcloud auth login'."
  [[ $project ]] || project=$(gcloud config get project 2>/dev/null) || true
  [[ $project ]] || refuse "Give --project=ID, or run 'gcloud config set project ID'."
}

resolve_zone() {
  [[ $zone ]] || zone=$(gcloud config get compute/zone 2>/dev/null) || true
  [[ $zone ]] || refuse "Give --zone=ZONE, or run 'gcloud config set compute/zone ZONE'."
  [[ $zone == *-*-* ]] || refuse "$zone is not a zone. A zone looks like us-central1-a."
}

# Prints the service account that workers have unless they are given another.
default_account() {
  cloud compute project-info describe --format='value(defaultServiceAccount)' || return
  if [[ $dry_run ]]; then echo DEFAULT_ACCOUNT; fi
}

# Prints the command that lets an account's slices delete themselves.
guard_grant_command() {
  quoted gcloud projects add-iam-policy-binding "$project" \
    --member="serviceAccount:$1" --role=roles/tpu.admin
}

bucket_of() {
  local path=${1#gs://}
  printf 'gs://%s\n' "${path%%/*}"
}

# Prints where a bucket is, in lower case as in zone names.
bucket_location() {
  cloud storage buckets describe "$1" --format='value(location)' | tr '[:upper:]' '[:lower:]'
}

# Every batch read from a bucket in another region is slower, and is billed as a transfer.
require_same_region() {
  local bucket=$1 location=$2 region=${zone%-*}
  case $location:$region in
    "$region:$region") ;;
    us:us-* | eu:europe-* | asia:asia-* | nam4:us-* | eur[0-9]:europe-* | asia1:asia-*)
      say "$bucket spans several regions ($location). One in $region is cheaper to read."
      ;;
    *) refuse "$bucket is in $location, but $zone is in $region, so all traffic would be" \
      "billed. Make a bucket there with launch/bucket.sh, or choose another zone." ;;
  esac
}
