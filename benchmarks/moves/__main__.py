"""Plans of moves on fragmented clusters: what defrag frees against CP-SAT, and how long plans take.

python3 dev.py bench moves [--seeds 1-12] [--nodes 1000]

Each plan's commands are followed on a fresh fork with new UIDs, where the scheduler chooses unaided.
Times are CPU time. Exits 1 if a target is missed.
"""

import argparse
import gc
import statistics
import time

from benchmarks.moves.bound import most_freed
from placelog.model.facts import Upsert
from placelog.model.pod import Pod, PodSpec
from tests.whatif.following import follow
from tests.whatif.fragmented import GIB, GPU, ask, fragmented

SHARE_TARGET, DEFRAG_TARGET_S, ROOM_TARGET_S = 0.95, 10, 1


def defrag(state, resource, max_moves):
    return ask(state, defrag={"max_moves": max_moves} | ({"resource": resource} if resource else {}))


def quality(seeds, limit_s):
    met = True
    print("30 nodes     cap  freed  CP-SAT  its bound  moves a node  off plan  second pass")
    for resource, max_moves in (("", 30), ("", 300), (GPU, 30), (GPU, 300)):
        totals = dict.fromkeys(("freed", "found", "bound", "moves", "off", "again"), 0)
        for seed in seeds:
            sandbox = fragmented(seed, 30, gpus=bool(resource))
            plan = defrag(sandbox.state, resource, max_moves).plan
            found, bound = most_freed(sandbox.state, resource, max_moves, limit_s)
            after, landed = follow(sandbox, plan)
            off = sum(node != move.to_node for node, move in zip(landed, plan.moves, strict=True))
            again = len(defrag(after.state, resource, max_moves).plan.moves)
            counts = (len(plan.freed), found, bound, len(plan.moves), off, again)
            totals = {key: total + count for (key, total), count in zip(totals.items(), counts, strict=True)}
        freed, found, bound, moves, off, again = totals.values()
        capped = max_moves < 300  # a second pass then goes on where the cap stopped the first
        print(
            f"{'GPU nodes' if resource else 'nodes':10} {max_moves:5} {freed:6} {found:7} {bound:10} "
            f"{moves / freed:13.1f} {off:9} {'-' if capped else again:>12}   {freed / found:.1%} of CP-SAT's"
        )
        met &= freed >= SHARE_TARGET * found and not off and (capped or not again)
    return met


def timed(work):
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def speed(nodes):
    met = True
    for resource in ("", GPU):
        build_s, sandbox = timed(lambda resource=resource: fragmented(1, nodes, gpus=bool(resource), left=0.7))
        print(f"{nodes:,} nodes, {len(sandbox.state.pods):,} pods; scheduling their history took {build_s:.1f} s")
        for max_moves in (100, 1000):
            seconds, found = timed(lambda: defrag(sandbox.state, resource, max_moves))  # noqa: B023
            _, landed = follow(sandbox, found.plan)
            off = [move for node, move in zip(landed, found.plan.moves, strict=True) if node != move.to_node]
            exact, homeless = sum(move.exact for move in found.plan.moves), landed.count(None)
            print(f"  defrag: {seconds:.2f} s ({seconds / build_s:.2f}x). {found.summary}")
            print(f"    {exact} called exact; {len(off)} landed elsewhere, and {homeless} nowhere")
            met &= seconds < DEFRAG_TARGET_S and found.ok and not homeless and not any(move.exact for move in off)
        times, planned = [], []
        for number in range(10):
            large = {GPU: 8, "cpu": 8000 + number} if resource else {"cpu": 22_000 + 1000 * number, "memory": 40 * GIB}
            fork = sandbox.fork()
            for copy in range(nodes):  # until one does not fit
                fork.tell(
                    Upsert(
                        Pod(uid=f"large-{copy}", name=f"large-{copy}", namespace="shop", spec=PodSpec(requests=large))
                    )
                )
                if pending := fork.settle().pending:
                    break
            seconds, found = timed(lambda: ask(fork.state, make_room={"pod": next(iter(pending))}))  # noqa: B023
            times.append(seconds)
            planned += [len(found.plan.moves)] * found.ok
        median = statistics.median(times)
        print(
            f"  make-room: median {median:.2f} s ({median / build_s:.3f}x), worst {max(times):.2f} s; moves {planned}"
        )
        met &= max(times) < ROOM_TARGET_S and len(planned) == len(times)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="1-12", help="of the clusters of 30 nodes; empty for none")
    parser.add_argument("--solver-seconds", type=float, default=10)
    parser.add_argument("--nodes", type=int, default=1000, help="0 for none")
    args = parser.parse_args()
    gc.set_threshold(50_000, 20, 50)  # as the API's worker does
    first, _, last = args.seeds.partition("-")
    good = not first or quality(range(int(first), int(last or first) + 1), args.solver_seconds)
    raise SystemExit(int(not ((not args.nodes or speed(args.nodes)) and good)))


if __name__ == "__main__":
    main()
