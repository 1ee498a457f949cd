"""Argo's Rollout, which is a Deployment with other ways to roll."""

from collections.abc import Iterator

from placelog.inputs.text import printable
from placelog.sim.importers.custom.objects import Custom, PodSet, Reading, flag, number, pod_set, text


def rollout(custom: Custom, reading: Reading) -> Iterator[PodSet]:
    spec = source = custom.at["spec"]
    if (reference := spec["workloadRef"]).present:
        kind, key = text(reference["kind"], "Deployment"), f"{custom.namespace}/{text(reference['name'])}"
        if (kind, key) not in reading.others:
            reading.unread.append(f"takes its pod template from {printable(f'{kind} {key}')}, which the files lack")
            return
        source = reading.others[kind, key] if kind == "PodTemplate" else reading.others[kind, key]["spec"]
        if kind == "Deployment" and text(reference["scaleDown"]) in ("onsuccess", "progressively"):
            reading.scaled_down.append(key)
    canary = spec["strategy"]["canary"]
    rolling = {key: canary[key].value for key in ("maxSurge", "maxUnavailable") if canary[key].present}
    # Where a router shifts the traffic, the stable pods stay at full strength.
    routed = canary["trafficRouting"].present and not flag(canary["dynamicStableScale"])
    if blue_green := routed or spec["strategy"]["blueGreen"].present:
        rolling = {"maxSurge": "100%", "maxUnavailable": 0}
    more = {"selector": spec["selector"].value or source["selector"].value, "strategy": {"rollingUpdate": rolling}}
    more["paused"] = flag(spec["paused"])
    count = number(spec["replicas"]) if spec["replicas"].present else None
    yield pod_set(custom.name, source["template"], count, kind="Deployment", spec=more, blue_green=blue_green)
