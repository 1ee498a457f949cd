"""Alembic's entry point. placelog supplies the connection, inside a transaction that holds the lock."""

from alembic import context

from placelog.ledger.format.tables import VERSION_TABLE, metadata

connection = context.config.attributes["connection"]


def _is_ours(_object: object, name: str | None, kind: str, _reflected: bool, _other: object) -> bool:
    if name == "placelog_pods_labels":
        return bool(connection.dialect.name == "postgresql")
    if name == "placelog_pods_trigrams":  # on an expression, which Alembic cannot compare
        return False
    return kind != "table" or (name or "").startswith("placelog_")


context.configure(
    connection=connection,
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    include_object=_is_ours,
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
