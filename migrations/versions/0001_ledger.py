"""Create the ledger's tables and views."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None


def upgrade() -> None:
    on_postgres = op.get_bind().dialect.name == "postgresql"
    _create_record()
    _create_history(on_postgres)
    _create_commands(on_postgres)
    _create_views(on_postgres)


def _columns(kind, names, nullable=False):
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _index(table, name, columns, where=None, **options):
    condition = sa.text(where) if where else None
    options |= {"postgresql_where": condition, "sqlite_where": condition}
    op.create_index(f"{table}_{name}", table, columns.split(), **options)


def _create_record():
    op.create_table(
        "placelog_clusters",
        sa.Column("id", sa.Integer, primary_key=True),
        *_columns(sa.Text, "name mode last_hash"),
        *_columns(sa.BigInteger, "decider_epoch first_round last_round sync_above_epoch commands_issued"),
        *_columns(sa.BigInteger, "latest_ms clock_slip_ms"),
        sa.UniqueConstraint("name", name="placelog_clusters_name"),
    )
    op.create_table(
        "placelog_services",
        *_columns(sa.Integer, "cluster"),
        *_columns(sa.Text, "role holder status"),
        *_columns(sa.BigInteger, "epoch since_ms beat_ms"),
        sa.PrimaryKeyConstraint("cluster", "role"),
    )
    op.create_table(
        "placelog_rounds",
        *_columns(sa.BigInteger, "number time_ms"),
        *_columns(sa.Integer, "cluster fact_count attempt_count"),
        *_columns(sa.Text, "hash"),
        *_columns(sa.LargeBinary, "header facts"),
        sa.PrimaryKeyConstraint("cluster", "number"),
    )
    _index("placelog_rounds", "time", "cluster time_ms number")
    op.create_table(
        "placelog_snapshots",
        *_columns(sa.BigInteger, "round time_ms log_offset"),
        *_columns(sa.Integer, "cluster"),
        *_columns(sa.Text, "round_hash log_incarnation"),
        *_columns(sa.LargeBinary, "data"),
        sa.PrimaryKeyConstraint("cluster", "round"),
    )


def _create_history(on_postgres):
    op.create_table(
        "placelog_decisions",
        *_columns(sa.BigInteger, "seq epoch round time_ms last_tried_ms repeats"),
        *_columns(sa.BigInteger, "settled_ms", nullable=True),
        sa.Column("block", sa.BigInteger, sa.Computed("seq / 16384", persisted=True), nullable=False),
        *_columns(sa.Integer, "cluster"),
        *_columns(sa.Text, "uid namespace name workload node scheduler_name result message outcome outcome_message"),
        *_columns(sa.LargeBinary, "detail"),
        sa.PrimaryKeyConstraint("cluster", "seq"),
    )
    for column in ("uid", "name"):
        _index("placelog_decisions", column, column, postgresql_using="hash")
    for column in ("namespace", "workload", "node", "outcome"):
        _index("placelog_decisions", column, f"{column} cluster block")
    _index("placelog_decisions", "time_ms", "time_ms cluster")
    op.create_table(
        "placelog_pods",
        *_columns(sa.BigInteger, "created_ms seen_ms"),
        *_columns(sa.BigInteger, "bound_ms preempted_ms gone_ms", nullable=True),
        *_columns(sa.Integer, "cluster"),
        *_columns(sa.Text, "uid namespace name workload node scheduler_name bound_by preempted_by gone_reason"),
        *_columns(JSONB if on_postgres else sa.JSON, "labels"),
        sa.PrimaryKeyConstraint("uid", "cluster"),
    )
    _index("placelog_pods", "name", "name", postgresql_using="hash")
    _index("placelog_pods", "node", "node cluster")
    _index("placelog_pods", "gone", "gone_ms cluster", "gone_ms IS NOT NULL")
    _index("placelog_pods", "pending", "seen_ms cluster", "node = '' AND gone_ms IS NULL")
    if on_postgres:
        # Every search reads the whole pending list, and the commit that fills it has to merge it. The default is 4 MB.
        op.execute(
            "CREATE INDEX placelog_pods_labels ON placelog_pods USING gin (labels jsonb_path_ops) "
            "WITH (gin_pending_list_limit = 256)"
        )
    op.create_table(
        "placelog_node_changes",
        sa.Column("id", sa.BigInteger if on_postgres else sa.Integer, primary_key=True),
        *_columns(sa.BigInteger, "time_ms"),
        *_columns(sa.Integer, "cluster"),
        *_columns(sa.Text, "node change"),
    )
    _index("placelog_node_changes", "node", "node cluster time_ms")
    _index("placelog_node_changes", "time", "time_ms cluster")


def _create_commands(on_postgres):
    op.create_table(
        "placelog_commands",
        *_columns(sa.BigInteger, "ordinal created_ms claimed_epoch first_claimed_epoch"),
        *_columns(sa.Integer, "cluster"),
        *_columns(sa.Text, "id uid_key uid kind gang prerequisites result message"),
        *_columns(sa.LargeBinary, "body"),
        sa.PrimaryKeyConstraint("id", "cluster"),
    )
    _index("placelog_commands", "uid", "uid_key cluster")
    _index("placelog_commands", "open", "cluster claimed_epoch", "kind <> 'report' AND result = ''")
    _index("placelog_commands", "reports", "cluster ordinal", "kind = 'report'")
    if on_postgres:
        # Truncating a queue's empty tail takes an exclusive lock, which would stall scheduling.
        op.execute("ALTER TABLE placelog_commands SET (vacuum_truncate = false)")
        # Settling rewrites each of these rows once. By default a fifth of the table could be dead copies.
        for table in ("decisions", "pods"):
            op.execute(f"ALTER TABLE placelog_{table} SET (autovacuum_vacuum_scale_factor = 0.05)")
        for table, column in (("rounds", "facts"), ("snapshots", "data")):  # compressed already
            op.execute(f"ALTER TABLE placelog_{table} ALTER {column} SET STORAGE EXTERNAL")


def _create_views(on_postgres):
    def at(column):
        if on_postgres:
            return f"to_timestamp(t.{column} / 1000.0)"
        return f"strftime('%Y-%m-%d %H:%M:%f', t.{column} / 1000.0, 'unixepoch')"

    def view(name, table, columns):
        op.execute(
            f"CREATE VIEW {name} AS SELECT c.name AS cluster, {columns} "
            f"FROM {table} t JOIN placelog_clusters c ON c.id = t.cluster"
        )

    view(
        "placelog_history",
        "placelog_decisions",
        f"t.epoch || '-' || t.seq AS id, t.seq, t.round, {at('time_ms')} AS decided_at, t.time_ms, t.namespace, "
        "t.name AS pod, t.uid, t.workload, t.scheduler_name, t.node, t.outcome, t.outcome_message, "
        f"{at('settled_ms')} AS settled_at, t.message, t.repeats, {at('last_tried_ms')} AS last_tried_at",
    )
    view(
        "placelog_pod_history",
        "placelog_pods",
        "t.namespace, t.name AS pod, t.uid, t.workload, t.labels, t.scheduler_name, t.node, "
        f"{at('created_ms')} AS created_at, {at('seen_ms')} AS seen_at, {at('bound_ms')} AS bound_at, t.bound_by, "
        f"{at('preempted_ms')} AS preempted_at, t.preempted_by, {at('gone_ms')} AS gone_at, t.gone_reason",
    )
    view("placelog_node_history", "placelog_node_changes", f"t.node, {at('time_ms')} AS changed_at, t.change")
