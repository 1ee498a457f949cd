"""Made-up nodes, and what a kubelet would write to make one usable."""

from datetime import UTC, datetime
from typing import Any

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


def made_up_node(number: int) -> dict[str, Any]:
    """`node-NUMBER`, with 8 cores and 32 GiB, in one of three zones."""
    name = f"node-{number}"
    room = {"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"}
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "topology.kubernetes.io/zone": f"zone-{'abc'[(number - 1) % 3]}",
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room},
    }
