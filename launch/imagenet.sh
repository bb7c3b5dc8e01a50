#!/usr/bin/env bash
# Prepares ImageNet with TFDS on this machine, copies it to a bucket and indexes it there.
# It needs no TPU. Indexing reads every record back, which is free only in the bucket's region.
# If it is interrupted, run it again: a finished preparation and copied files are not redone.
#
#   launch/imagenet.sh FOLDER gs://BUCKET/tfds [OPTION...]
#
# FOLDER holds ILSVRC2012_img_train.tar and ILSVRC2012_img_val.tar, from image-net.org.
#
#   --scratch=DIR   where to prepare the records; default: FOLDER/tfds
#   --project=ID    default: gcloud's project
#   --dry_run       print the commands in place of running them
set -eo pipefail

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib/common.sh"

readonly PREPARE='import sys, tensorflow_datasets as tfds
config = tfds.download.DownloadConfig(manual_dir=sys.argv[1], try_download_gcs=False)
tfds.builder("imagenet2012", data_dir=sys.argv[2]).download_and_prepare(download_config=config)'

folder='' target='' scratch=''
for argument in "$@"; do
  case $argument in
    gs://*) target=${argument%/} ;;
    --scratch=*) scratch=${argument#*=} ;;
    -*) common_option "$argument" ;;
    *) folder=$argument ;;
  esac
done
[[ $folder && $target ]] || refuse "Name the archives' folder and a gs:// folder. See $0 --help."
scratch=${scratch:-$folder/tfds}

# TFDS would quietly leave out the split of a missing archive.
for archive in "$folder"/ILSVRC2012_img_{train,val}.tar; do
  [[ -f $archive ]] || refuse "$archive is missing. Register at image-net.org and download it."
  tar -tf "$archive" >/dev/null 2>&1 || refuse "$archive is damaged or incomplete. Download it again."
done
resolve_project
bucket_location "$(bucket_of "$target")" >/dev/null ||
  refuse "Cannot open $(bucket_of "$target"). launch/bucket.sh makes a bucket."
[[ $dry_run ]] || command -v jaxgan >/dev/null ||
  refuse "jaxgan is not on the PATH. Activate the virtual environment where it is installed."

run_or_print python3 -c "$PREPARE" "$folder" "$scratch"
cloud storage rsync --recursive --exclude='.*incomplete.*' "$scratch/imagenet2012" "$target/imagenet2012"
# The index is left beside the records, so that no later check or slice has to scan them.
for split in train validation; do
  run_or_print jaxgan inspect tfds:imagenet2012 --data_dir="$target" --split=$split
done
[[ $dry_run ]] || say "Done. Train with --config.data.data_dir=$target. $scratch can now be removed."
