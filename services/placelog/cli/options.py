"""Flags that several commands share. Each has a PLACELOG_* variable."""

import re
import traceback
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from placelog.cli.flags import typed, yields_to
from placelog.runtime.errors import BadInput, Damaged

if TYPE_CHECKING:
    from placelog.ledger.sql import SqlLedger

DEFAULT_CLUSTER = "default"
DEFAULT_DATA_DIR = Path("placelog-data")

_CLUSTER_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?")
_STORAGE = "Storage"
_KUBE = "API server"


class Format(StrEnum):
    table = "table"
    json = "json"


def _checked_cluster(name: str) -> str:
    if not _CLUSTER_NAME.fullmatch(name):
        raise BadInput(f"--cluster {name!r}: use up to 40 lower-case letters, digits and inner dashes")
    return name


Output = Annotated[Format, typer.Option("--output", "-o", envvar="PLACELOG_OUTPUT", help="Output format.")]
ManifestNamespace = Annotated[
    str,
    typer.Option(
        "--namespace",
        "-n",
        envvar="PLACELOG_NAMESPACE",
        help="Of the manifests that name none, if not default. The kube context's namespace is not consulted.",
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", envvar="PLACELOG_CONFIG", help="placelog's config, a KubeSchedulerConfiguration or a Policy."
    ),
]
LogUrl = Annotated[
    str | None,
    typer.Option("--log", envvar="PLACELOG_LOG", help="kafka://HOST:PORT. Default: SQLite.", rich_help_panel=_STORAGE),
]
DbUrl = Annotated[
    str | None,
    typer.Option("--db", envvar="PLACELOG_DB", help="postgresql://… Default: SQLite.", rich_help_panel=_STORAGE),
]
ClusterName = Annotated[
    str,
    typer.Option(
        "--cluster",
        envvar="PLACELOG_CLUSTER",
        callback=_checked_cluster,
        help="Keeps clusters that share a Kafka and a database apart.",
        rich_help_panel=_STORAGE,
    ),
]
DataDir = Annotated[
    Path, typer.Option("--data-dir", envvar="PLACELOG_DATA_DIR", help="For SQLite files.", rich_help_panel=_STORAGE)
]
ArchivePath = Annotated[
    Path | None,
    typer.Option(
        "--archive",
        envvar="PLACELOG_ARCHIVE",
        metavar="FILE",
        callback=yields_to("archive", "api", "db", "data_dir", "cluster"),
        help="Read this file from placelog export, not the ledger.",
        rich_help_panel=_STORAGE,
    ),
]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig",
        envvar="PLACELOG_KUBECONFIG",
        help="Default: KUBECONFIG, in-cluster credentials, then ~/.kube/config.",
        rich_help_panel=_KUBE,
    ),
]
Context = Annotated[
    str | None, typer.Option("--context", envvar="PLACELOG_CONTEXT", help="Kubeconfig context.", rich_help_panel=_KUBE)
]
Server = Annotated[
    str | None,
    typer.Option("--server", envvar="PLACELOG_SERVER", help="The URL of a kubectl proxy.", rich_help_panel=_KUBE),
]


chosen_archive: ContextVar[Path | None] = ContextVar("archive", default=None)


def refuse_two_records(invocation: typer.Context, *names: str) -> None:
    """Of these parameters at most one may be typed."""
    words = {"archive": "an archive", "archive_file": "--archive"}
    given = [words.get(name, "--" + name.replace("_", "-")) for name in names if typed(invocation, name)]
    if len(given) > 1:
        raise BadInput(f"{given[0]} and {given[1]} each say which record to read; give one of them")


class Storage(NamedTuple):
    """Every command that touches the record takes all four, needed or not, so that one set of flags serves all."""

    log: LogUrl = None
    db: DbUrl = None
    cluster: ClusterName = DEFAULT_CLUSTER
    data_dir: DataDir = DEFAULT_DATA_DIR

    def refuse_doubt(self, invocation: typer.Context) -> None:
        """For a command that changes the ledger."""
        if self.db and typed(invocation, "data_dir") and not typed(invocation, "db"):
            raise BadInput('--data-dir and PLACELOG_DB name different ledgers; say which with --db URL or --db ""')

    @asynccontextmanager
    async def ledger(self) -> AsyncIterator["SqlLedger"]:
        """Open the ledger without creating or migrating anything, or the archive that --archive names."""
        stack = AsyncExitStack()
        try:
            yield await self._open(stack)
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            if isinstance(error, UnicodeEncodeError):  # the terminal's fault
                raise
            # A row can hold what no writer stores, and then fails wherever it is first used.
            where = traceback.extract_tb(error.__traceback__)[-1]
            raise Damaged(
                f"cannot make sense of the ledger ({type(error).__name__} in {where.name}: {str(error)[:200]}); "
                "it was altered or damaged, or placelog has a fault"
            ) from error
        finally:
            await stack.aclose()

    async def _open(self, stack: AsyncExitStack) -> "SqlLedger":
        from placelog.ledger.open import open_ledger, open_unpacked

        if (path := chosen_archive.get()) is None:
            opening = open_ledger(self.db, self.cluster, self.data_dir, None)
        else:
            from placelog.replay.unpacking import unpacked

            opening = open_unpacked(await stack.enter_async_context(unpacked(path)))
        ledger = await opening
        stack.push_async_callback(ledger.close)
        return ledger
