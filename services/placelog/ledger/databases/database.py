"""What the ledger needs of either database: transactions that end in time, and wake-ups."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from sqlalchemy import CTE, Connection, CursorResult, Executable, SelectBase, text

from placelog.ledger.databases.wakeups import Topic
from placelog.ledger.databases.watchdog import Call

T = TypeVar("T")

# Postgres takes a transaction for idle while a statement is on its way to it.
_LIFT_LIMITS = text(
    "SELECT set_config('statement_timeout', '0', true), set_config('idle_in_transaction_session_timeout', '20s', true)"
)


class Session:
    """A connection, as the work given to Database.read or Database.write sees it."""

    def __init__(self, connection: Connection, call: Call | None = None) -> None:
        self.connection = connection
        self.on_postgres = connection.dialect.name == "postgresql"
        self.announced: set[Topic] = set()  # woken when the transaction commits
        self.stand_ins: list[CTE] = []  # that hide the tables of an older schema from queries
        self._call = call or Call()

    def expect_long_read(self) -> None:
        """The answers may take long to arrive, so silence is borne for longer."""
        self._call.is_long = True

    def expect_long_write(self) -> None:
        """The statements may take long to send or to run. Not for a transaction that a new leader would wait for."""
        self._call.is_long = True
        if self.on_postgres:
            self.execute(_LIFT_LIMITS)

    def execute(
        self, statement: Executable, parameters: Mapping[str, Any] | list[dict[str, Any]] | None = None
    ) -> CursorResult[*tuple[Any, ...]]:
        self._call.progressed()
        if self.stand_ins and isinstance(statement, SelectBase):
            statement = statement.add_cte(*self.stand_ins)
        return self.connection.execute(statement, parameters)

    def execute_compiled(self, sql: str, rows: list[tuple[Any, ...]]) -> None:
        """Once for each row, whose values are as the driver takes them."""
        self._call.progressed()
        self.connection.exec_driver_sql(sql, rows)


class Database(ABC):
    """Work is written as plain functions, which may be suspended at each statement or run in another thread."""

    name: str  # for messages
    cluster = 0  # the key of the cluster whose wake-ups are sent and heard

    @abstractmethod
    async def read(self, work: Callable[[Session], T]) -> T:
        """Each statement sees what was committed when it began."""

    @abstractmethod
    async def write(self, work: Callable[[Session], T]) -> T:
        """One durable transaction."""

    @abstractmethod
    async def wait(self, topic: Topic, timeout_s: float) -> None: ...

    @abstractmethod
    async def shrink(self) -> None:
        """Give the room of deleted rows back to the file system, if that can be done while others write."""

    @abstractmethod
    async def close(self) -> None: ...


def one_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
