"""The schema's version, and migrating to it."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, NullPool, create_engine, inspect, text

from placelog.ledger.databases.database import Session
from placelog.ledger.format.tables import REVISIONS, VERSION_TABLE
from placelog.runtime.errors import BadInput

if TYPE_CHECKING:
    from alembic.config import Config

_ADVISORY_LOCK = int.from_bytes(b"placelog", "big")


def revision(session: Session, database_name: str) -> str | None:
    """None if the database holds no ledger. Raises BadInput for one that a later release has migrated."""
    if not inspect(session.connection).has_table(VERSION_TABLE):
        return None
    found: str | None = session.execute(text(f"SELECT max(version_num) FROM {VERSION_TABLE}")).scalar()
    if found is not None and found not in REVISIONS:
        raise BadInput(
            f"the ledger in {database_name} has schema {found}, which is newer than this release knows "
            f"({REVISIONS[-1]}); upgrade placelog"
        )
    return found


def migrate(session: Session, database_name: str) -> None:
    """Runs in a write transaction, which on SQLite is itself the lock."""
    if session.on_postgres:
        # In any other encoding, one pod's label could make a commit fail for ever.
        if (encoding := session.execute(text("SHOW server_encoding")).scalar()) != "UTF8":
            raise BadInput(f"{database_name} has the encoding {encoding}; create a database with ENCODING 'UTF8'")
        session.execute(text(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})"))
    if revision(session, database_name) != REVISIONS[-1]:
        from alembic import command  # slow to import, and readers never need it

        session.expect_long_write()
        command.upgrade(alembic_config(session.connection), "head")


@functools.cache
def first_columns() -> dict[str, list[str]]:
    """By table, all that releases before 0.4.0 stored."""
    from alembic import command

    with create_engine("sqlite://", poolclass=NullPool).connect() as connection:
        command.upgrade(alembic_config(connection), REVISIONS[0])
        found = inspect(connection).get_multi_columns()
    return {table: [one["name"] for one in columns] for (_, table), columns in found.items()}


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    package = Path(__file__).resolve().parents[2]
    in_wheel, in_checkout = package / "migrations", package.parents[1] / "migrations"
    config = Config(attributes={"connection": connection})
    location = in_wheel if (in_wheel / "env.py").exists() else in_checkout
    config.set_main_option("script_location", str(location).replace("%", "%%"))
    return config
