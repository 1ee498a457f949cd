"""How long each finished pod ran in the record. Under other quotas it starts at another time, and runs as long."""

import asyncio
from typing import NamedTuple

from placelog.engine import State
from placelog.ledger.restore import Recording, folding
from placelog.model.config import Config
from placelog.model.facts import Configured, Delete, Upsert, decode_fact
from placelog.model.pod import Pod


class Run(NamedTuple):
    placed_ms: int
    ended_ms: int


async def first_config(source: Recording, state: State, last: int) -> Config:
    """The one in force in `state`, or at the start of a record the first to come."""
    if not state.config_epoch:
        async for recorded in source.rounds(state.round.number + 1, last):
            with folding(recorded.start.number):
                for fact in map(decode_fact, recorded.facts):
                    if isinstance(fact.body, Configured):
                        return fact.body.config
    return state.config


async def runs_in(source: Recording, first: int, last: int) -> dict[str, Run]:
    """By UID. Pods with claims are left out, as the record takes those away when it ends the pod."""
    placed: dict[str, int] = {}
    runs: dict[str, Run] = {}
    async for recorded in source.rounds(first, last):
        with folding(recorded.start.number):
            for fact in map(decode_fact, recorded.facts):
                match fact.body:
                    case Delete(uid=uid):
                        placed.pop(uid, None)
                    case Upsert(object=Pod() as pod) if pod.node and not pod.finished:
                        placed.setdefault(pod.uid, fact.time_ms)
                    case Upsert(object=Pod() as pod) if pod.finished and pod.uid in placed:
                        run = Run(placed.pop(pod.uid), fact.time_ms)
                        if not (pod.preempted or pod.terminating or pod.spec.claims or pod.spec.claim_sources):
                            runs[pod.uid] = run
        placed |= {one.uid: recorded.start.time_ms for one in recorded.decisions if one.result == "placed"}
        await asyncio.sleep(0)
    return runs
