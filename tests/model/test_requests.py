import pytest

from tests.model.reading import container, pod_spec, sidecar

MI = 2**20
INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]


def state(name, actual, allocated):
    return {"name": name, "resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": allocated}}


EFFECTIVE = {
    "containers add up": ({"containers": [container(cpu="1"), container("b", cpu="250m")]}, {"cpu": 1250}),
    "an init container is held for life": (
        {"initContainers": [container(cpu=6, memory=1)], "containers": [container(cpu="100m", memory="1Mi")]},
        {"cpu": 6000, "memory": MI},
    ),
    "a sidecar runs beside the containers": (
        {"initContainers": [sidecar(cpu=1)], "containers": [container(cpu=2)]},
        {"cpu": 3000},
    ),
    "and beside later init containers": ({"initContainers": [sidecar(cpu=1), container(cpu=4)]}, {"cpu": 5000}),
    "but not beside earlier ones": ({"initContainers": [container(cpu=4), sidecar(cpu=1)]}, {"cpu": 4000}),
    "overhead comes on top": ({"containers": [container(cpu=1)], "overhead": {"cpu": "250m"}}, {"cpu": 1250}),
    "pod-level requests replace only what they name": (
        {
            "containers": [container(cpu=1, memory="1Mi", **{"nvidia.com/gpu": 1})],
            "resources": {"requests": {"cpu": 3, "hugepages-2Mi": "2Mi", "nvidia.com/gpu": 9}},
            "overhead": {"cpu": "10m"},
        },
        {"cpu": 3010, "hugepages-2Mi": 2 * MI, "memory": MI, "nvidia.com/gpu": 1},
    ),
    "zeros are left out": ({"containers": [container(cpu="0", memory=5, **{"nvidia.com/gpu": 0})]}, {"memory": 5}),
    "the sum is rounded, not its parts": ({"containers": [container(memory="500m")] * 2}, {"memory": 1}),
    "the sum is capped": ({"containers": [container(memory="7Ei")] * 2}, {"memory": 2**63 - 1}),
    "a shrinking container holds what it has": (
        {"containers": [container(cpu=1)], "status": {"containerStatuses": [state("main", 3, 2)]}},
        {"cpu": 3000},
    ),
    "a growing container holds what it asks": (
        {"containers": [container(cpu=4)], "status": {"containerStatuses": [state("main", 1, 2)]}},
        {"cpu": 4000},
    ),
    "unless that is infeasible": (
        {
            "containers": [container(cpu=64)],
            "status": {"containerStatuses": [state("main", 1, 2)], "conditions": INFEASIBLE},
        },
        {"cpu": 2000},
    ),
    "a sidecar's status counts, and an init container's does not": (
        {
            "initContainers": [container("init", cpu=1), sidecar(cpu=1)],
            "status": {"initContainerStatuses": [state("init", 9, 9), state("side", 2, 2)]},
        },
        {"cpu": 2000},
    ),
}


@pytest.mark.parametrize(("fields", "requests"), EFFECTIVE.values(), ids=EFFECTIVE)
def test_effective_requests(fields, requests):
    assert list(pod_spec(**fields).requests.items()) == list(requests.items())


SCORED = {
    "nothing asked": ({}, {"cpu": 100, "memory": 200 * MI}, {"cpu": 100, "memory": 200 * MI}),
    "everything asked": ({"containers": [container(cpu=1, memory=1)]}, {}, {}),
    "an explicit zero stays": ({"containers": [container(cpu=0, memory=0)]}, {}, {}),
    "each container is judged alone": (
        {"containers": [container(cpu=1, memory=1), container("b", memory=1)]},
        {"cpu": 1100},
        {"cpu": 1100},
    ),
    "init containers too": (
        {"initContainers": [container(memory=1)], "containers": [container(cpu="10m", memory=1)]},
        {"cpu": 100},
        {"cpu": 100},
    ),
    "pod-level requests count only once placed": (
        {"resources": {"requests": {"cpu": 2, "hugepages-2Mi": "2Mi"}}},
        {"memory": 200 * MI},
        {"cpu": 100, "hugepages-2Mi": 0, "memory": 200 * MI},
    ),
    "with them, a placed pod is assumed nothing that any container names": (
        {"resources": {"requests": {"cpu": 2}}, "containers": [container(memory="1Mi"), container("b")]},
        {},
        {"cpu": 200, "memory": 201 * MI},
    ),
}


@pytest.mark.parametrize(("fields", "placed", "incoming"), SCORED.values(), ids=SCORED)
def test_score_requests_hold_only_what_differs(fields, placed, incoming):
    spec = pod_spec(**fields)
    assert (spec.placed_score_requests, spec.incoming_score_requests) == (placed, incoming)
