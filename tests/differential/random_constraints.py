"""Random tolerations, affinity and spread constraints."""

from tests.differential.dice import APPS, HOST, NAMESPACES, TAINT_KEYS, ZONE, ZONES, need

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def toleration(dice):
    effect = dice.maybe(50, {"effect": dice.one("NoSchedule", "NoExecute", "PreferNoSchedule")})
    return effect | dice.one(
        {"key": dice.choice(TAINT_KEYS), "operator": "Exists"},
        {"key": dice.choice(TAINT_KEYS), "operator": "Equal", "value": dice.one("x", "y")},
        {"key": dice.choice(TAINT_KEYS)},
        {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
        {"operator": "Exists"},
    )


def _node_need(dice):
    return dice.one(
        need(ZONE, dice.one("In", "NotIn"), *dice.some(ZONES, 1, 3)),
        need("disk", dice.one("In", "NotIn"), dice.one("ssd", "hdd")),
        need(dice.one("disk", "rack", ZONE), dice.one("Exists", "DoesNotExist")),
        need("generation", dice.one("Gt", "Lt"), dice.one("2", "4", "05", "10")),
    )


def _node_term(dice, nodes):
    if dice.chance(4):
        return {}
    names = dice.several(lambda: need("metadata.name", dice.one("In", "In", "NotIn"), dice.choice([*nodes, "gone"])))
    labels = {"matchExpressions": dice.several(lambda: _node_need(dice))}
    return {"matchFields": names} | dice.maybe(30, labels) if dice.chance(25) else labels


def node_affinity(dice, nodes):
    terms = dice.several(lambda: _node_term(dice, nodes))
    wishes = dice.several(lambda: {"weight": dice.randint(1, 100), "preference": _node_term(dice, nodes)}, 1, 4)
    return dice.maybe(50, {REQUIRED: {"nodeSelectorTerms": terms}}) | dice.maybe(70, {PREFERRED: wishes})


def _selection(dice, app, narrow=False):
    """Keys that choose pods. A narrow one keeps a single pod's anti-affinity from closing the cluster."""
    if narrow or dice.chance(55):
        selector = {"matchLabels": {"app": dice.one(app, dice.choice(APPS))}}
    elif dice.chance(10):
        return {}
    else:
        selector = dice.one(
            {},
            {"matchExpressions": [need("app", dice.one("In", "NotIn"), *dice.some(APPS, 1, 3))]},
            {"matchExpressions": [need("tier", dice.one("Exists", "DoesNotExist"))]},
            {"matchLabels": {"tier": "front"}, "matchExpressions": [need("app", "NotIn", app)]},
        )
    return {"labelSelector": selector} | dice.maybe(25, {"matchLabelKeys": ["revision"]})


def _pod_term(dice, app, bound, keys=(HOST, ZONE, "rack"), narrow=False):
    term = {"topologyKey": dice.choice(keys)} | _selection(dice, app, narrow)
    if "labelSelector" in term:
        term |= dice.maybe(10, {"mismatchLabelKeys": ["tenant"]})
    # kube-scheduler misreads an incoming pod's purely negative namespaceSelector: see test_departures.py.
    needs = [need("trial", "DoesNotExist")] + ([] if bound else [need("team", "Exists")])
    by_label = dice.one({}, {"matchLabels": {"team": "red"}}, {"matchExpressions": needs})
    term |= dice.maybe(20, {"namespaces": dice.some(NAMESPACES)})
    return term | dice.maybe(20, {"namespaceSelector": by_label})


def pod_affinity(dice, app, *, anti, bound):
    keys = (HOST, HOST, HOST, "rack", ZONE) if anti else (HOST, ZONE, "rack")
    terms = dice.several(lambda: _pod_term(dice, app, bound, keys, anti), 1, dice.one(1, 2))
    wishes = dice.several(lambda: {"weight": dice.randint(1, 100), "podAffinityTerm": _pod_term(dice, app, bound)})
    return dice.maybe(50, {REQUIRED: terms}) | dice.maybe(60, {PREFERRED: wishes})


def spread(dice, app=None):
    """With no app, the constraints have no selector, as a profile's defaults must."""
    kinds = [(key, when) for key in (HOST, ZONE, "rack") for when in ("DoNotSchedule", "ScheduleAnyway")]
    return [
        {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": dice.one(1, 1, 2, 4)}
        | (_selection(dice, app) if app else {})
        | dice.maybe(25 * (when == "DoNotSchedule"), {"minDomains": dice.one(2, 4, 6, 40)})
        | dice.maybe(40, {"nodeAffinityPolicy": dice.one("Honor", "Ignore")})
        | dice.maybe(40, {"nodeTaintsPolicy": dice.one("Honor", "Ignore")})
        for key, when in dice.some(kinds, 1, 3)
    ]
