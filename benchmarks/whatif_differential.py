"""Ask drain, fit and make-room of seeded random clusters on a real control plane, then do each with kubectl.

Exits 1 if a yes is wrong, if more than 2% of the noes are, or if a cluster could not be judged.
"""

import argparse
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

from placelog.stack import ApiServer
from tests.whatif_differential.cases import QUESTIONS, kind_of
from tests.whatif_differential.cluster import ControlPlane
from tests.whatif_differential.judging import run_trials

WRONG_NOES = 0.02
AGAINST = {"yes": False, "no": True, "cannot tell": True}  # for each answer, whether it worked in the cases to count


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whatif_differential", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="run only these, and print both sides of each")
    parser.add_argument("--clusters", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="of the first cluster; the next ones count up")
    parser.add_argument("--question", choices=QUESTIONS, help="take only the seeds that ask this")
    parser.add_argument("--defrag", action="store_true", help="ask defrag instead; only its yeses are checked")
    parser.add_argument("--tight", action="store_true", help="more spread and backlog, and fewer outright blockers")
    parser.add_argument("--at-once", type=int, default=24, help="clusters side by side")
    parser.add_argument("--dumps", type=Path, help="save each trial in DUMPS/SEED, and keep placelog's ledger")
    options = parser.parse_args()
    if min(options.clusters, options.at_once) < 1 or min([options.seed, *options.seeds]) < 0:
        parser.error("--clusters and --at-once must be at least 1, and seeds at least 0")
    following = range(options.seed, options.seed + options.clusters * len(QUESTIONS))
    seeds = sorted(set(options.seeds)) or [seed for seed in following if options.question in (None, kind_of(seed))]
    seeds = seeds if options.seeds else seeds[: options.clusters]

    how = {"kind": "defrag" if options.defrag else None, "tight": options.tight}
    ended, counts, started = Counter(), Counter(), time.monotonic()
    if options.dumps:
        options.dumps.mkdir(parents=True, exist_ok=True)
    kept = options.dumps and nullcontext(tempfile.mkdtemp(prefix="placelog-", dir=options.dumps))
    with (
        kept or tempfile.TemporaryDirectory() as directory,
        ApiServer() as apiserver,
        apiserver.client() as kube,
        ControlPlane(apiserver, kube, Path(directory)) as plane,
    ):
        for done, (seed, future) in enumerate(run_trials(plane, seeds, options.at_once, **how), 1):
            if error := future.exception():
                print(f"seed {seed} could not be judged:", *traceback.format_exception(error), flush=True)
                continue
            trial = future.result()
            ended.update((key, trial.said, trial.worked) for key in (trial.kind, "all"))
            counts.update({f"{trial.kind}: {name}": count for name, count in trial.counts.items()})
            if options.seeds or trial.answer["ok"] != trial.worked:
                print(trial, flush=True)
            if options.dumps:
                trial.save(options.dumps / str(seed))
            if done % 10 == 0:
                print(f"{done} of {len(seeds)} clusters", file=sys.stderr)

    def total(said, key="all"):
        return ended[key, said, True] + ended[key, said, False]

    print(f"{'':10}" + "".join(f"{said:>13}{'worked' if worked else 'failed':>8}" for said, worked in AGAINST.items()))
    for key in ["defrag"] if options.defrag else [*QUESTIONS, "all"]:
        print(f"{key:10}" + "".join(f"{total(said, key):13}{ended[key, said, how]:8}" for said, how in AGAINST.items()))
    for name, count in sorted(counts.items()):
        print(f"{count:6}  {name}")
    judged = sum(map(total, AGAINST))
    print(f"{judged} of {len(seeds)} clusters judged, in {time.monotonic() - started:.0f} s")
    wrong = ended["all", "yes", False] or ended["all", "no", True] > WRONG_NOES * total("no")
    return 1 if wrong or judged < len(seeds) else 0


if __name__ == "__main__":
    sys.exit(main())
