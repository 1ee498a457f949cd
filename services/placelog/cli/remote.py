"""The flags that point a command at `placelog api`, or at an archive, in place of a database."""

import inspect
import os
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from placelog.cli.flags import Command, taking, typed
from placelog.cli.options import ArchivePath, chosen_archive, refuse_two_records
from placelog.runtime.errors import BadInput

if TYPE_CHECKING:
    from placelog.query.remote import RemoteQuestions

_PANEL = "Through placelog's API"
_MAX_TOKEN_BYTES = 1 << 16
_HOW = "give --token-file or PLACELOG_TOKEN; kubectl create token makes one"


class Remote(NamedTuple):
    url: str
    authority: Path | None
    token_file: Path | None
    kubeconfig: Path | None
    context: str | None

    def connect(self) -> "RemoteQuestions":
        from placelog.query.remote import RemoteQuestions

        return RemoteQuestions(self.url, self._token, self.authority)

    async def _token(self) -> str:
        if self.token_file is not None:
            from placelog.inputs.text import read_text

            return _checked(read_text(self.token_file, _MAX_TOKEN_BYTES), str(self.token_file))
        if given := os.environ.get("PLACELOG_TOKEN"):  # no flag, as other users can read a command line
            return _checked(given, "PLACELOG_TOKEN")
        from placelog.kube.credentials import find_loader

        try:
            credentials = await find_loader(self.kubeconfig, self.context, None)()
        except BadInput as error:
            raise BadInput(f"the API asks for a token: {_HOW}\nThe kubeconfig gives none: {error}") from None
        scheme, _, token = credentials.authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise BadInput(f"the API asks for a token, and the kubeconfig's user has none: {_HOW}")
        return token


def _checked(text: str, origin: str) -> str:
    token = text.strip().removeprefix("Bearer ")
    if not (token and token.isascii() and token.isprintable()):
        raise BadInput(f"{origin}: a token is one line of ASCII text")
    return token


chosen: ContextVar[Remote | None] = ContextVar("remote", default=None)


def _option(flag: str, help: str) -> Any:
    variable = "PLACELOG_" + flag.removeprefix("--").upper().replace("-", "_")
    return typer.Option(flag, envvar=variable, help=help, rich_help_panel=_PANEL)


def remotely(command: Command, instead: Command | None = None) -> Command:
    """The command with the flags added. With --api, `chosen` is set while it runs, or `instead` does.

    With --archive, `Storage.ledger` opens that.
    """

    def extended(
        *,
        invocation: typer.Context,
        archive_file: ArchivePath = None,
        api: Annotated[str | None, _option("--api", "Ask the server at this URL, not a database.")] = None,
        api_ca: Annotated[Path | None, _option("--api-ca", "The authority behind its certificate, as PEM.")] = None,
        token_file: Annotated[
            Path | None, _option("--token-file", "Default: PLACELOG_TOKEN, then the kubeconfig's token.")
        ] = None,
        kubeconfig: Annotated[Path | None, _option("--kubeconfig", "For its token.")] = None,
        context: Annotated[str | None, _option("--context", "Kubeconfig context.")] = None,
        **own: Any,
    ) -> None:
        for rival in ("archive", "api", "db", "data_dir", *(() if own.get("public_key") else ("cluster",))):
            refuse_two_records(invocation, "archive_file", rival)
        if archive_file and own.get("follow"):
            raise BadInput("an archive does not grow, so --follow cannot go with --archive")
        if archive_file or not api or not _prefers_api(invocation):
            earlier = chosen_archive.set(archive_file)
            try:
                return command(**own)
            finally:
                chosen_archive.reset(earlier)
        previous = chosen.set(Remote(api, api_ca, token_file, kubeconfig, context))
        try:
            return (instead or command)(**own)
        finally:
            chosen.reset(previous)

    *added, _ = inspect.signature(extended).parameters.values()
    return taking([*inspect.signature(command).parameters.values(), *added], extended, command)


def _prefers_api(invocation: typer.Context) -> bool:
    """A flag beats a variable. Between variables, the API's wins."""
    local = [name for name in ("archive", "db", "data_dir", "cluster") if typed(invocation, name)]
    refuse_two_records(invocation, "api", *local[:1])
    # A server cannot verify itself, so PLACELOG_API must not stand in the way of that.
    verifying = "verify" in invocation.params and invocation.params["config"] is None
    return typed(invocation, "api") or not (local or (verifying and invocation.params["db"]))
