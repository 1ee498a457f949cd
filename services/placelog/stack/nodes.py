"""What a kubelet and the node controller would write to make a node usable."""

from datetime import UTC, datetime

NOT_READY_TAINT = "node.kubernetes.io/not-ready"


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def ready_condition() -> dict[str, str]:
    now = timestamp()
    return {
        "type": "Ready",
        "status": "True",
        "reason": "KubeletReady",
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }
