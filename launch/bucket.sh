#!/usr/bin/env bash
# Makes a bucket in the region of your slices, and lets their workers use it. Safe to run again.
#
#   launch/bucket.sh gs://NAME [OPTION...]
#
#   --project=ID             default: gcloud's project
#   --zone=ZONE              where the slices will be; default: gcloud's compute/zone
#   --service_account=EMAIL  the workers' account; default: Compute Engine's default account
#   --gke[=NAMESPACE]        let the Pods of launch/gke.sh use it instead; default: default
#   --dry_run                print the commands in place of running them
set -eo pipefail

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib/common.sh"

bucket='' account='' namespace='' member=''
for argument in "$@"; do
  case $argument in
    gs://*) bucket=${argument%/} ;;
    --service_account=*) account=${argument#*=} ;;
    --gke) namespace=default ;;
    --gke=*) namespace=${argument#*=} ;;
    *) common_option "$argument" ;;
  esac
done
[[ $bucket == gs://?* && $bucket != gs://*/* ]] || refuse "Name a bucket, with no folder: $0 gs://NAME"
resolve_project
resolve_zone

if [[ $namespace ]]; then
  [[ ! $account ]] || refuse "Give either --gke or --service_account."
  number=$(cloud projects describe "$project" --format='value(projectNumber)')
  member=principal://iam.googleapis.com/projects/${number:-NUMBER}/locations/global
  member+=/workloadIdentityPools/$project.svc.id.goog/subject/ns/$namespace/sa/jaxgan
elif [[ ! $account ]]; then
  account=$(default_account)
  [[ $account ]] || refuse "$project has no default service account. Give --service_account=EMAIL."
fi

if location=$(bucket_location "$bucket" 2>/dev/null) && [[ $location ]]; then
  require_same_region "$bucket" "$location"
else
  # Soft deletion would keep billing every checkpoint for a week after it is replaced.
  cloud storage buckets create "$bucket" --location="${zone%-*}" \
    --uniform-bucket-level-access --public-access-prevention --soft-delete-duration=0
fi

# Checkpointing reads the bucket's own settings, which the roles for objects do not allow.
cloud storage buckets add-iam-policy-binding "$bucket" \
  --member="${member:-serviceAccount:$account}" --role=roles/storage.admin >/dev/null

if [[ $dry_run ]]; then exit 0; fi
say "$bucket is ready."
[[ $namespace ]] ||
  say "To let a forgotten slice delete itself, also run: $(guard_grant_command "$account")"
