"""What a name on the command line means: a pod or a workload, and in which namespace."""

import inspect
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import typer

from placelog.cli.ask import asking
from placelog.cli.flags import Command, taking, typed
from placelog.query.parsing import names_workloads
from placelog.runtime.errors import BadInput, NotFound, Unavailable

T = TypeVar("T")


class _Defaults(NamedTuple):
    namespace: str = ""  # from PLACELOG_NAMESPACE
    kubeconfig: Path | None = None
    context: str | None = None
    everywhere: bool = False


_defaults: ContextVar[_Defaults | None] = ContextVar("defaults", default=None)


class Subject(NamedTuple):
    namespace: str
    pod: str = ""
    workload: str = ""


def in_any_namespace(command: Command) -> Command:
    """Adds kubectl's -A to a command that `remotely` has extended."""

    def extended(
        *,
        all_namespaces: Annotated[
            bool,
            typer.Option(
                "--all-namespaces",
                "-A",
                envvar="PLACELOG_ALL_NAMESPACES",
                help="Whatever PLACELOG_NAMESPACE or -n says.",
            ),
        ] = False,
        **own: Any,
    ) -> None:
        invocation = own["invocation"]
        everywhere = all_namespaces and (typed(invocation, "all_namespaces") or not typed(invocation, "namespace"))
        usual = "" if everywhere else os.environ.get("PLACELOG_NAMESPACE", "")
        previous = _defaults.set(_Defaults(usual, own["kubeconfig"], own["context"], everywhere))
        try:
            command(**own | ({"namespace": ""} if everywhere else {}))
        finally:
            _defaults.reset(previous)

    added, _ = inspect.signature(extended).parameters.values()
    return taking([*inspect.signature(command).parameters.values(), added], extended, command)


def readings(text: str, namespace: str) -> list[Subject]:
    """A namespace may be called `deploy` or `job`, so NAMESPACE/POD comes before KIND/NAME."""
    *before, name = parts = text.split("/")
    if (
        not all(parts)
        or len(before) not in (1, 2)
        or not (before[-1] in asking.POD_KINDS or names_workloads(before[-1]))
    ):
        return [Subject(*asking.split_pod(text, namespace))]
    if len(before) == 2 and namespace not in ("", before[0]):
        raise BadInput(f"{text[:80]!r} is not in namespace {namespace[:80]!r}, which -n names")
    kind, within = before[-1], before[0] if before[1:] else namespace or (_defaults.get() or _Defaults()).namespace
    of_kind = Subject(within, name) if kind in asking.POD_KINDS else Subject(within, workload=f"{kind}/{name}")
    may_be_namespace = len(before) == 1 and namespace in ("", kind) and kind.islower() and "." not in kind
    return [Subject(kind, name), of_kind] if may_be_namespace else [of_kind]


async def look_up(subjects: list[Subject], ask: Callable[[Subject], Awaitable[T]], where: Callable[[T], str]) -> T:
    """The first that is on record. With no namespace: in default, then the kube context's, then anywhere."""
    *guesses, subject = subjects
    for guess in guesses:
        with suppress(NotFound, Unavailable):  # the API refuses a namespace that the caller may not see
            return await ask(guess)
    missing = None
    try:
        found = await ask(subject)
        if subject.namespace or where(found) == "default":
            return found
    except NotFound as error:
        missing = error
    if not subject.namespace and (usual := _context_namespace()):
        with suppress(NotFound, Unavailable):
            return await ask(subject._replace(namespace=usual))
    if missing:
        raise missing
    return found


def _context_namespace() -> str:
    from placelog.kube.kubeconfig import files_of, select

    defaults = _defaults.get() or _Defaults()
    try:
        return "" if defaults.everywhere else select(files_of(defaults.kubeconfig), defaults.context).namespace
    except BadInput:
        if defaults.kubeconfig or defaults.context:
            raise
        return ""  # these commands need no kubeconfig
