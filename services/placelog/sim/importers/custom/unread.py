"""Which objects can be passed over without changing an answer. A kind that is not listed here cannot."""

from typing import Any

from placelog.sim.importers.custom.objects import Custom

_GROUPS = {
    *(f"{name}.k8s.io" for name in ("rbac.authorization", "networking", "discovery", "events", "coordination")),
    *(f"{name}.k8s.io" for name in ("certificates", "apiextensions", "apiregistration", "flowcontrol.apiserver")),
    *("metrics.k8s.io", "snapshot.storage.k8s.io", "secrets-store.csi.x-k8s.io", "external-secrets.io", "bitnami.com"),
    *("cert-manager.io", "networking.istio.io", "security.istio.io", "telemetry.istio.io", "traefik.io"),
    *("traefik.containo.us", "cilium.io", "crd.projectcalico.org", "networking.gke.io", "route.openshift.io"),
    *("split.smi-spec.io", "apisix.apache.org", "configuration.konghq.com", "elbv2.k8s.aws", "projectcontour.io"),
}
_KINDS = {
    "": "ConfigMap Secret ServiceAccount Endpoints Event ComponentStatus PodTemplate Role RoleBinding Ingress",
    "apps": "ControllerRevision",
    "extensions": "Ingress NetworkPolicy PodSecurityPolicy",
    "policy": "PodSecurityPolicy",
    "storage.k8s.io": "VolumeAttributesClass",
    "gateway.networking.k8s.io": "GatewayClass HTTPRoute GRPCRoute TCPRoute TLSRoute UDPRoute ReferenceGrant",
    "monitoring.coreos.com": "ServiceMonitor PodMonitor PrometheusRule Probe ScrapeConfig AlertmanagerConfig",
    "argoproj.io": "AnalysisTemplate ClusterAnalysisTemplate AppProject WorkflowTemplate ClusterWorkflowTemplate",
    "keda.sh": "TriggerAuthentication ClusterTriggerAuthentication",
    "cloud.google.com": "BackendConfig",
}


def is_harmless(custom: Custom) -> bool:
    if custom.group == "admissionregistration.k8s.io":
        at = custom.at
        rules = [
            *(rule for hook in at["webhooks"] for rule in hook["rules"]),
            *at["spec"]["matchConstraints"]["resourceRules"],
        ]
        on_pods = any(name.value in ("pods", "*", "*/*") for rule in rules for name in rule["resources"])
        return not on_pods
    return custom.group in _GROUPS or custom.kind in _KINDS.get(custom.group, "").split()


def holds_template(value: Any) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("containers"), list) or any(map(holds_template, value.values()))
    return isinstance(value, list) and any(map(holds_template, value))
