"""The little that the doctor reads of pods, nodes and services."""

import msgspec
from msgspec import Struct, field

from placelog.kube.port import Kube
from placelog.ops.doctor.access import checked
from placelog.runtime.errors import Unavailable


class _Metadata(Struct, rename={"next_page": "continue"}):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    next_page: str = ""


class _Container(Struct):
    image: str = ""


class _Spec(Struct, rename={"node": "nodeName", "scheduler": "schedulerName", "cluster_ip": "clusterIP"}):
    node: str = ""
    scheduler: str = ""
    containers: tuple[_Container, ...] = ()
    selector: dict[str, str] | None = None
    cluster_ip: str = ""


class _Status(Struct, rename={"pod_ip": "podIP"}):
    phase: str = ""
    pod_ip: str = ""


class Listed(Struct):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}".removeprefix("/")


class _Page(Struct):
    metadata: _Metadata
    items: list[Listed] | None = None


async def list_all(kube: Kube, plural: str) -> list[Listed]:
    """Finished pods are left out, as they are of the engine's state."""
    found: list[Listed] = []
    query = {"limit": "500"}
    while True:
        reply = await kube.request("GET", f"/api/v1/{plural}", query=query)
        try:
            page = msgspec.json.decode(checked(kube, reply, f"list {plural}"), type=_Page)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Unavailable(f"cannot read the list of {plural} from {kube.address}: {error}") from None
        found += [item for item in page.items or () if item.status.phase not in ("Succeeded", "Failed")]
        if not page.metadata.next_page:
            return found
        query["continue"] = page.metadata.next_page
