"""The annotations that bear on evicting a pod or removing a node. Views keep them as `guards`."""

from typing import TypeAlias

Guards: TypeAlias = tuple[tuple[str, str], ...]

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_LOCAL_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
DAEMON_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DO_NOT_EVICT = "karpenter.sh/do-not-evict"  # older spellings of it, for pods and for nodes
DO_NOT_CONSOLIDATE = "karpenter.sh/do-not-consolidate"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
MIRROR = "kubernetes.io/config.mirror"
INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"

ALL_GUARDS = {
    *(SAFE_TO_EVICT, SAFE_LOCAL_VOLUMES, DAEMON_POD, SCALE_DOWN_DISABLED, DO_NOT_DISRUPT),
    *(DO_NOT_EVICT, DO_NOT_CONSOLIDATE, PREFER_NO_EVICTION, MIRROR, INDEX_FAILURES),
}
