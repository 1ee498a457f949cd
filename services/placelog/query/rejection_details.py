"""Everything that keeps a pod off a node, with the numbers, and what would take each objection away.

The engine's filters say whether a node fails. This module only adds the particulars.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from placelog.engine import (
    CANNOT_ALLOCATE,
    CORDON,
    HARD,
    REPELLING,
    CycleContext,
    Filtering,
    NodeTrial,
    Skew,
    clash,
    constraints_of,
    demand,
    holds_against,
    repels,
    shortages_on,
    skew_of,
    untolerated,
    use_of,
)
from placelog.model.node import Node
from placelog.model.pod import Pod, PodTerm
from placelog.model.selectors import Requirement, Selector, matches
from placelog.query import fixes, harm, words
from placelog.query.answers import Objection
from placelog.query.device_fixes import holders_of, ways_out_of
from placelog.query.fixes import Way
from placelog.query.port import Visible
from placelog.query.privacy import sees
from placelog.query.standing_text import amounts_text

_MEBIBYTE = 2**20


class Particular(NamedTuple):
    detail: str
    ways: tuple[Way, ...] = ()  # any one takes the objection away


class Finding(NamedTuple):
    objection: Objection
    ways: tuple[Way, ...]


class Inspector:
    """For one pod on one cluster, which must not change meanwhile."""

    def __init__(self, ctx: CycleContext, visible: Visible) -> None:
        self.filtering = Filtering(ctx)
        self._ctx, self._spec, self._nodes, self._visible = ctx, ctx.pod.spec, ctx.cluster.nodes, visible
        self._matching: dict[PodTerm, dict[str, list[Pod]]] = {}
        self._particulars: dict[str, Callable[[Node, str], Iterable[Particular]]] = {
            "Profile": self._outside_profile,
            "NodeUnschedulable": lambda *_: [Particular("is cordoned", ((fixes.Uncordon(),),))],
            "TaintToleration": self._taints,
            "NodeAffinity": self._labels,
            "NodePorts": self._ports,
            "NodeResourcesFit": self._room,
            "PodTopologySpread": self._spread,
            "InterPodAffinity": self._neighbours,
            "DynamicResources": self._devices,
            "Holds": self._held,
            "NodeDeclaredFeatures": self._features,
            **dict.fromkeys(("VolumeBinding", "VolumeZone", "VolumeRestrictions", "NodeVolumeLimits"), self._claims),
        }

    def findings(self, node: Node) -> list[Finding]:
        """Where the engine stops at a node's first failed filter, this goes through them all."""
        found = [
            Finding(Objection(plugin, reason, particular.detail), particular.ways)
            for plugin, reason in self._failures(node)
            for particular in self._particulars_of(node, plugin, reason)
        ]
        if refusal := self.filtering.refusal:
            found.append(Finding(Objection(refusal.plugin, refusal.reason, refusal.reason), ()))
        # A cordon is also a taint, and a pod pinned to other nodes fails its affinity twice.
        distinct: dict[str, Finding] = {}
        for finding in found:
            distinct.setdefault(finding.objection.detail, finding)
        return list(distinct.values())

    def _particulars_of(self, node: Node, plugin: str, reason: str) -> list[Particular]:
        known = self._particulars.get(plugin)
        return list(known(node, reason) if known else ()) or [Particular(reason)]

    def _failures(self, node: Node) -> Iterator[tuple[str, str]]:
        row, nominees = self._nodes.rows[node.name], self._nominees(node)
        for plugin, verdict in zip(self.filtering.plugins, self.filtering.verdicts, strict=True):
            code = 0 if verdict.codes is None else verdict.codes.item(row)
            if nominees and (failure := NodeTrial([verdict], row, nominees).failure()):
                code = failure[1]
            if code:
                yield from ((plugin, reason) for reason in verdict.explain(code))

    def _nominees(self, node: Node) -> list[Pod]:
        return self._ctx.cluster.nominees_ahead_of(self._ctx.pod, node.name)

    def _named(self, pods: Iterable[Pod]) -> str:
        pods = list(pods)
        names = sorted({pod.key for pod in pods if sees(self._visible, pod.namespace)})
        hidden = any(not sees(self._visible, pod.namespace) for pod in pods)
        return " and ".join(filter(None, (words.some(names), "a pod of another namespace" if hidden else "")))

    def _outside_profile(self, node: Node, _: str) -> Iterator[Particular]:
        for need in _unmet(self._ctx.profile.node_selector, node):
            yield Particular(f"the profile uses only nodes with {_against(need, node)}")

    def _taints(self, node: Node, _: str) -> Iterator[Particular]:
        for taint in untolerated(node.taints, self._spec.tolerations, HARD):
            if taint.key == CORDON.key:
                yield Particular("is cordoned", ((fixes.Uncordon(),),))
            else:
                fix = fixes.Recover(taint.key) if harm.condition_of(taint) else fixes.Tolerate(taint)
                yield Particular(f"has the taint {taint}, which the pod does not tolerate", ((fix,),))

    def _labels(self, node: Node, reason: str) -> Iterator[Particular]:
        if "scheduler-enforced" in reason:
            return
        for need in _unmet(self._spec.node_selector, node):
            drop = () if harm.names_platform(need.key) else ((fixes.DropSelector(need),),)
            yield Particular(f"nodeSelector wants {_against(need, node)}", drop)
        terms = self._spec.node_affinity.required if self._spec.node_affinity else None
        if not terms or any(term.accepts(node.name, node.labels) for term in terms):
            return
        wishes, ways = [], []
        for term in terms:
            unmet, pinned = _unmet(term.labels, node), not matches(term.fields, {"metadata.name": node.name})
            parts = [_against(need, node) for need in unmet] + ([words.selector(term.fields)] if pinned else [])
            wishes.append(" and ".join(parts) or "an empty term, which matches no node")
            # A DaemonSet's pod is of no use on another node, nor is an image on another platform.
            if unmet and not pinned and not any(harm.names_platform(need.key) for need in unmet):
                ways.append(tuple(map(fixes.DropNodeAffinity, unmet)))
        yield Particular(f"node affinity wants {', or '.join(wishes)}", tuple(ways))

    def _ports(self, node: Node, _: str) -> Iterator[Particular]:
        residents = self._ctx.cluster.residents.on_node[node.name].values()
        listeners = [pod for pod in (*residents, *self._nominees(node)) if pod.spec.host_ports]
        for port in self._spec.host_ports:
            if holders := [pod for pod in listeners if any(clash(port, taken) for taken in pod.spec.host_ports)]:
                detail = f"host port {port.port}/{port.protocol} is taken by {self._named(holders)}"
                yield Particular(detail, ((fixes.DropPort(port),),))

    @cached_property
    def _demand(self) -> dict[str, int]:
        return dict(demand(self._spec, self._ctx.profile.fit))

    def _room(self, node: Node, reason: str) -> Iterator[Particular]:
        resource = reason.removeprefix("Insufficient ") if reason.startswith("Insufficient ") else "pods"
        row, asked = self._nodes.rows[node.name], self._demand[resource]
        nominees = [pod for pod in self._nominees(node) if use_of(pod, resource)]
        promised = sum(use_of(pod, resource) for pod in nominees)
        has, used = self._nodes.has(resource).item(row), self._nodes.used(resource).item(row)
        free = has - used - promised
        needs = f"needs {words.amount_of(resource, asked, up=True)}"
        if resource == "pods":
            detail = f"holds {used} of at most {has} pods"
        elif has:
            detail = f"{needs}, {words.number_of(resource, max(free, 0))} free of {words.number_of(resource, has)}"
        else:
            detail = f"{needs}, and the node has none"
        if nominees:
            detail += f" ({words.number_of(resource, promised)} promised to {self._named(nominees)})"
        residents = self._ctx.cluster.residents.on_node[node.name].values()
        tied = sum(use_of(pod, resource) for pod in residents if pod.is_tied_to_node)
        ways: list[Way] = [(fixes.FreeRoom(resource, asked, asked - free),)] if has - tied >= asked else []
        smaller = free - free % _MEBIBYTE if words.is_bytes(resource) else free
        if smaller > 0:
            ways.insert(0, (fixes.AskLess(resource, asked, smaller),))
        yield Particular(detail, tuple(ways))

    @cached_property
    def _skews(self) -> list[Skew]:
        rules = constraints_of(self._ctx, hard=True)
        return [skew_of(self._ctx, rule, rules) for rule in rules]

    def _spread(self, node: Node, _: str) -> Iterator[Particular]:
        rules, row = constraints_of(self._ctx, hard=True), self._nodes.rows[node.name]
        for rule, skew in zip(rules, self._skews, strict=True):
            key = rule.topology_key
            if key not in node.labels:
                yield Particular(f"lacks the label {key}, which the pod spreads over", ((fixes.SoftenSpread(rule),),))
                continue
            here = skew.totals.item(skew.ids.item(row)) + sum(map(skew.weigh, self._nominees(node)))
            would_be = here + matches(rule.selector, self._ctx.pod.labels) - skew.lowest
            if would_be > rule.max_skew:
                floor = f"the emptiest has {skew.lowest}"
                if not len(skew.open_totals):
                    floor = f"there are fewer than minDomains {rule.min_domains}"
                detail = (
                    f"skew would be {would_be}, above maxSkew {rule.max_skew}: {key}={node.labels[key]} has "
                    f"{words.count(here, 'pod')} with {words.selector(rule.selector)}, and {floor}"
                )
                yield Particular(detail, ((fixes.AllowSkew(rule, would_be),),))

    def _by_domain(self, key: str, pods: Iterable[Pod]) -> dict[str, list[Pod]]:
        domains = defaultdict(list)
        for pod in pods:
            if (node := self._nodes.get(pod.node)) is not None and key in node.labels:
                domains[node.labels[key]].append(pod)
        return domains

    def _near(self, term: PodTerm, node: Node) -> list[Pod]:
        cluster, key = self._ctx.cluster, term.topology_key
        if key not in node.labels:
            return []
        if term not in self._matching:
            pods = (pod for pod in cluster.residents.maybe_matching(term.selector) if cluster.term_matches(term, pod))
            self._matching[term] = self._by_domain(key, pods)
        nominees = [pod for pod in self._nominees(node) if cluster.term_matches(term, pod)]
        return self._matching[term].get(node.labels[key], []) + nominees

    @cached_property
    def _repellers(self) -> dict[str, dict[str, list[Pod]]]:
        """By topology key and value, the pods whose anti-affinity matches this one."""
        cluster, found = self._ctx.cluster, {}
        for key in sorted(REPELLING.topology_keys(cluster)):
            others = REPELLING.concerned_with(cluster, key, self._ctx.pod)
            found[key] = self._by_domain(key, (other for other in others if repels(self._ctx, key, other)))
        return found

    def _neighbours(self, node: Node, reason: str) -> Iterator[Particular]:
        if "anti-affinity" not in reason:
            wanted = " and ".join(dict.fromkeys(words.selector(term.selector) for term in self._spec.affinity))
            where = " and ".join(dict.fromkeys(_domain(term.topology_key, node) for term in self._spec.affinity))
            yield Particular(f"must join a pod with {wanted}, and there is none in {where}", ((fixes.DropAffinity(),),))
        for term in self._spec.anti_affinity:
            if pods := self._near(term, node):
                where = _domain(term.topology_key, node)
                detail = f"must avoid pods with {words.selector(term.selector)}, and {where} has {self._named(pods)}"
                yield Particular(detail, ((fixes.DropAntiAffinity(term),),))
        for key, domains in self._repellers.items():
            if key in node.labels and (pods := domains.get(node.labels[key], [])):
                yield Particular(f"the anti-affinity of {self._named(pods)} keeps it out of {_domain(key, node)}")

    def _held(self, node: Node, _: str) -> Iterator[Particular]:
        for hold in holds_against(self._ctx.cluster, self._ctx.pod):
            if room := hold.room.get(node.name):
                pod, gang = hold.pod, hold.pod.gang
                name = f"gang {pod.namespace}/{gang.name}" if gang else pod.key
                holder = name if sees(self._visible, pod.namespace) else "a job of another namespace"
                yield Particular(f"has {amounts_text(room)} held for {holder}")

    def _features(self, node: Node, _: str) -> Iterator[Particular]:
        yield Particular(
            f"does not declare {words.some([one for one in self._spec.node_features if one not in node.features])}"
        )

    def _devices(self, node: Node, reason: str) -> Iterator[Particular]:
        if reason.startswith("Insufficient "):
            yield from self._room(node, reason)
        for shortage in shortages_on(self._ctx, node) if reason == CANNOT_ALLOCATE else ():
            holders = holders_of(self._ctx, [shortage])
            detail = f"{shortage.text} (held by {self._named(holders)})" if holders else shortage.text
            yield Particular(detail, tuple(ways_out_of(shortage, self._ctx, node, self._named)))

    def _claims(self, _: Node, reason: str) -> Iterator[Particular]:
        if claims := [use.claim for use in self._spec.claims]:
            yield Particular(f"{reason} (its {'claim is' if len(claims) == 1 else 'claims are'} {words.some(claims)})")


def _unmet(selector: Selector, node: Node) -> list[Requirement]:
    return [need for need in selector if not need.accepts(node.labels.get(need.key))]


def _against(need: Requirement, node: Node) -> str:
    has = f"{need.key}={node.labels[need.key]}" if need.key in node.labels else "no such label"
    return f"{words.selector((need,))} (the node has {has})"


def _domain(key: str, node: Node) -> str:
    return f"{key}={node.labels[key]}" if key in node.labels else f"{key}, a label that the node lacks"
