"""Add what search, stats and changes read. No row is rewritten: `placelog rebuild` fills in the earlier ones."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    on_postgres = op.get_bind().dialect.name == "postgresql"
    # First, as commits lock this table first: a decider of the last release waits, and cannot deadlock with us.
    op.add_column("placelog_clusters", sa.Column("derived_from_round", sa.BigInteger))
    _extend_pods(on_postgres)
    _index("placelog_decisions", "retried", "last_tried_ms cluster", "repeats > 0")
    _create_changes(on_postgres)
    if on_postgres:
        _index_names()
    _create_views(on_postgres)


def _index(table, name, columns, where=None):
    condition = sa.text(where) if where else None
    op.create_index(f"{table}_{name}", table, columns.split(), postgresql_where=condition, sqlite_where=condition)


def _extend_pods(on_postgres):
    for name in ("cpu_milli", "memory_bytes", "gpu_milli", "disrupted_ms"):
        op.add_column("placelog_pods", sa.Column(name, sa.BigInteger))
    for name in ("queue", "disruption"):
        op.add_column("placelog_pods", sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.add_column("placelog_pods", sa.Column("other_requests", JSONB if on_postgres else sa.JSON))
    op.drop_index("placelog_pods_gone", "placelog_pods")
    _index("placelog_pods", "gone", "gone_ms cluster seen_ms", "gone_ms IS NOT NULL")
    _index("placelog_pods", "workload", "workload cluster", "gone_ms IS NULL")
    _index("placelog_pods", "earlier", "cluster", "cpu_milli IS NULL")


def _create_changes(on_postgres):
    op.create_table(
        "placelog_changes",
        sa.Column("id", sa.BigInteger if on_postgres else sa.Integer, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("round", "time_ms")),
        sa.Column("cluster", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("kind", "namespace", "name", "before", "after")),
    )
    _index("placelog_changes", "time", "time_ms cluster")
    _index("placelog_changes", "name", "name cluster time_ms")


def _index_names():
    """Trigrams without pg_trgm. A pod enters the index when it is gone, so once, and never while it is scheduled.

    Its namespace is a term too, behind two spaces, which no trigram has.
    """
    op.execute(
        "CREATE OR REPLACE FUNCTION placelog_trigrams(namespace text, names text) RETURNS tsvector "
        "LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE COST 10000 AS "
        "$$SELECT array_to_tsvector("
        "ARRAY(SELECT substr(names, i, 3) FROM generate_series(1, length(names)) i) || ('  ' || namespace))$$"
    )
    op.execute(
        "CREATE INDEX placelog_pods_trigrams ON placelog_pods USING gin "
        """(placelog_trigrams(namespace, lower((name || ' ' || split_part(workload, '/', 2)) COLLATE "C"))) """
        "WITH (gin_pending_list_limit = 256) WHERE gone_ms IS NOT NULL AND cpu_milli IS NOT NULL"
    )


def _create_views(on_postgres):
    def at(column):
        if on_postgres:
            return f"to_timestamp(t.{column} / 1000.0)"
        return f"strftime('%Y-%m-%d %H:%M:%f', t.{column} / 1000.0, 'unixepoch')"

    def or_null(names):
        return ", ".join(f"NULLIF(t.{name}, '') AS {name}" for name in names.split())

    requests = "p.cpu_milli / 1000.0 AS cpu, p.memory_bytes, p.gpu_milli / 1000.0 AS gpus, p.other_requests"
    op.execute(
        "CREATE VIEW placelog_pod_requests AS SELECT c.name AS cluster, t.namespace, t.name AS pod, t.uid, "
        f"{or_null('workload queue node')}, t.labels, t.scheduler_name, {requests.replace('p.', 't.')}, "
        f"CASE WHEN t.created_ms <> 0 THEN {at('created_ms')} END AS created_at, {at('seen_ms')} AS seen_at, "
        f"CASE WHEN t.bound_ms <> t.seen_ms THEN {at('bound_ms')} END AS bound_at, "
        f"{at('preempted_ms')} AS preempted_at, {at('disrupted_ms')} AS disrupted_at, {at('gone_ms')} AS gone_at, "
        f"{or_null('bound_by preempted_by disruption gone_reason')} "
        "FROM placelog_pods t JOIN placelog_clusters c ON c.id = t.cluster"
    )
    op.execute(
        "CREATE VIEW placelog_decision_requests AS SELECT c.name AS cluster, t.epoch || '-' || t.seq AS id, t.seq, "
        f"t.round, {at('time_ms')} AS decided_at, t.time_ms, t.namespace, t.name AS pod, t.uid, "
        f"{or_null('workload node message outcome_message')}, NULLIF(p.queue, '') AS queue, t.scheduler_name, "
        f"t.outcome, {at('settled_ms')} AS settled_at, t.repeats, {at('last_tried_ms')} AS last_tried_at, {requests} "
        "FROM placelog_decisions t JOIN placelog_clusters c ON c.id = t.cluster "
        "LEFT JOIN placelog_pods p ON p.uid = t.uid AND p.cluster = t.cluster"
    )
