"""Judging placements from the API server's own objects, with none of the engine's code."""

from collections import Counter

from placelog.model.quantity import to_units


def _requests(pod):
    total = Counter(pods=1)
    for container in pod["spec"]["containers"]:
        for resource, amount in container.get("resources", {}).get("requests", {}).items():
            total[resource] += to_units(resource, amount)
    return total


def free_room(nodes, pods):
    free = {
        node["metadata"]["name"]: Counter(
            {key: to_units(key, has) for key, has in node["status"]["allocatable"].items()}
        )
        for node in nodes
    }
    for pod in pods:
        if pod["spec"].get("nodeName") in free and pod["status"]["phase"] not in ("Succeeded", "Failed"):
            free[pod["spec"]["nodeName"]].subtract(_requests(pod))
    return free


def overfull_nodes(nodes, pods):
    return sorted(name for name, room in free_room(nodes, pods).items() if min(room.values()) < 0)


def pending_that_fit(nodes, pods):
    """For pods whose only constraints are their containers' requests."""
    rooms = list(free_room(nodes, pods).values())
    needs = {pod["metadata"]["name"]: _requests(pod) for pod in pods if not pod["spec"].get("nodeName")}
    return sorted(
        name
        for name, need in needs.items()
        if any(all(amount <= room[resource] for resource, amount in need.items()) for room in rooms)
    )


def ledger_differences(history, pods):
    """Where `history -o json` and the cluster disagree on which decision bound each pod, and to what node."""
    recorded = Counter((row["uid"], row["node"], row["id"]) for row in history if row["outcome"] == "bound")
    actual = Counter(
        (pod["metadata"]["uid"], node, pod["metadata"].get("annotations", {}).get("placelog.io/decision"))
        for pod in pods
        if (node := pod["spec"].get("nodeName"))
    )
    unsettled = [("unsettled", row["uid"], row["id"]) for row in history if row["outcome"] == "binding"]
    only_recorded = [("only in the ledger", *key) for key in recorded - actual]
    return only_recorded + [("only in the cluster", *key) for key in actual - recorded] + unsettled
