"""Live load in placelog's own config format."""

import re
from fractions import Fraction
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from placelog.inputs.config import parts
from placelog.inputs.config.report import Remarks
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import BOOLEAN, NAME, TEXT, Shape, describe, integer, map_of, record
from placelog.model.config import Profile
from placelog.model.load import (
    CEILING_FILTER,
    FULL,
    RISK_SCORE,
    SPREAD_SCORE,
    TARGET_SCORE,
    LoadRules,
    LoadSource,
    Metric,
    MetricsServer,
    Prediction,
    deviation_of,
)
from placelog.model.quantity import QuantityError, format_amount, parse_quantity, to_units

SCORES = (SPREAD_SCORE, TARGET_SCORE, RISK_SCORE)
MAX_METRICS = 16
NUMBER: Shape = {"anyOf": [{"type": "number"}, TEXT]}
_QUERY: Shape = {"anyOf": [TEXT]}  # checked here, as PromQL's ${1} is no unrendered template
_METRIC_NAME = re.compile(r"[A-Za-z][-\w]{0,39}", re.ASCII)
_BUILT_IN = ("cpu", "memory")
_PER_POD_PERCENT = 2

PROFILE_KEYS: dict[str, Shape] = {
    "load": {"description": "Place pods by measured load."}
    | record(
        "metrics",
        metrics=map_of(
            record(
                spread=BOOLEAN,
                target=integer(1, 99),
                ceiling=integer(1, 100),
                query=_QUERY,
                deviationQuery=_QUERY,
                nodeLabel=NAME,
                fullAt=NUMBER,
                resource=NAME,
                percentPerPod=NUMBER,
            )
        ),
        prometheus=record("url", url=NAME, tokenFile=NAME, caFile=NAME, insecureSkipVerify=BOOLEAN),
        intervalSeconds=integer(1, 3600),
        staleAfterSeconds=parts.SECONDS,
        lagSeconds=integer(0, 86_400),
        prediction=record(
            useLimits=BOOLEAN, requestMultiplier=NUMBER, defaultRequests=record(cpu=NUMBER, memory=NUMBER)
        ),
        safeVarianceMargin=NUMBER,
        safeVarianceSensitivity=NUMBER,
    )
}


def implied_scores(at: Cursor) -> dict[str, int]:
    """The scores that the metrics ask for. They replace the two that go by requests, which would pull against them."""
    metrics = [at["metrics"][name] for name in at["metrics"].get({})]
    asked = {
        score: 1
        for score, key in ((SPREAD_SCORE, "spread"), (TARGET_SCORE, "target"))
        if any(metric[key].value for metric in metrics)
    }
    return asked and asked | {"NodeResourcesFit": 0, "NodeResourcesBalancedAllocation": 0}


def apply(profile: Profile, keys: dict[str, Cursor], remarks: Remarks) -> Profile:
    at = keys["load"]
    if not at.present:
        for name in SCORES:
            if name in dict(profile.scores):
                raise keys["scores"][name].error('this score needs the key "load"')
        return profile
    names = sorted(at["metrics"].value)
    if not 1 <= len(names) <= MAX_METRICS:
        raise at["metrics"].error(f"name from 1 to {MAX_METRICS} metrics, such as cpu: {{spread: true}}")
    usual = LoadRules()
    thrice_s = max(1, at["staleAfterSeconds"].get(usual.stale_after_s) // 3)
    interval_s = at["intervalSeconds"].get(min(LoadSource.interval_s, thrice_s))
    rules = LoadRules(
        metrics=tuple(_metric(name, at["metrics"][name]) for name in names),
        stale_after_s=at["staleAfterSeconds"].get(max(usual.stale_after_s, 3 * interval_s)),
        lag_s=at["lagSeconds"].get(usual.lag_s),
        prediction=_prediction(at["prediction"]),
        variance_margin_milli=thousandths(at["safeVarianceMargin"], 1000),
        variance_sensitivity_milli=thousandths(at["safeVarianceSensitivity"], 1000),
    )
    if rules.stale_after_s <= interval_s:
        raise at["staleAfterSeconds"].error(f"must be above intervalSeconds ({interval_s}), or samples go stale")
    for name in names:
        _sources(name, at, LoadSource(name, interval_s=interval_s, stale_after_s=rules.stale_after_s), remarks)
    capped = any(metric.ceiling for metric in rules.metrics)
    return replace(profile, load=rules, filters=profile.filters + (CEILING_FILTER,) * capped)


def _metric(name: str, at: Cursor) -> Metric:
    if not _METRIC_NAME.fullmatch(name):
        raise at.error("a metric's name is a letter and then up to 39 letters, digits, - or _")
    if at["spread"].value and at["target"].present:
        raise at["target"].error("a metric is either spread or packed to a target")
    if name in _BUILT_IN and at["resource"].get(name) != name:
        raise at["resource"].error(f"{name} is always predicted from {name}; give the metric another name")
    resource = at["resource"].get(name if name in _BUILT_IN else "")
    if resource and at["percentPerPod"].present:
        raise at["percentPerPod"].error(f"a pod's part in this metric is already predicted from its {resource}")
    percent = number(at["percentPerPod"], _PER_POD_PERCENT, Fraction(100, FULL), 100)
    per_pod = 0 if resource else round(percent * FULL / 100)
    return Metric(name, resource, per_pod, at["spread"].get(False), at["target"].get(0), at["ceiling"].get(0))


def _prediction(at: Cursor) -> Prediction:
    usual = Prediction()
    return Prediction(
        at["useLimits"].get(usual.use_limits),
        thousandths(at["requestMultiplier"], usual.request_multiplier_milli),
        amount(at["defaultRequests"], "cpu", usual.default_cpu),
        amount(at["defaultRequests"], "memory", usual.default_memory),
    )


def _sources(name: str, load: Cursor, plain: LoadSource, remarks: Remarks) -> None:
    at, prometheus = load["metrics"][name], load["prometheus"]
    if not at["query"].present:
        for key in ("deviationQuery", "nodeLabel", "fullAt"):
            if at[key].present:
                raise at[key].error('this needs the key "query" beside it')
        if name in _BUILT_IN:
            add_source(at, plain, remarks)
        else:
            remarks.cannot(at, 'metrics.k8s.io has only cpu and memory; any other metric needs a "query"')
        return
    if not prometheus.present:
        raise at["query"].error("a query needs load.prometheus.url")
    server = MetricsServer(
        url(prometheus["url"]),
        token_file=prometheus["tokenFile"].get(""),
        ca_file=prometheus["caFile"].get(""),
        verify=not prometheus["insecureSkipVerify"].get(False),
    )
    if server.token_file and "@" in urlsplit(server.url).netloc:
        raise prometheus["tokenFile"].error("give a token or a user in the URL, not both")
    full_at = float(number(at["fullAt"], 1, Fraction(1, 10**9), 10**18))
    for metric, query in ((name, at["query"]), (deviation_of(name), at["deviationQuery"])):
        if not query.present:
            continue
        if not isinstance(query.value, str) or not query.value.strip():
            raise query.error(f"must be a PromQL query, not {describe(query.value)}")
        label = at["nodeLabel"].get(plain.node_label)
        timing = plain.interval_s, plain.stale_after_s
        add_source(query, LoadSource(metric, "Prometheus", server, query.value, label, full_at, *timing), remarks)


def add_source(at: Cursor, source: LoadSource, remarks: Remarks) -> None:
    same_name = next((one for one in remarks.local.load_sources if one.metric == source.metric), None)
    if same_name is None:
        remarks.local.load_sources += (source,)
    elif same_name != source:
        raise at.error(f"{source.metric} is sampled once for all profiles and plugins, and another asks differently")


def url(at: Cursor) -> str:
    """The message does not repeat the URL, which may hold a password."""
    try:
        split = urlsplit(str(at.value).strip())
        good = split.scheme in ("http", "https") and split.hostname and split.port != 0
    except ValueError:
        good = False
    if not good or split.query or split.fragment:
        raise at.error("must be an address such as http://prometheus.monitoring:9090")
    return split.geturl().rstrip("/")


def number(at: Cursor, default: Fraction | int, least: Fraction | int, most: int) -> Fraction:
    if not at.present:
        return Fraction(default)
    try:
        value = parse_quantity(at.value)
    except QuantityError:
        raise at.error(f"must be a number, not {describe(at.value)}") from None
    if not least <= value <= most:
        raise at.error(f"must be from {float(least):g} to {most:g}")
    return value


def thousandths(at: Cursor, default: int) -> int:
    return round(1000 * number(at, Fraction(default, 1000), 0, 1000))


def amount(requests: Cursor, resource: str, default: int) -> int:
    try:
        return to_units(resource, requests[resource].value) if requests[resource].present else default
    except QuantityError as error:
        raise requests[resource].error(str(error)) from None


def spelt_out(rules: LoadRules) -> dict[str, Any]:
    """The rules as the key `load` gives them. Where samples come from is no part of a Config."""
    how = rules.prediction
    defaults = {"cpu": format_amount("cpu", how.default_cpu), "memory": format_amount("memory", how.default_memory)}
    return {
        "metrics": {metric.name: _spelt_metric(metric) for metric in rules.metrics},
        "staleAfterSeconds": rules.stale_after_s,
        "lagSeconds": rules.lag_s,
        "prediction": {
            "useLimits": how.use_limits,
            "requestMultiplier": how.request_multiplier_milli / 1000,
            "defaultRequests": defaults,
        },
        "safeVarianceMargin": rules.variance_margin_milli / 1000,
        "safeVarianceSensitivity": rules.variance_sensitivity_milli / 1000,
    }


def _spelt_metric(metric: Metric) -> dict[str, Any]:
    keys = {
        "spread": metric.spread,
        "target": metric.target,
        "ceiling": metric.ceiling,
        "resource": "" if metric.name in _BUILT_IN else metric.resource,
        "percentPerPod": 100 * metric.per_pod / FULL,
    }
    return {key: value for key, value in keys.items() if value}
