# shellcheck shell=bash disable=SC2154
# The JobSet's manifest.

readonly STOP_SECONDS=300      # The trainer has this long to save.
readonly SELFTEST_SECONDS=1800 # A device that hangs must not be billed for ever.

write_training_manifest() {
  add_launcher_flags
  write_manifests "$retries" null python -m jaxgan.main "${job_arguments[@]}"
}

write_selftest_manifest() {
  write_manifests 0 $SELFTEST_SECONDS python -m jaxgan selftest --use_tpu=true \
    "${trainer_arguments[@]}"
}

# The copy for the check has another name, since an ended JobSet of this one cannot be changed.
write_manifests() {
  manifest "$name" "$@" >"$scratch/jobset.yaml"
  manifest "$name-check" "$@" >"$scratch/check.yaml"
}

# Prints a YAML string that reaches the container unchanged. Kubernetes would expand $(NAME).
container_word() {
  local text=$1 code character escape
  text=${text//\\/\\\\} text=${text//\"/\\\"} text=${text//\$/\$\$}
  for code in {1..31} 127; do
    printf -v escape '\\x%02x' "$code"
    printf -v character '%b' "$escape"
    [[ $text != *"$character"* ]] || text=${text//$character/\\x${escape#??}}
  done
  # YAML takes these three for line breaks too.
  text=${text//$'\xc2\x85'/\\N} text=${text//$'\xe2\x80\xa8'/\\L} text=${text//$'\xe2\x80\xa9'/\\P}
  printf '"%s"\n' "$text"
}

node_selector() {
  echo "jaxgan: \"$name\""
  echo "cloud.google.com/gke-tpu-accelerator: $accelerator"
  echo "cloud.google.com/gke-tpu-topology: \"$topology\""
  case $(capacity) in
    spot) echo 'cloud.google.com/gke-spot: "true"' ;;
    flex-start) echo 'cloud.google.com/gke-flex-start: "true"' ;;
    reserved) echo "cloud.google.com/reservation-name: \"$reservation\"" ;;
  esac
  if [[ $needs_policy ]]; then echo "cloud.google.com/placement-policy-name: $unique_name"; fi
}

manifest() {
  local jobset=$1 restarts=$2 deadline=$3 word annotations=''
  shift 3
  if ((slices > 1)); then
    annotations='alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool'
  fi
  cat <<END
apiVersion: v1
kind: ServiceAccount
metadata: {name: jaxgan}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: "$jobset"
  annotations: {$annotations}
spec:
  failurePolicy:
    maxRestarts: $restarts
    restartStrategy: BlockingRecreate  # A new trainer must not meet the old one's lock.
    rules:
    - {name: fatal, action: FailJobSet, onJobFailureReasons: [PodFailurePolicy]}
  replicatedJobs:
  - name: slice
    replicas: $slices
    template:
      spec:
        parallelism: $hosts
        completions: $hosts
        completionMode: Indexed
        backoffLimit: 0
        podFailurePolicy:
          rules:  # A mistake (2) or divergence (3) ends the job. All else restarts every slice.
          - {action: Count, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
          - {action: FailJob, onExitCodes: {containerName: trainer, operator: In, values: [2, 3]}}
        template:
          metadata:
            annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
          spec:
            restartPolicy: Never
            serviceAccountName: jaxgan
            shareProcessNamespace: true  # As process 1, Python would ignore an early SIGTERM.
            terminationGracePeriodSeconds: $STOP_SECONDS
            activeDeadlineSeconds: $deadline
            nodeSelector:
$(node_selector | sed 's/^/              /')
            containers:
            - name: trainer
              image: $(container_word "$(image)")
              imagePullPolicy: Always
              command:
$(for word in "$@"; do printf '              - ' && container_word "$word"; done)
              ports:
              - {name: libtpu, containerPort: 8471}
              - {name: slices, containerPort: 8080}
              - {name: metrics, containerPort: 8431}
              - {name: jax, containerPort: 8482}
              resources:
                limits: {google.com/tpu: $chips_per_host}
END
}
