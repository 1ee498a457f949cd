"""The output of `kubectl cluster-info dump`: lists of objects, with each container's log between them."""

import re
from collections import Counter

_START = re.compile(r"^==== START (logs for container \S+ of pod \S+) ==== *$", re.MULTILINE)
_LAST_LINE = re.compile(r"^Cluster info dumped to standard output *$", re.MULTILINE)
_USUAL_NAMESPACES = 4  # every cluster has default, kube-system, kube-public and kube-node-lease


def without_logs(source: str, unread: list[str], text: str) -> str:
    """The other lines keep their numbers."""
    parts, position, has_logs = [], 0, "==== START logs" in text
    while has_logs and (start := _START.search(text, position)):
        parts.append(text[position : start.start()])
        # A log need not end with a new line.
        end = text.find(mark := f"==== END {start[1]} ====", start.end())
        if end < 0:
            unread.append(f"{source} ends inside a container's log, so the rest of the dump is missing")
            return "".join(parts)
        position = end + len(mark)
        parts.append("\n" * text.count("\n", start.start(), position))
    tail = max(position, len(text) - 100)
    return "".join([*parts, text[position:tail], _LAST_LINE.sub("", text[tail:])])


def is_dump(lists: Counter[str]) -> bool:
    """`lists` counts the lists that were read, by the kind of their items; those of kubectl get name none."""
    return all(lists[kind] for kind in ("Node", "Event", "ReplicationController", "Pod"))


def what_it_lacks(lists: Counter[str], unread: list[str]) -> list[str]:
    if not is_dump(lists):
        return []
    if lists["Pod"] < _USUAL_NAMESPACES:
        unread.append("The dump was made without --all-namespaces, so nodes may have less room than they seem to")
    return [
        "kubectl cluster-info dump holds no StatefulSets, Jobs, volumes, budgets or quotas; add them from kubectl get"
    ]
