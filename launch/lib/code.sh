# shellcheck shell=bash disable=SC2034,SC2154
# The copy of the checkout, and of the user's own Python files, that the workers get.

own_folders=() # The folders of the user's files. Folder N becomes own/N in the copy.

# One copy serves the whole job, so edits made meanwhile do not change a resumed run.
snapshot_code() {
  local files=(pyproject.toml constraints.txt README.md LICENSE jaxgan configs launch/worker.sh)
  mkdir "$scratch/code"
  # COPYFILE_DISABLE keeps macOS from adding a ._ file beside each real one.
  COPYFILE_DISABLE=1 tar -chf - --exclude=__pycache__ -C "$root" "${files[@]}" |
    tar -xf - -C "$scratch/code"
  if [[ $config_file ]]; then ship_named_files; fi
  (cd "$scratch/code" && COPYFILE_DISABLE=1 tar -czf "$scratch/jaxgan.tar.gz" -- *)
}

# Copies the file of --config and of each --code, and points the arguments at the copies.
ship_named_files() {
  local i word option prefix file variant shipped
  for i in "${!trainer_arguments[@]}"; do
    word=${trainer_arguments[i]}
    case $word in
      --code=* | --config=*) option=${word%%=*} prefix=${word%%=*}= ;;
      *) prefix='' ;;
    esac
    if [[ $option == --code || $option == --config ]]; then
      file=${word#"$prefix"} variant=''
      if [[ $option == --config ]]; then
        variant=${file#"$(without_variant "$file")"} file=$(without_variant "$file")
      fi
      ship "$option" "$file"
      trainer_arguments[i]=$prefix$shipped$variant
    fi
    option=$word
  done
  resolve_job
}

# Sets `shipped` to the path by which the workers find a file.
ship() {
  local option=$1 file=$2 number=0
  [[ $file == '~'/* ]] && file=$HOME/${file#*/}
  shipped=$file
  if [[ $file == gs://* ]]; then
    return 0
  elif [[ $file != /* && $file != *..* && (! -f $file || $file -ef $root/$file) ]]; then
    # The checkout's own files keep their paths. The trainer finds a packaged config by its name.
    [[ -f $root/$file || $option == --code ]] || return 0
    [[ -f $root/$file ]] || refuse "--code names $file, which is not a file."
    file=$root/$file
  elif [[ -f $file ]]; then
    local folder
    folder=$(dirname -- "$file")
    while [[ ${own_folders[number]} && ! ${own_folders[number]} -ef $folder ]]; do
      number=$((number + 1))
    done
    own_folders[number]=$folder
    shipped=own/$number/${file##*/}
  elif [[ $option == --code ]]; then
    refuse "--code names $file, which is not a file."
  else
    refuse "--config names $file, which is not a file. If it is in this checkout's configs," \
      "give --config=configs/${file##*/}."
  fi
  mkdir -p "$(dirname "$scratch/code/$shipped")"
  cat -- "$file" >"$scratch/code/$shipped"
}
