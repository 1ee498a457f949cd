"""A workload's update strategy, with its defaults applied and its percentages resolved."""

import re
from dataclasses import dataclass

from placelog.inputs.shapes import describe, unknown
from placelog.sim.importers.custom.owners import is_blue_green
from placelog.sim.importers.manifest import Manifest

ROLLED_OUT = ("Deployment", "StatefulSet", "DaemonSet")

_STATEFUL_MAX_UNAVAILABLE_FROM = 37  # an earlier API server drops the field, unless a feature gate is set


@dataclass(frozen=True)
class Strategy:
    at_once: bool = False  # all old pods go, and then all new ones come
    surge: int = 0
    unavailable: int = 0
    ordered: bool = False  # a StatefulSet's pod waits for those before it
    partition: int = 0  # the ordinals below it keep their pods
    keeps: str = ""  # why old pods stay, if any do
    blue_green: bool = False  # no old pod goes until all the new ones run

    def __str__(self) -> str:
        if self.blue_green:
            return "blue-green"
        return "OrderedReady" if self.ordered else f"maxSurge {self.surge:,}, maxUnavailable {self.unavailable:,}"


def strategy_of(workload: Manifest, pods: int, minor: int) -> Strategy:
    """`pods` is how many it wants, and `minor` the version of Kubernetes."""
    if workload.kind in ("ReplicaSet", "ReplicationController"):
        return Strategy(unavailable=pods, keeps=f"a {workload.kind} replaces no pod")
    if workload.kind not in ROLLED_OUT:
        return Strategy(at_once=True)
    key, other = ("strategy", "Recreate") if workload.kind == "Deployment" else ("updateStrategy", "OnDelete")
    stated = workload.spec.get(key, {})
    kind, rolling = stated.get("type") or "RollingUpdate", stated.get("rollingUpdate", {})
    if kind not in ("RollingUpdate", other):
        raise workload.error(f"spec.{key}.type: {unknown('type', kind, ('RollingUpdate', other))}")

    def amount(name: str, default: int | str, *, up: bool = True) -> int:
        value = rolling.get(name, default)
        if type(value) is int and value >= 0:
            return value
        if not isinstance(value, str) or not re.fullmatch(r"[0-9]{1,9}%", value):
            cause = f"must be a count or a percentage, not {describe(value)}"
            raise workload.error(f"spec.{key}.rollingUpdate.{name}: {cause}")
        return (int(value[:-1]) * pods + 99 * up) // 100

    keeps = "its strategy is OnDelete" if kind == "OnDelete" else "it is paused" if workload.spec.get("paused") else ""
    if workload.kind == "StatefulSet":
        most, partition = max(amount("maxUnavailable", 1), 1), rolling.get("partition", 0)
        return Strategy(
            unavailable=most if minor >= _STATEFUL_MAX_UNAVAILABLE_FROM else 1,
            ordered=workload.spec.get("podManagementPolicy") != "Parallel",
            partition=0 if keeps else partition,
            keeps=keeps or (f"its partition is {partition}" if partition else ""),
        )
    surge, unavailable = ("25%", "25%") if workload.kind == "Deployment" else (0, 1)
    if all(rolling.get(*one) in (0, "0%") for one in (("maxSurge", surge), ("maxUnavailable", unavailable))):
        raise workload.error(f"spec.{key}.rollingUpdate.maxUnavailable: may not be 0 when maxSurge is 0")
    extra, down = amount("maxSurge", surge), amount("maxUnavailable", unavailable, up=workload.kind == "DaemonSet")
    if is_blue_green(workload):
        return Strategy(surge=pods, keeps=keeps, blue_green=True)
    return Strategy(at_once=kind == "Recreate", surge=extra, unavailable=down if extra else max(down, 1), keeps=keeps)
