"""What a sandbox's pod says of its Simulator."""

from placelog.operator.server import Json
from placelog.runtime.errors import redact

_STARTING = ("", "ContainerCreating", "PodInitializing")
_MAX_CAUSE_CHARS = 800


def phase_of(pod: Json) -> tuple[str, str]:
    """The phase, and its cause."""
    status = pod.get("status", {})
    conditions = {one["type"]: one for one in status.get("conditions", ())}
    if conditions.get("Ready", {}).get("status") == "True" and status.get("podIP"):
        return "Available", ""
    for container in status.get("containerStatuses", ()):
        state = container.get("state", {})
        waiting = state.get("waiting", {})
        if waiting.get("reason", "") not in (*_STARTING, "CrashLoopBackOff"):
            return "Failed", _cause(f"the sandbox cannot start: {waiting['reason']}", waiting.get("message", ""))
        if ended := state.get("terminated") or container.get("lastState", {}).get("terminated"):
            return "Failed", _exit(ended)
    if conditions.get("PodScheduled", {}).get("status") == "False":
        # The scheduler's message counts the host's nodes by label and free room, which is not for the author.
        return "Creating", "the pod has no node yet; check the resources and the nodes that spec.podTemplate asks for"
    return "Creating", "waiting for the pod to be ready"


def _exit(ended: Json) -> str:
    if ended.get("reason") == "OOMKilled":
        return "the sandbox ran out of memory; raise its limit in spec.podTemplate"
    # The message is the end of its log. placelog's own last word follows this mark.
    _, marked, said = ("\n" + ended.get("message", "")).rpartition("\nplacelog: ")
    detail = said if marked else said.strip().rpartition("\n")[2]
    return _cause(f"the sandbox exited with status {ended.get('exitCode')}", detail)


def _cause(what: str, detail: str) -> str:
    return ": ".join(filter(None, (what, " ".join(redact(detail).split()))))[:_MAX_CAUSE_CHARS]
