"""kube-scheduler's filters and preemption, written plainly: lists of pods, loops over nodes, nothing kept."""

import hashlib
from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from placelog.model.node import HOSTNAME_LABEL, ZONE_LABEL, Taint
from placelog.model.pod import Spread
from placelog.model.selectors import matches

NOT_STARTED = float("inf")


def ticket(pod, node):
    def number(text):
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())

    return number(node.name) * (number(pod.uid) | 1) % 2**64


def untolerated(pod, taints, *effects):
    return [t for t in taints if t.effect in effects and not any(one.tolerates(t) for one in pod.spec.tolerations)]


def any_term(affinity, node):
    terms = affinity and affinity.required
    return terms is None or any(term.accepts(node.name, node.labels) for term in terms)


def wants(pod, node):
    return matches(pod.spec.node_selector, node.labels) and any_term(pod.spec.node_affinity, node)


def pinned_names(pod):
    terms = (pod.spec.node_affinity and pod.spec.node_affinity.required) or ()
    lists = [[set(need.values) for need in term.fields if need.op == "In"] for term in terms]
    return set().union(*(set.intersection(*one) for one in lists)) if lists and all(lists) else None


def importance(pod):
    return -pod.spec.priority, pod.started_ms or NOT_STARTED, pod.uid


@dataclass
class Scene:
    """A failure here is (plugin, reasons, whether eviction cannot help)."""

    profile: object
    nodes: dict
    residents: list
    nominees: list
    objects: list
    closed: set

    def of_kind(self, kind, namespace=""):
        return [view for view in self.objects if (view.kind, view.namespace) == (kind, namespace)]

    def term_matches(self, term, pod):
        labels = next((view.labels for view in self.of_kind("Namespace") if view.name == pod.namespace), {})
        in_scope = pod.namespace in term.namespaces or matches(term.namespace_selector, labels)
        return in_scope and matches(term.selector, pod.labels)

    def domain(self, pod, key):
        return self.nodes[pod.node].labels.get(key) if pod.node in self.nodes else None

    def near(self, node, key, pods):
        return [pod for pod in pods if key in node.labels and self.domain(pod, key) == node.labels[key]]

    def spread_rules(self, pod, hard):
        if pod.spec.spread:
            return [rule for rule in pod.spec.spread if rule.hard == hard]
        services = [one for one in self.of_kind("Service", pod.namespace) if matches(one.selector, pod.labels)]
        owners = self.of_kind(pod.owner.kind, pod.namespace) if pod.owner else []
        selecting = services + [one for one in owners if one.name == pod.owner.name]
        selector = tuple(need for one in selecting for need in one.selector or ())
        rules = self.profile.default_spread
        rules = (Spread(HOSTNAME_LABEL, 3, False), Spread(ZONE_LABEL, 5, False)) if rules is None else rules
        return [replace(rule, selector=selector) for rule in rules if selector and rule.hard == hard]

    def counts_for_spread(self, pod, rule, node):
        if rule.honor_affinity and not (wants(pod, node) and matches(self.profile.node_selector, node.labels)):
            return False
        return not (rule.honor_taints and untolerated(pod, node.taints, "NoSchedule", "NoExecute"))

    def spread_peers(self, pod, rule, node, pods):
        def count(pods):
            here = [one for one in pods if (one.node, one.namespace) == (node.name, pod.namespace)]
            return sum(matches(rule.selector, one.labels) and not one.terminating for one in here)

        # Under an empty selector kube-scheduler starts from 0, yet follows the pods it imagines on or off a node.
        return count(pods) - (0 if rule.selector else count(self.residents))

    def NodeUnschedulable(self, pod, node, pods):
        cordon = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
        if node.unschedulable and untolerated(pod, [cordon], "NoSchedule"):
            return ["node(s) were unschedulable"], True
        return None

    def TaintToleration(self, pod, node, pods):
        tainted = untolerated(pod, node.taints, "NoSchedule", "NoExecute")
        return (["node(s) had untolerated taint(s)"], True) if tainted else None

    def NodeAffinity(self, pod, node, pods):
        if not any_term(self.profile.added_affinity, node):
            return ["node(s) didn't match scheduler-enforced node affinity"], True
        return None if wants(pod, node) else (["node(s) didn't match Pod's node affinity/selector"], True)

    def NodePorts(self, pod, node, pods):
        for taken in (port for other in pods if other.node == node.name for port in other.spec.host_ports):
            for port in pod.spec.host_ports:
                same_address = port.ip == taken.ip or "0.0.0.0" in (port.ip, taken.ip)
                if same_address and (port.port, port.protocol) == (taken.port, taken.protocol):
                    return ["node(s) didn't have free ports for the requested pod ports"], False
        return None

    def NodeResourcesFit(self, pod, node, pods):
        here = [other for other in pods if other.node == node.name]
        reasons, hopeless = ["Too many pods"] * (len(here) >= node.allocatable.get("pods", 0)), False
        for name, amount in pod.spec.requests.items():
            has = node.allocatable.get(name, 0)
            if name not in self.profile.fit.ignored_resources:
                if amount > has - sum(other.spec.requests.get(name, 0) for other in here):
                    reasons.append(f"Insufficient {name}")
                hopeless |= amount > has
        return (reasons, hopeless) if reasons else None

    def PodTopologySpread(self, pod, node, pods):
        rules, reason = self.spread_rules(pod, True), "node(s) didn't match pod topology spread constraints"
        for rule in rules:
            if rule.topology_key not in node.labels:
                return [f"{reason} (missing required label)"], True
            totals = Counter()
            for other in self.nodes.values():
                if all(one.topology_key in other.labels for one in rules) and self.counts_for_spread(pod, rule, other):
                    totals[other.labels[rule.topology_key]] += self.spread_peers(pod, rule, other, pods)
            lowest = min(totals.values()) if len(totals) >= rule.min_domains else 0
            if totals[node.labels[rule.topology_key]] + matches(rule.selector, pod.labels) - lowest > rule.max_skew:
                return [reason], False
        return None

    def InterPodAffinity(self, pod, node, pods):
        terms = pod.spec.affinity
        friends = [other for other in pods if all(self.term_matches(term, other) for term in terms)] if terms else []
        if not all(self.near(node, term.topology_key, friends) for term in terms):
            nobody = all(self.domain(other, term.topology_key) is None for other in friends for term in terms)
            may_start = all(self.term_matches(term, pod) and term.topology_key in node.labels for term in terms)
            if not (nobody and may_start):
                return ["node(s) didn't match pod affinity rules"], True
        for term in pod.spec.anti_affinity:
            if any(self.term_matches(term, other) for other in self.near(node, term.topology_key, pods)):
                return ["node(s) didn't match pod anti-affinity rules"], False
        for other in pods:
            for term in other.spec.anti_affinity:
                if self.near(node, term.topology_key, [other]) and self.term_matches(term, pod):
                    return ["node(s) didn't satisfy existing pods anti-affinity rules"], False
        return None

    def first_failure(self, pod, node, pods):
        names = pinned_names(pod) if "NodeAffinity" in self.profile.filters else None
        if names is not None and node.name not in names:
            return "NodeAffinity", ["node(s) didn't satisfy plugin(s) [NodeAffinity]"], True
        if node.name in self.closed:
            return "Unreadable", ["node(s) were closed, as they or a pod on them could not be read"], True
        if not matches(self.profile.node_selector, node.labels):
            return "Profile", ["node(s) were outside the profile's node selector"], True
        for plugin in self.profile.filters:
            if hasattr(self, plugin) and (failure := getattr(self, plugin)(pod, node, pods)):
                return plugin, *failure
        return None

    def failure(self, pod, node, pods):
        coming = [one for one in self.nominees if one.node == node.name and one.uid != pod.uid]
        coming = [one for one in coming if one.spec.priority >= pod.spec.priority]
        return (coming and self.first_failure(pod, node, pods + coming)) or self.first_failure(pod, node, pods)

    def victims_on(self, pod, node):
        """Pairs of a victim and whether it breaks a budget, the most important first."""
        lower = [one for one in self.residents if one.node == node.name and one.spec.priority < pod.spec.priority]
        lower.sort(key=importance)
        staying = [one for one in self.residents if one not in lower]
        if self.failure(pod, node, staying):
            return []
        spent, over, victims = Counter(), set(), []
        for one in lower:
            for budget in self.of_kind("PodDisruptionBudget", one.namespace) if one.labels else ():
                if matches(budget.selector or None, one.labels) and one.name not in budget.disrupted_pods:
                    spent[budget.uid] += 1
                    over |= {one.uid} if spent[budget.uid] > budget.disruptions_allowed else set()
        for one in [one for one in lower if one.uid in over] + [one for one in lower if one.uid not in over]:
            if self.failure(pod, node, [*staying, one]):
                victims.append(one)
            else:
                staying.append(one)
        return [(one, one.uid in over) for one in sorted(victims, key=importance)]

    def preempt(self, pod, failures, nominated):
        """The node and its victims. With no victims, the node is the nomination that the pod keeps."""
        hopeful = [self.nodes[name] for name, (_, _, hopeless) in failures.items() if not hopeless]
        leaving = [one for one in self.residents if one.node == nominated and one.preempted]
        waits = self.nodes.get(nominated) in hopeful and any(one.spec.priority < pod.spec.priority for one in leaving)
        if not pod.spec.preempts or waits:
            return nominated, []

        def harm(plan):
            node, victims = plan
            top = victims[0][0]
            sizes = sum(one.spec.priority + 2**31 for one, _ in victims), len(victims)
            started = top.started_ms or NOT_STARTED
            return sum(over for _, over in victims), top.spec.priority, *sizes, -started, -ticket(pod, node)

        plans = [(node, victims) for node in hopeful if (victims := self.victims_on(pod, node))]
        if not plans:
            return "", []
        node, victims = min(plans, key=harm)
        return node.name, [(one.uid, over) for one, over in victims]
