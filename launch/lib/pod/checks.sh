# shellcheck shell=bash disable=SC2154
# The checks that only the Cloud TPU API needs.

check_tpu_type() {
  [[ $skip_checks ]] && return 0
  tpus tpu-vm accelerator-types describe "$accelerator" >/dev/null 2>"$scratch/stderr" ||
    refuse_unless_outage "$scratch/stderr" \
      "Cannot confirm that $zone offers $accelerator; gcloud's reason is above. To see" \
      "what it offers: gcloud compute tpus tpu-vm accelerator-types list --zone=$zone"
}

# To reach several workers, gcloud insists that a running ssh-agent holds its key.
check_ssh_key() {
  local key=$HOME/.ssh/google_compute_engine fingerprint
  if [[ ! -f $key ]] || ssh-keygen -y -P '' -f "$key" >/dev/null 2>&1; then
    unset SSH_AUTH_SOCK # With no passphrase there is no need for an agent.
    return 0
  fi
  fingerprint=$(ssh-keygen -l -f "$key" | cut -d ' ' -f 2)
  [[ $(ssh-add -l 2>/dev/null) == *"$fingerprint"* ]] ||
    refuse "$key has a passphrase, and nobody will be there to type it. Run: ssh-add $key"
}

# This only warns, because a group, a custom role or the organisation may grant the right unseen.
check_idle_guard() {
  ((idle_minutes)) || return 0
  local flag account='' roles
  for flag in "${create_flags[@]}"; do
    case $flag in
      --service-account=*) account=${flag#*=} ;;
      --scopes=*cloud-platform*) ;;
      --scopes=*) say "WARNING: the idle guard needs the cloud-platform scope to delete $name." ;;
    esac
  done
  [[ $account ]] || account=$(default_account 2>"$scratch/stderr") || true
  if [[ ! $account ]] || ! roles=$(project_roles "$account" 2>"$scratch/stderr"); then
    say "WARNING: cannot tell whether the idle guard may delete $name. $(tail -n 3 "$scratch/stderr")"
  elif [[ $dry_run ]] || grep -qxE 'roles/(tpu.admin|editor|owner)' <<<"$roles"; then
    return 0
  else
    say "WARNING: the idle guard may not delete $name, because $account has no role on $project" \
      "that allows it. If this machine sleeps, the slice is billed until you delete it."
  fi
  say "This grants the right: $(guard_grant_command "${account:-ACCOUNT}")"
}

# Prints the roles that an account holds on the whole project, without a condition.
project_roles() {
  cloud projects get-iam-policy "$project" --flatten='bindings[].members' \
    --format="value[separator='|'](bindings.members, bindings.condition.title, bindings.role)" |
    { grep -F "serviceAccount:$1||" || true; } | cut -d '|' -f 3
}
