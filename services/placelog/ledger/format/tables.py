"""The tables as the newest migration leaves them. Times are Unix milliseconds."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Computed,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    UniqueConstraint,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

from placelog.ledger.format.text import AnyText, Key

REVISIONS = ("0001", "0002", "0003")  # every migration this release knows, oldest first
VERSION_TABLE = "placelog_version"

# Spelled out, because a partial index serves only the queries that repeat its condition with no parameters.
POD_IS_PENDING = "node = '' AND gone_ms IS NULL"
POD_EXISTS = "gone_ms IS NULL"
POD_IS_EARLIER = "cpu_milli IS NULL"  # stored by a release before 0.4, without its requests and queue
WAS_RETRIED = "repeats > 0"
POD_IS_GONE = "gone_ms IS NOT NULL"
IS_OPEN_ACTION = "kind <> 'report' AND result = ''"
IS_REPORT = "kind = 'report'"

# Postgres stores a key that repeats in an index only once. So indexes end in a decision's block, not in its seq,
# and a page of history is sorted one block at a time.
BLOCK_SEQS = 16384

metadata = MetaData()
# Verification and `rebuild` expect every other table to follow from the rounds, through PreparedCommit.
NOT_DERIVED = {"derived": False}


def _columns(kind: Any, names: str, nullable: bool = False) -> list[Column[Any]]:
    return [Column(name, kind, nullable=nullable) for name in names.split()]


def _partial(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, postgresql_where=text(condition), sqlite_where=text(condition))


clusters = Table(
    "placelog_clusters",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Key, nullable=False),
    *_columns(AnyText, "mode last_hash"),
    # decider_epoch repeats the services table, so that a commit's compare-and-set is on one row.
    *_columns(BigInteger, "decider_epoch first_round last_round sync_above_epoch commands_issued"),
    # The latest time of any round, and the most that a round's time has been behind an earlier one's.
    *_columns(BigInteger, "latest_ms clock_slip_ms"),
    # The first round stored with pods' requests, queues and disruptions, and with changes. Null until there is one.
    *_columns(BigInteger, "derived_from_round", nullable=True),
    UniqueConstraint("name", name="placelog_clusters_name"),
    info=NOT_DERIVED,
)

services = Table(
    "placelog_services",
    metadata,
    *_columns(Integer, "cluster"),
    *_columns(AnyText, "role holder status"),
    *_columns(BigInteger, "epoch since_ms beat_ms"),
    PrimaryKeyConstraint("cluster", "role"),
    info=NOT_DERIVED,
)

rounds = Table(
    "placelog_rounds",
    metadata,
    *_columns(BigInteger, "number time_ms"),
    *_columns(Integer, "cluster fact_count attempt_count"),
    *_columns(AnyText, "hash"),
    *_columns(LargeBinary, "header facts"),
    PrimaryKeyConstraint("cluster", "number"),
    Index("placelog_rounds_time", "cluster", "time_ms", "number"),
)

# Indexes lead with what they look up, so that a planner without statistics cannot take one for a cluster's scan.
decisions = Table(
    "placelog_decisions",
    metadata,
    *_columns(BigInteger, "seq epoch round time_ms last_tried_ms repeats"),
    *_columns(BigInteger, "settled_ms", nullable=True),
    Column("block", BigInteger, Computed(f"seq / {BLOCK_SEQS}", persisted=True), nullable=False),
    *_columns(Integer, "cluster"),
    *_columns(Key, "uid namespace name workload node"),
    *_columns(AnyText, "scheduler_name result message outcome outcome_message"),
    *_columns(LargeBinary, "detail"),
    PrimaryKeyConstraint("cluster", "seq"),
    *(Index(f"placelog_decisions_{column}", column, postgresql_using="hash") for column in ("uid", "name")),
    *(
        Index(f"placelog_decisions_{column}", column, "cluster", "block")
        for column in ("namespace", "workload", "node", "outcome")
    ),
    Index("placelog_decisions_time_ms", "time_ms", "cluster"),
    _partial("placelog_decisions_retried", WAS_RETRIED, "last_tried_ms", "cluster"),
)

# On Postgres it also has the index placelog_pods_trigrams, which reading/search.py describes.
pods = Table(
    "placelog_pods",
    metadata,
    *_columns(BigInteger, "created_ms seen_ms"),
    *_columns(BigInteger, "bound_ms preempted_ms gone_ms", nullable=True),
    *_columns(Integer, "cluster"),
    *_columns(Key, "uid namespace name workload node"),
    *_columns(AnyText, "scheduler_name bound_by preempted_by gone_reason"),
    Column("labels", JSON().with_variant(JSONB(), "postgresql"), nullable=False),
    *_columns(BigInteger, "cpu_milli memory_bytes gpu_milli disrupted_ms", nullable=True),
    *(Column(name, AnyText, nullable=False, server_default="") for name in ("queue", "disruption")),
    Column("other_requests", JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")),
    PrimaryKeyConstraint("uid", "cluster"),
    Index("placelog_pods_name", "name", postgresql_using="hash"),
    Index("placelog_pods_node", "node", "cluster"),
    _partial("placelog_pods_gone", POD_IS_GONE, "gone_ms", "cluster", "seen_ms"),
    Index("placelog_pods_labels", "labels", postgresql_using="gin", postgresql_ops={"labels": "jsonb_path_ops"}).ddl_if(
        dialect="postgresql"
    ),
    _partial("placelog_pods_pending", POD_IS_PENDING, "seen_ms", "cluster"),
    _partial("placelog_pods_workload", POD_EXISTS, "workload", "cluster"),
    _partial("placelog_pods_earlier", POD_IS_EARLIER, "cluster"),
)

changes = Table(
    "placelog_changes",
    metadata,
    Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
    *_columns(BigInteger, "round time_ms"),
    *_columns(Integer, "cluster"),
    *_columns(Key, "kind namespace name"),
    *_columns(AnyText, "before after"),
    Index("placelog_changes_time", "time_ms", "cluster"),
    Index("placelog_changes_name", "name", "cluster", "time_ms"),
)

node_changes = Table(
    "placelog_node_changes",
    metadata,
    Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
    *_columns(BigInteger, "time_ms"),
    *_columns(Integer, "cluster"),
    *_columns(Key, "node"),
    *_columns(AnyText, "change"),
    Index("placelog_node_changes_node", "node", "cluster", "time_ms"),
    Index("placelog_node_changes_time", "time_ms", "cluster"),
)

commands = Table(
    "placelog_commands",
    metadata,
    # claimed_epoch is 0 until the first claim, and result is empty until the outcome is final.
    *_columns(BigInteger, "ordinal created_ms claimed_epoch first_claimed_epoch"),
    *_columns(Integer, "cluster"),
    *_columns(Key, "id uid_key"),
    *_columns(AnyText, "uid kind gang prerequisites result message"),
    *_columns(LargeBinary, "body"),
    PrimaryKeyConstraint("id", "cluster"),
    Index("placelog_commands_uid", "uid_key", "cluster"),
    _partial("placelog_commands_open", IS_OPEN_ACTION, "cluster", "claimed_epoch"),
    _partial("placelog_commands_reports", IS_REPORT, "cluster", "ordinal"),
    info=NOT_DERIVED,
)

snapshots = Table(
    "placelog_snapshots",
    metadata,
    *_columns(BigInteger, "round time_ms log_offset"),
    *_columns(Integer, "cluster"),
    *_columns(AnyText, "round_hash log_incarnation"),
    *_columns(LargeBinary, "data"),
    PrimaryKeyConstraint("cluster", "round"),
    info=NOT_DERIVED,
)

signatures = Table(
    "placelog_signatures",
    metadata,
    *_columns(BigInteger, "first_round last_round"),
    *_columns(Integer, "cluster"),
    *_columns(LargeBinary, "statement signature"),
    PrimaryKeyConstraint("cluster", "first_round"),
    info=NOT_DERIVED,
)
