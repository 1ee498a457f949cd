"""placelog's own config format. Profile keys at the top level describe the only profile, or defaults for all."""

from placelog.inputs.config import (
    custom,
    devices,
    extenders,
    gpus,
    limits,
    load,
    parts,
    queues,
    scale_up,
    workload_kinds,
)
from placelog.inputs.config.report import Remarks
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import BOOLEAN, NAME, TEXT, Shape, check, integer, list_of, map_of, one_of, record
from placelog.model.config import DEFAULT_FILTERS, DEFAULT_SCORES, Config, FitArgs, Profile
from placelog.model.selectors import selector_of


def _about(description: str, shape: Shape) -> Shape:
    return {"description": description} | shape


_SCORES = (*dict(DEFAULT_SCORES), "Random", *load.SCORES)
_FILTERS = list_of(one_of(*DEFAULT_FILTERS))
_PROFILE = {
    "schedulerName": _about("Pods with this spec.schedulerName use the profile.", NAME),
    "strategy": _about(
        "How NodeResourcesFit scores a node, or Random to score by chance alone.",
        one_of(*parts.STRATEGY["enum"], "Random"),
    ),
    "seed": _about("Another seed gives Random other draws.", integer(0, 2**63 - 1)),
    "resources": _about("The resources that the strategy counts, with weights.", map_of(integer(1, 100))),
    "shape": _about("The curve of RequestedToCapacityRatio.", parts.CURVE),
    "scores": _about(
        "Weights that replace the defaults; 0 turns a score off.",
        record(**{name: integer(0, parts.MAX_WEIGHT) for name in _SCORES}),
    ),
    "filters": _about("The filters to run, in order. All of them by default.", _FILTERS),
    "disabledFilters": _about("Filters to leave out.", _FILTERS),
    "preemption": _about("Evict pods of lower priority to make room.", BOOLEAN),
    "gangs": _about("Place the pods of a PodGroup all together or not at all.", BOOLEAN),
    "namespaces": _about("When set, pods in other namespaces stay pending.", list_of(NAME)),
    "nodeSelector": _about("Use only nodes with these labels.", map_of(TEXT)),
    "nodeSelectorExpressions": _about("Use only nodes that meet these requirements.", parts.REQUIREMENTS),
    "addedAffinity": _about("Node affinity added to every pod.", parts.NODE_AFFINITY),
    "defaultSpread": _about("Spread constraints for pods that have none; [] turns them off.", parts.SPREADS),
    "ignoredResources": _about("Extended resources that NodeResourcesFit does not check.", list_of(NAME)),
    "ignoredResourceGroups": _about("The same, by the part of the name before the slash.", list_of(NAME)),
    "balancedResources": _about("What NodeResourcesBalancedAllocation keeps level.", list_of(NAME)),
    "hardPodAffinityWeight": _about("The pull of a placed pod's required affinity.", integer(0, 100)),
    "ignorePreferredTermsOfExistingPods": _about("Skip them for a pod with no preferred terms.", BOOLEAN),
    "minCandidateNodesPercentage": _about("The share of nodes that preemption compares.", integer(0, 100)),
    "minCandidateNodesAbsolute": _about("The fewest nodes that preemption compares.", integer()),
    **load.PROFILE_KEYS,
    **custom.PROFILE_KEYS,
    **limits.PROFILE_KEYS,
    **gpus.PROFILE_KEYS,
    **devices.PROFILE_KEYS,
}
SHAPE = record(
    apiVersion=one_of("placelog.io/v1"),
    kind=one_of("PlacelogConfig"),
    **_PROFILE,
    profiles=_about(
        "Several profiles. Each takes the top-level value of any key it lacks.",
        list_of(record(**_PROFILE)) | {"minItems": 1},
    ),
    kubernetesVersion=devices.VERSION,
    allowedUnknownKeys=_about(
        "Keys of pods, claims and slices, newer than placelog, that it may ignore.", list_of(NAME)
    ),
    maxEvictionsPerMinute=_about("The cap on evictions by preemption.", integer()),
    initialBackoffSeconds=_about("The wait after a pod's first failed attempt.", parts.SECONDS),
    maxBackoffSeconds=_about("The longest wait between attempts.", parts.SECONDS),
    retryPendingSeconds=_about("A pending pod is tried again after this long, changes or not.", parts.SECONDS),
    staleAfterSeconds=_about("Scheduling pauses when the pod or node watch is silent this long.", integer(30, 86_400)),
    window=_about("The most Bindings that may be unsettled at once.", integer(1, 1_000_000)),
    extenders=_about("Extenders to call, as in a KubeSchedulerConfiguration.", extenders.SHAPE),
    **scale_up.KEYS,
    **queues.KEYS,
    **workload_kinds.KEYS,
)


def read(at: Cursor, remarks: Remarks) -> Config:
    check(at, SHAPE)
    default = Config()
    entries = list(at["profiles"]) or [at]
    profiles = tuple(_profile(entry, at, remarks) for entry in entries)
    parts.distinct(e["schedulerName"].holding(p.scheduler_name) for e, p in zip(entries, profiles, strict=True))
    initial_s, longest_s = parts.backoff(at["initialBackoffSeconds"], at["maxBackoffSeconds"])
    extenders.read(at["extenders"], remarks)
    scale_up.read(at, remarks)
    workload_kinds.read(at, remarks)
    config = Config(
        profiles=profiles,
        allowed_unknown_keys=parts.distinct(at["allowedUnknownKeys"]),
        max_evictions_per_minute=at["maxEvictionsPerMinute"].get(default.max_evictions_per_minute),
        initial_backoff_s=initial_s,
        max_backoff_s=longest_s,
        retry_pending_s=at["retryPendingSeconds"].get(default.retry_pending_s),
        stale_after_s=at["staleAfterSeconds"].get(default.stale_after_s),
        window=at["window"].get(default.window),
        kubernetes_minor=devices.minor(at["kubernetesVersion"]),
    )
    return queues.apply(config, at, remarks)


def _profile(entry: Cursor, top: Cursor, remarks: Remarks) -> Profile:
    keys = {key: entry[key] if entry[key].present or not top[key].present else top[key] for key in _PROFILE}
    default = Profile()
    filters = parts.distinct(keys["filters"]) if keys["filters"].present else DEFAULT_FILTERS
    usual = _usual_scores(keys)
    weights = {name: keys["scores"][name].get(usual.get(name, 0)) for name in _SCORES}
    if keys["seed"].present and not weights["Random"] and keys["gpus"]["packing"].value != "Random":
        remarks.note(keys["seed"], "only Random uses a seed")
    labels = {key: value or "" for key, value in keys["nodeSelector"].get({}).items()}
    candidates = {key: keys[key].value for key in ("minCandidateNodesPercentage", "minCandidateNodesAbsolute")}
    percentage, absolute = parts.candidate_limits(entry.holding(candidates))
    profile = Profile(
        scheduler_name=parts.scheduler_name(keys["schedulerName"], default.scheduler_name),
        filters=tuple(name for name in filters if name not in keys["disabledFilters"].get(())),
        scores=tuple((name, weight) for name, weight in weights.items() if weight),
        random_seed=keys["seed"].get(0),
        preemption=keys["preemption"].get(default.preemption),
        gangs=keys["gangs"].get(default.gangs),
        fit=_fit(keys, remarks),
        balanced_resources=parts.distinct(keys["balancedResources"]) or default.balanced_resources,
        added_affinity=parts.node_affinity(keys["addedAffinity"]),
        hard_pod_affinity_weight=keys["hardPodAffinityWeight"].get(default.hard_pod_affinity_weight),
        ignore_preferred_terms_of_existing_pods=keys["ignorePreferredTermsOfExistingPods"].get(False),
        default_spread=parts.spreads(keys["defaultSpread"]) if keys["defaultSpread"].present else None,
        min_candidate_nodes_percentage=percentage,
        min_candidate_nodes_absolute=absolute,
        namespaces=parts.distinct(keys["namespaces"]),
        node_selector=selector_of(labels) + parts.requirements(keys["nodeSelectorExpressions"]),
    )
    for feature in (load, gpus, devices, custom, limits):
        profile = feature.apply(profile, keys, remarks)
    return profile


def _usual_scores(keys: dict[str, Cursor]) -> dict[str, int]:
    by_load = load.implied_scores(keys["load"])
    if keys["strategy"].value == "Random":
        return {"Random": 1} | by_load
    return dict(DEFAULT_SCORES) | by_load | ({"NodeResourcesFit": 1} if keys["strategy"].present else {})


def _fit(keys: dict[str, Cursor], remarks: Remarks) -> FitArgs:
    strategy = keys["strategy"].get(FitArgs().strategy)
    curved = strategy == "RequestedToCapacityRatio"
    if keys["shape"].present and not curved:
        remarks.note(keys["shape"], f"{strategy} has no shape; only RequestedToCapacityRatio uses one")
    resources = tuple(sorted((name, weight or 1) for name, weight in keys["resources"].get({}).items()))
    return FitArgs(
        strategy=FitArgs().strategy if strategy == "Random" else strategy,
        resources=resources or FitArgs().resources,
        shape=parts.curve(keys["shape"]) if curved else (),
        ignored_resources=parts.distinct(keys["ignoredResources"]),
        ignored_resource_groups=parts.distinct(keys["ignoredResourceGroups"]),
    )
