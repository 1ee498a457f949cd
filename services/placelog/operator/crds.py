"""The two custom resources. Their schemas come from the shapes that placelog checks them by."""

from typing import Any

from placelog.inputs.shapes import BOOLEAN, NAME, TEXT, Shape, list_of, map_of, one_of, open_record, record
from placelog.sim.scenario import spec as scenario
from placelog.sim.scenario.spec import GROUP, VERSION

SIMULATORS, SCENARIOS = "simulators", "scenarios"

_AMOUNTS = record(cpu={}, memory={})
# All that an author may set. Anything else could bring credentials, host access or other pods' traffic.
POD_TEMPLATE = record(
    metadata=record(labels=map_of(TEXT)),
    spec=record(
        nodeSelector=map_of(TEXT),
        affinity=record(nodeAffinity=open_record()),
        containers=list_of(
            record(
                "name",
                name=one_of("simulator"),
                imagePullPolicy=one_of("Always", "IfNotPresent"),
                resources=record(requests=_AMOUNTS, limits=_AMOUNTS),
            )
        ),
    ),
)
SIMULATOR_SPEC = record(
    schedulerConfig={"description": "placelog's config, a KubeSchedulerConfiguration or a Policy, as text."} | TEXT,
    startingState={"description": "Manifests or a kubectl dump, as text. Each Scenario starts from it."} | TEXT,
    nodes={"description": "Made-up nodes for the starting state, as in 3x8cpu,32Gi."} | list_of(NAME),
    image={"description": "An image that the operator allows. By default, its own."} | NAME,
    podTemplate={"description": "Resources, a node selector, node affinity and labels for the pod."} | POD_TEMPLATE,
)
_INTEGER: Shape = {"type": "integer"}
_STATUS = {"phase": TEXT, "message": TEXT, "observedGeneration": _INTEGER}
_SIMULATOR_STATUS = record(**_STATUS, namespace=TEXT, pod=TEXT, service=TEXT)
_SCENARIO_STATUS = record(
    **_STATUS,
    attempts=_INTEGER,
    simulatorGeneration=_INTEGER,
    # Atomic, or managedFields would list every pod again.
    scenarioResult=open_record(truncated=BOOLEAN) | {"x-kubernetes-map-type": "atomic"},
)


def definitions() -> list[dict[str, Any]]:
    of_scenario = scenario.SPEC | {"required": ["simulatorName", "operations"]}
    return [
        _definition("Simulator", SIMULATORS, SIMULATOR_SPEC, _SIMULATOR_STATUS, {}),
        _definition("Scenario", SCENARIOS, of_scenario, _SCENARIO_STATUS, {"Simulator": ".spec.simulatorName"}),
    ]


def _definition(kind: str, plural: str, spec: Shape, status: Shape, columns: dict[str, str]) -> dict[str, Any]:
    columns = columns | {"Phase": ".status.phase", "Message": ".status.message"}
    schema = {"type": "object", "properties": {"spec": _structural(spec), "status": _structural(status)}}
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema | ({"required": ["spec"]} if "required" in spec else {})},
        "additionalPrinterColumns": [
            *({"name": name, "type": "string", "jsonPath": path} for name, path in columns.items()),
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "singular": kind.lower(), "categories": ["placelog"]},
            "versions": [version],
        },
    }


def _structural(shape: Shape) -> Shape:
    """Unknown keys are kept, to be refused by name. Pruned in silence, a misspelt expectation would pass."""
    keep = {"x-kubernetes-preserve-unknown-fields": True}
    if "type" not in shape:
        return keep
    if "items" in shape:
        return shape | {"items": _structural(shape["items"])}
    if "properties" in shape:
        rest = {key: value for key, value in shape.items() if key not in ("properties", "additionalProperties")}
        properties = {key: _structural(inner) for key, inner in shape["properties"].items()}
        properties.pop("PatchType", None)  # read for files from upstream, but no field of ours
        return rest | keep | ({"properties": properties} if properties else {})
    return shape
