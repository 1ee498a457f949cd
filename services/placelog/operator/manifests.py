"""The pod and the Service of a Simulator. Its author may have no other right, so the pod gets none."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from fnmatch import fnmatchcase

from msgspec import json

from placelog.inputs.documents import Cursor, Source
from placelog.inputs.shapes import Shape, check
from placelog.inputs.text import printable
from placelog.operator.crds import POD_TEMPLATE, SIMULATOR_SPEC
from placelog.operator.server import Json, key_of
from placelog.runtime.errors import BadInput
from placelog.sim.scenario.setup import PORT, SETUP_VARIABLE, TOKEN_VARIABLE, Setup, untrusted_config
from placelog.sim.scenario.spec import API_VERSION

UID_LABEL = "placelog.io/simulator-uid"
PLACEMENT_LABEL = "placelog.io/sandbox"
SIMULATOR_ANNOTATION = "placelog.io/simulator"
DIGEST_ANNOTATION = "placelog.io/spec-digest"
_AUTHORS_LABELS = "simulator.placelog.io/"
_USER = 65532
_RESOURCES = {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}


@dataclass(frozen=True)
class Settings:
    image: str
    allowed_images: tuple[str, ...] = ()  # patterns
    pull_secrets: tuple[str, ...] = ()
    namespace: str = ""  # of every pod and Service; empty for each Simulator's own

    @property
    def placement(self) -> str:
        """It keeps an operator of one kind from sweeping away what one of the other kind made."""
        return "shared-namespace" if self.namespace else "own-namespace"

    def place(self, namespace: str, name: str) -> tuple[str, str]:
        """Where that Simulator's pod and Service are. The digest keeps authors from choosing a Service's name."""
        digest = hashlib.sha256(f"{namespace}/{name}".encode()).hexdigest()[:12]
        return self.namespace or namespace, f"sim-{name.replace('.', '-')[:40]}-{digest}"


def service_for(simulator: Json, settings: Settings) -> Json:
    spec = {
        "selector": {UID_LABEL: simulator["metadata"]["uid"]},
        "ports": [{"name": "http", "port": 80, "targetPort": PORT}],
    }
    return {"apiVersion": "v1", "kind": "Service", "metadata": _metadata(simulator, settings), "spec": spec}


def pod_for(simulator: Json, settings: Settings) -> Json:
    """Raises BadInput. Each call gives another token, which the digest leaves out."""
    spec = _checked_spec(simulator, settings)
    setup = Setup(spec["schedulerConfig"].get(""), spec["startingState"].get(""), tuple(spec["nodes"].get(())))
    untrusted_config(setup.config)
    template = spec["podTemplate"]
    own = next(iter(template["spec"]["containers"]), template["spec"]["containers"])
    env = {"PLACELOG_SANDBOX_HOST": "*", "PLACELOG_SANDBOX_PORT": str(PORT)}
    container: Json = {
        "name": "simulator",
        "image": spec["image"].get(settings.image),
        "command": ["placelog", "sandbox"],
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "ports": [{"name": "http", "containerPort": PORT}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": PORT}, "periodSeconds": 2, "timeoutSeconds": 20},
        "resources": own["resources"].get(_RESOURCES),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "record", "mountPath": "/tmp"}],
    } | _given(own, "imagePullPolicy")
    pod_spec = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 5,
        "securityContext": {"runAsNonRoot": True, "runAsUser": _USER, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": [{"name": name} for name in settings.pull_secrets],
        "containers": [container],
        "volumes": [{"name": "record", "emptyDir": {"sizeLimit": "2Gi"}}],
    } | _given(template["spec"], "nodeSelector", "affinity")
    metadata = _metadata(simulator, settings)
    metadata["labels"] |= template["metadata"]["labels"].get({})
    digested = json.encode((metadata, pod_spec, setup), order="sorted")
    metadata["annotations"][DIGEST_ANNOTATION] = hashlib.sha256(digested).hexdigest()[:32]
    container["env"].append({"name": SETUP_VARIABLE, "value": setup.packed()})
    container["env"].append({"name": TOKEN_VARIABLE, "value": secrets.token_hex(24)})
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec}


def token_of(pod: Json) -> str:
    variables = (one for container in pod["spec"]["containers"] for one in container.get("env", ()))
    return next((one.get("value", "") for one in variables if one["name"] == TOKEN_VARIABLE), "")


def _given(at: Cursor, *keys: str) -> Json:
    return {key: at[key].value for key in keys if at[key].present}


def _metadata(simulator: Json, settings: Settings) -> Json:
    namespace, name = settings.place(*key_of(simulator))
    uid = simulator["metadata"]["uid"]
    metadata: Json = {
        "namespace": namespace,
        "name": name,
        "labels": {UID_LABEL: uid, PLACEMENT_LABEL: settings.placement},
        "annotations": {SIMULATOR_ANNOTATION: "/".join(key_of(simulator))},
    }
    # An owner in another namespace or cluster would have the garbage collector delete them at once.
    if not settings.namespace:
        owner = {"apiVersion": API_VERSION, "kind": "Simulator", "name": key_of(simulator)[1], "uid": uid}
        metadata["ownerReferences"] = [owner | {"controller": True}]
    return metadata


def _checked_spec(simulator: Json, settings: Settings) -> Cursor:
    spec = Cursor(simulator.get("spec") or {}, Source("", lambda: iter(())), (), ("spec",))
    template = spec["podTemplate"]
    try:
        _refuse_others(template, POD_TEMPLATE)
        # The two texts are checked as they are read; to `check`, a $ and a brace in them is an unrendered template.
        check(spec.holding(spec.value | {"schedulerConfig": None, "startingState": None}), SIMULATOR_SPEC)
        if len(template["spec"]["containers"].get(())) > 1:
            raise template["spec"]["containers"].error("may hold only the container simulator")
        for label in template["metadata"]["labels"].get({}):
            if not label.startswith(_AUTHORS_LABELS):
                cause = f"must begin with {_AUTHORS_LABELS}, as another label could draw a Service's traffic"
                raise template["metadata"]["labels"][label].error(cause)
        image = spec["image"].get(settings.image)
        allowed = re.fullmatch(r"[-\w.:/@]+", image) and any(fnmatchcase(image, one) for one in settings.allowed_images)
        if image != settings.image and not allowed:
            raise spec["image"].error(f"{printable(image, 200)} is not among the operator's --allow-image patterns")
    except BadInput as error:
        raise BadInput(str(error).removeprefix(":1: ")) from None
    return spec


def _refuse_others(at: Cursor, shape: Shape) -> None:
    """`check` would refuse them too, but as misspellings."""
    for item in at:
        _refuse_others(item, shape.get("items", {}))
    if isinstance(at.value, dict) and shape.get("additionalProperties") is False:
        for key in at.value:
            if key in shape["properties"]:
                _refuse_others(at[key], shape["properties"][key])
            else:
                raise at[key].error(f"is not allowed in a Simulator; here it may set {', '.join(shape['properties'])}")
