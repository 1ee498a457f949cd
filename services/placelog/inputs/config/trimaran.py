"""The args of Trimaran's TargetLoadPacking and LoadVariationRiskBalancing."""

from collections.abc import Collection

from placelog.inputs.config import load
from placelog.inputs.config.report import Remarks
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import BOOLEAN, TEXT, Shape, integer, map_of, one_of, record
from placelog.model.load import (
    RISK_SCORE,
    TARGET_SCORE,
    LoadRules,
    LoadSource,
    Metric,
    MetricsServer,
    Prediction,
    deviation_of,
)

_SOURCE = {
    "watcherAddress": TEXT,
    "metricProvider": record(
        type=one_of("KubernetesMetricsServer", "Prometheus", "SignalFx"),
        address=TEXT,
        token=TEXT,
        insecureSkipVerify=BOOLEAN,
    ),
}
ARGS: dict[str, dict[str, Shape]] = {
    TARGET_SCORE: _SOURCE
    | {
        "targetUtilization": integer(0, 99),
        "defaultRequests": map_of(load.NUMBER),
        "defaultRequestsMultiplier": load.NUMBER,
    },
    RISK_SCORE: _SOURCE | {"safeVarianceMargin": load.NUMBER, "safeVarianceSensitivity": load.NUMBER},
}
# What Trimaran's load-watcher asks of Prometheus: recording rules of kube-prometheus, by the label `instance`.
_SERIES = {"cpu": "instance:node_cpu:ratio", "memory": "instance:node_memory_utilisation:ratio"}
_WINDOW = "15m"
_USUAL_PROMETHEUS = "http://prometheus-k8s:9090"


def rules(enabled: Collection[str], packing: Cursor, risk: Cursor, remarks: Remarks) -> LoadRules | None:
    """`packing` and `risk` are the two plugins' args."""
    metrics: dict[str, Metric] = {}
    prediction = Prediction()
    if RISK_SCORE in enabled:
        for name in _SERIES:
            metrics[name] = Metric(name, name)
            _add_sources(risk, name, remarks, deviation=True)
    if TARGET_SCORE in enabled:
        metrics["cpu"] = Metric("cpu", "cpu", target=packing["targetUtilization"].value or 40)
        multiplier = load.thousandths(packing["defaultRequestsMultiplier"], 1500)
        prediction = Prediction(True, multiplier, load.amount(packing["defaultRequests"], "cpu", 1000))
        if RISK_SCORE not in enabled or any(packing[key].present for key in _SOURCE):
            _add_sources(packing, "cpu", remarks, deviation=False)
    if not metrics:
        return None
    return LoadRules(
        metrics=tuple(metrics.values()),
        prediction=prediction,
        variance_margin_milli=load.thousandths(risk["safeVarianceMargin"], 1000),
        variance_sensitivity_milli=load.thousandths(risk["safeVarianceSensitivity"], 1000),
    )


def _add_sources(args: Cursor, name: str, remarks: Remarks, *, deviation: bool) -> None:
    provider = args["metricProvider"]
    wanted = {name: "avg"} | ({deviation_of(name): "stddev"} if deviation else {})
    if args["watcherAddress"].value:
        server = MetricsServer(load.url(args["watcherAddress"]))
        for metric in wanted:
            load.add_source(args["watcherAddress"], LoadSource(metric, "load-watcher", server), remarks)
    elif provider["type"].value == "Prometheus":
        address = load.url(provider["address"]) if provider["address"].value else _USUAL_PROMETHEUS
        if address.startswith("https:") and not provider["insecureSkipVerify"].present:
            remarks.note(provider, "unlike Trimaran, placelog checks the certificate unless insecureSkipVerify is true")
        server = MetricsServer(address, provider["token"].get(""), verify=not provider["insecureSkipVerify"].value)
        for metric, function in wanted.items():
            query = f"{function}_over_time({_SERIES[name]}[{_WINDOW}])"
            load.add_source(provider, LoadSource(metric, "Prometheus", server, query, "instance"), remarks)
    elif provider["type"].value == "SignalFx":
        remarks.cannot(provider["type"], "placelog reads SignalFx only through a load-watcher, at watcherAddress")
    else:
        load.add_source(args, LoadSource(name), remarks)
