"""kube-scheduler's score plugins, written plainly. Each gives a list in the order of `nodes`."""

import math
from itertools import pairwise

from placelog.model.node import HOSTNAME_LABEL
from tests.engine.reference import untolerated

MI = 2**20


def scaled(raw):
    return [100 * one // max(raw) if max(raw) else 0 for one in raw]


def taints(scene, pod, nodes):
    return [100 - one for one in scaled([len(untolerated(pod, node.taints, "PreferNoSchedule")) for node in nodes])]


def node_affinity(scene, pod, nodes):
    wishes = [wish for one in (pod.spec.node_affinity, scene.profile.added_affinity) if one for wish in one.preferred]
    return scaled([sum(one.weight for one in wishes if one.term.accepts(node.name, node.labels)) for node in nodes])


def on_curve(shape, used):
    if used <= shape[0][0]:
        return shape[0][1] * 10
    for (left, low), (right, high) in pairwise(shape):
        if used <= right:
            return low * 10 + int((high - low) * 10 * (used - left) / (right - left))
    return shape[-1][1] * 10


def fit(scene, pod, nodes):
    args = scene.profile.fit

    def score(node):
        parts = []
        for name, weight in args.resources:
            has, asked = (
                node.allocatable.get(name, 0),
                (pod.spec.requests | pod.spec.incoming_score_requests).get(name, 0),
            )
            if not has or ("/" in name and not asked):
                continue
            here = [one.spec for one in scene.residents if one.node == node.name]
            used = min(has, asked + sum((spec.requests | spec.placed_score_requests).get(name, 0) for spec in here))
            if args.strategy != "RequestedToCapacityRatio":
                parts.append(((has - used if args.strategy == "LeastAllocated" else used) * 100 // has, weight))
            elif value := on_curve(args.shape, used * 100 // has):
                parts.append((value, weight))
        mean = sum(value * weight for value, weight in parts) / sum(weight for _, weight in parts) if parts else 0
        return int(mean + 0.5 * (args.strategy == "RequestedToCapacityRatio"))

    return [score(node) for node in nodes]


def balance(scene, pod, nodes):
    names = scene.profile.balanced_resources

    def score(node):
        here = [pod, *(one for one in scene.residents if one.node == node.name)]
        shares = [
            min(1, sum(one.spec.requests.get(name, 0) for one in here) / node.allocatable[name])
            for name in names
            if node.allocatable.get(name) and ("/" not in name or name in pod.spec.requests)
        ]
        deviation = abs(shares[0] - shares[1]) / 2 if len(shares) == 2 else 0
        if len(shares) > 2:
            mean = (shares[0] + shares[1] + shares[2]) / 3
            first, second, third = ((share - mean) * (share - mean) for share in shares)
            deviation = math.sqrt((first + second + third) / 3)
        return int((1 - deviation) * 100)

    return [score(node) if any(name in pod.spec.requests for name in names) else 0 for node in nodes]


def images(scene, pod, nodes):
    def share(image):
        return sum(image in node.images for node in scene.nodes.values()) / len(scene.nodes)

    low, high = 23 * MI, 1000 * MI * len(pod.spec.images)
    sums = [sum(int(node.images.get(image, 0) * share(image)) for image in pod.spec.images) for node in nodes]
    return [100 * (min(max(one, low), high) - low) // (high - low) for one in sums]


def pod_affinity(scene, pod, nodes):
    if scene.profile.ignore_preferred_terms_of_existing_pods and not pod.spec.preferred_affinity:
        return [0] * len(nodes)
    credits = []
    for other in scene.residents:
        own = [(term, term.weight) for term in pod.spec.preferred_affinity if scene.term_matches(term, other)]
        theirs = [(term, term.weight) for term in other.spec.preferred_affinity]
        theirs += [(term, scene.profile.hard_pod_affinity_weight) for term in other.spec.affinity]
        theirs = [(term, weight) for term, weight in theirs if scene.term_matches(term, pod)]
        credits += [(other, term.topology_key, weight) for term, weight in own + theirs]
    raw = [sum(weight for other, key, weight in credits if scene.near(node, key, [other])) for node in nodes]
    return [int(100 * ((one - min(raw)) / (max(raw) - min(raw)))) if max(raw) > min(raw) else 0 for one in raw]


def spread(scene, pod, nodes):
    rules = scene.spread_rules(pod, False)
    lenient = not pod.spec.spread and scene.profile.default_spread is None
    counted = [one for one in scene.nodes.values() if lenient or all(rule.topology_key in one.labels for rule in rules)]
    scored = [node for node in nodes if node in counted] if rules else []

    def crowding(node, rule):
        key = rule.topology_key
        if key not in node.labels:
            return 0
        around, domains = [node], len(scored)
        if key != HOSTNAME_LABEL:
            around = [one for one in counted if one.labels.get(key, "") == node.labels[key]]
            around = [one for one in around if scene.counts_for_spread(pod, rule, one)]
            domains = len({one.labels.get(key, "") for one in scored})
        peers = sum(scene.spread_peers(pod, rule, one, scene.residents) for one in around)
        return peers * math.log(domains + 2) + (rule.max_skew - 1)

    raw = {node.name: int(sum(crowding(node, rule) for rule in rules) + 0.5) for node in scored}
    low, high = min(raw.values(), default=0), max(raw.values(), default=0)
    scores = {name: 100 * (high + low - one) // high if high else 100 for name, one in raw.items()}
    return [scores.get(node.name, 0) for node in nodes]


SCORES = {
    "TaintToleration": taints,
    "NodeAffinity": node_affinity,
    "NodeResourcesFit": fit,
    "PodTopologySpread": spread,
    "InterPodAffinity": pod_affinity,
    "NodeResourcesBalancedAllocation": balance,
    "ImageLocality": images,
}
