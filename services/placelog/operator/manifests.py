"""The pod and the Service of a Simulator. Its author may have no other right, so the pod gets none."""

import hashlib
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from msgspec import json

from placelog.inputs.documents import Cursor, Source
from placelog.inputs.shapes import Shape, check
from placelog.inputs.text import printable
from placelog.model.quantity import QuantityError, parse_quantity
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
_REQUESTS, _LIMITS = {"cpu": "100m", "memory": "256Mi"}, {"cpu": "1", "memory": "1Gi"}
_MAX_TEMPLATE_BYTES = 16 * 1024  # the host's scheduler has to evaluate its affinity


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

    def allows(self, image: str) -> bool:
        """A * stops at a slash. Else *.example.com/a would allow other.org/x.example.com/a."""
        parts = image.split("/")
        return image == self.image or any(
            re.fullmatch(r"[-\w.:/@]+", image, re.ASCII)
            and pattern.count("/") == image.count("/")
            and all(map(fnmatchcase, parts, pattern.split("/")))
            for pattern in self.allowed_images
        )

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
    spec = Cursor(simulator.get("spec") or {}, Source("", lambda: iter(())), (), ("spec",))
    try:
        _check_spec(spec, settings)
        return _pod(simulator, spec, settings)
    except BadInput as error:
        raise BadInput(str(error).removeprefix(":1: ")) from None  # there is no file or line to name


def _pod(simulator: Json, spec: Cursor, settings: Settings) -> Json:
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
        "resources": _resources(own["resources"]),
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
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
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


def _resources(at: Cursor) -> Json:
    """What the author leaves out keeps its default, so that a sandbox always has limits for a quota to count."""
    requests, limits = {}, {}
    for name in _LIMITS:
        request, limit = _amount(at["requests"][name]), _amount(at["limits"][name])
        limits[name] = limit or max(_LIMITS[name], request or "0", key=parse_quantity)
        requests[name] = request or min(_REQUESTS[name], limits[name], key=parse_quantity)
    return {"requests": requests, "limits": limits}


def _amount(at: Cursor) -> str:
    if not at.present:
        return ""
    with suppress(QuantityError):
        if parse_quantity(str(at.value)) > 0:  # to Kubernetes, a limit of 0 is none
            return str(at.value)
    raise at.error("must be a quantity above 0, such as 500m or 2Gi")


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


def _check_spec(spec: Cursor, settings: Settings) -> None:
    template = spec["podTemplate"]
    if len(json.encode(template.value)) > _MAX_TEMPLATE_BYTES:
        raise template.error(f"larger than the limit of {_MAX_TEMPLATE_BYTES // 1024} KiB")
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
    if not settings.allows(image):
        raise spec["image"].error(f"{printable(image, 200)} is not among the operator's --allow-image patterns")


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
