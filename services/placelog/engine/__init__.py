"""The pure scheduling engine. These names are all that code outside it may import."""

from placelog.engine.fold.evolve import apply_attempts, apply_round, enter_round, evolve
from placelog.engine.fold.sightings import note_seen
from placelog.engine.fold.snapshot import SnapshotError, contents, dump_state, load_state
from placelog.engine.framework.cycle import LEADERS_KEPT, obstacle, schedule
from placelog.engine.framework.filtering import Filtering, NodeTrial, PluginError
from placelog.engine.framework.plugin import MAX_SCORE, CycleContext, Verdict, rejecting
from placelog.engine.framework.recompute import recompute
from placelog.engine.framework.registry import FILTERS, OWN_FILTERS, OWN_SCORES, SCORES, register, remarks
from placelog.engine.framework.result import OUT_OF_TIME, CycleResult
from placelog.engine.framework.rounds import attempt, next_round, run_round
from placelog.engine.framework.sandbox import Sandbox, Settled
from placelog.engine.framework.scoring import Scoring, lottery
from placelog.engine.framework.transaction import Transaction
from placelog.engine.planners.jobs.gang import plan_gang
from placelog.engine.planners.jobs.may_hold import may_hold
from placelog.engine.planners.registry import drain_invalid
from placelog.engine.plugins import PLUGINS
from placelog.engine.plugins.core.inter_pod_affinity import REPELLING, repels
from placelog.engine.plugins.core.node_ports import clash
from placelog.engine.plugins.core.node_resources_fit import demand
from placelog.engine.plugins.core.node_unschedulable import CORDON
from placelog.engine.plugins.core.pod_topology_spread import Skew, constraints_of, skew_of
from placelog.engine.plugins.core.taint_toleration import HARD, untolerated
from placelog.engine.plugins.devices.extended import classes_for
from placelog.engine.plugins.devices.inventory import choices_in
from placelog.engine.plugins.devices.lifecycle import on_evict as release_devices
from placelog.engine.plugins.devices.shortages import Shortage, brief, edit_claims, shortages_on, whose_devices_suffice
from placelog.engine.plugins.devices.unaccounted import with_unknown_devices
from placelog.engine.plugins.devices.verdict import CANNOT_ALLOCATE, device_users
from placelog.engine.plugins.extenders.answers import ANSWERS, concerned
from placelog.engine.plugins.node_usage.gauge import Gauge, predicted
from placelog.engine.plugins.node_usage.readings import LOAD
from placelog.engine.plugins.node_usage.rules import ceilings_of
from placelog.engine.queue.gangs import gang_of, lacking_in_all, members_missing, pod_group_of
from placelog.engine.queue.queue import GANG_PREFIX, Waiting
from placelog.engine.queue.requeue import end_backoffs, retry_all
from placelog.engine.sharing.holding import equals_from_ms
from placelog.engine.sharing.holds import HOLDS, Hold, holds_against, job_of
from placelog.engine.sharing.job import Job, Shape, members_with, total_in
from placelog.engine.sharing.limits import left_under_limits, over_limit
from placelog.engine.sharing.quota import tree_of
from placelog.engine.sharing.shares import tiers
from placelog.engine.sharing.tree import QueueTree
from placelog.engine.sharing.usage import Amounts, amounts_of, seats_in, spare, supply, total_of, usage_of
from placelog.engine.state.cluster import ENGINE_VERSION, ENGINE_VERSIONS, Cluster
from placelog.engine.state.columns import Column, Mask, Rows
from placelog.engine.state.feed import ESSENTIAL_KINDS
from placelog.engine.state.newer import newer_than_known
from placelog.engine.state.nodes import MAX_AMOUNT, Nodes, use_of
from placelog.engine.state.state import State

__all__ = [
    "ANSWERS",
    "CANNOT_ALLOCATE",
    "CORDON",
    "ENGINE_VERSION",
    "ENGINE_VERSIONS",
    "ESSENTIAL_KINDS",
    "FILTERS",
    "GANG_PREFIX",
    "HARD",
    "HOLDS",
    "LEADERS_KEPT",
    "LOAD",
    "MAX_AMOUNT",
    "MAX_SCORE",
    "OUT_OF_TIME",
    "OWN_FILTERS",
    "OWN_SCORES",
    "REPELLING",
    "SCORES",
    "Amounts",
    "Cluster",
    "Column",
    "CycleContext",
    "CycleResult",
    "Filtering",
    "Gauge",
    "Hold",
    "Job",
    "Mask",
    "NodeTrial",
    "Nodes",
    "PluginError",
    "QueueTree",
    "Rows",
    "Sandbox",
    "Scoring",
    "Settled",
    "Shape",
    "Shortage",
    "Skew",
    "SnapshotError",
    "State",
    "Transaction",
    "Verdict",
    "Waiting",
    "amounts_of",
    "apply_attempts",
    "apply_round",
    "attempt",
    "brief",
    "ceilings_of",
    "choices_in",
    "clash",
    "classes_for",
    "concerned",
    "constraints_of",
    "contents",
    "demand",
    "device_users",
    "drain_invalid",
    "dump_state",
    "edit_claims",
    "end_backoffs",
    "enter_round",
    "equals_from_ms",
    "evolve",
    "gang_of",
    "holds_against",
    "job_of",
    "lacking_in_all",
    "left_under_limits",
    "load_state",
    "lottery",
    "may_hold",
    "members_missing",
    "members_with",
    "newer_than_known",
    "next_round",
    "note_seen",
    "obstacle",
    "over_limit",
    "plan_gang",
    "pod_group_of",
    "predicted",
    "recompute",
    "rejecting",
    "release_devices",
    "remarks",
    "repels",
    "retry_all",
    "run_round",
    "schedule",
    "seats_in",
    "shortages_on",
    "skew_of",
    "spare",
    "supply",
    "tiers",
    "total_in",
    "total_of",
    "tree_of",
    "untolerated",
    "usage_of",
    "use_of",
    "whose_devices_suffice",
    "with_unknown_devices",
]

register(PLUGINS)
