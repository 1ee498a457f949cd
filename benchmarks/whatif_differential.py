"""Ask drain, fit and make-room of seeded random clusters on a real control plane, then do each with kubectl.

Exits 1 if a yes is wrong, if more than 2% of the noes are, or if a cluster could not be judged.
"""

import argparse
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from placelog.stack import ApiServer
from tests.whatif_differential.cases import QUESTIONS, kind_of
from tests.whatif_differential.cluster import ControlPlane
from tests.whatif_differential.judging import run_trials

WRONG_NOES = 0.02


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whatif_differential", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="run only these, and print both sides of each")
    parser.add_argument("--clusters", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="of the first cluster; the next ones count up")
    parser.add_argument("--question", choices=QUESTIONS, help="take only the seeds that ask this")
    parser.add_argument("--at-once", type=int, default=16, help="clusters side by side")
    parser.add_argument("--dumps", type=Path, help="save the objects of each printed trial in DUMPS/SEED")
    options = parser.parse_args()
    if min(options.clusters, options.at_once) < 1 or min([options.seed, *options.seeds]) < 0:
        parser.error("--clusters and --at-once must be at least 1, and seeds at least 0")
    following = range(options.seed, options.seed + options.clusters * len(QUESTIONS))
    seeds = sorted(set(options.seeds)) or [seed for seed in following if options.question in (None, kind_of(seed))]
    seeds = seeds if options.seeds else seeds[: options.clusters]

    answers, wrong, counts, started = Counter(), Counter(), Counter(), time.monotonic()
    with (
        tempfile.TemporaryDirectory() as directory,
        ApiServer() as apiserver,
        apiserver.client() as kube,
        ControlPlane(apiserver, kube, Path(directory)) as plane,
    ):
        for done, (seed, future) in enumerate(run_trials(plane, seeds, options.at_once), 1):
            if error := future.exception():
                print(f"seed {seed} could not be judged:", *traceback.format_exception(error), flush=True)
                continue
            trial = future.result()
            for key in (trial.kind, "all"):
                answers[key, trial.answer["ok"]] += 1
                wrong[key, trial.answer["ok"]] += trial.is_wrong
            counts.update(trial.counts)
            if trial.is_wrong or options.seeds:
                print(trial, flush=True)
                if options.dumps:
                    trial.save(options.dumps / str(trial.seed))
            if done % 10 == 0:
                print(f"{done} clusters, {wrong['all', True] + wrong['all', False]} wrong", file=sys.stderr)

    print(f"{'':10}{'yes':>6}{'wrong':>6}{'no':>6}{'wrong':>6}")
    for key in (*QUESTIONS, "all"):
        print(f"{key:10}" + "".join(f"{answers[key, ok]:6}{wrong[key, ok]:6}" for ok in (True, False)))
    for name, count in sorted(counts.items()):
        print(f"{count:6}  make_room: {name}")
    judged = answers["all", True] + answers["all", False]
    print(f"{judged} of {len(seeds)} clusters judged, in {time.monotonic() - started:.0f} s")
    return int(
        judged < len(seeds) or wrong["all", True] > 0 or wrong["all", False] > WRONG_NOES * answers["all", False]
    )


if __name__ == "__main__":
    sys.exit(main())
