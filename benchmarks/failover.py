"""Time from a signal to each service's leader until its standby has a new pod bound, under pod churn."""

import argparse
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.churn import Churn
from tests.chaos.rig import PATIENCE_S, chaos_rig
from tests.support.live import SERVICES
from tests.support.servers import wait_for

TARGET_S = 2


def fail_over(rig, service, how):
    leader = wait_for(lambda: rig.lease_holder(service), PATIENCE_S)
    process, signalled_at = rig.services.processes[leader], time.time()
    process.send_signal(how)
    # The pod comes only once the old leader has stopped working, so that it cannot be the one to handle it.
    wait_for(lambda: process.poll() is not None or rig.lease_holder(service) != leader, PATIENCE_S, 0.02)
    seconds = rig.time_to_bind(signalled_at)
    process.wait(PATIENCE_S)
    rig.start(leader)
    rig.wait_until_electable(leader)
    time.sleep(1)  # a standby decider first reads the ledger half a second after its start
    print(f"{service} {how.name}: {seconds:.2f} s", file=sys.stderr)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=5, help="clean stops of each service")
    parser.add_argument("--crashes", type=int, default=2, help="crashes of each service")
    parser.add_argument("--lease-seconds", type=int, default=15)
    args = parser.parse_args()
    ends = [
        ("clean stop", signal.SIGTERM, args.stops, TARGET_S),
        ("crash", signal.SIGKILL, args.crashes, args.lease_seconds + TARGET_S),
    ]
    with (
        tempfile.TemporaryDirectory() as directory,
        chaos_rig(Path(directory), args.lease_seconds) as rig,
        Churn(rig.kube, rig.witness, seed=1),
    ):
        usual = statistics.median(rig.time_to_bind() for _ in range(9))
        results = [
            (service, end, [fail_over(rig, service, how) for _ in range(runs)], target_s)
            for end, how, runs, target_s in ends
            for service in SERVICES
            if runs
        ]
    print("| Leader | End | Runs | Median s | Worst s | Target s | Met |\n" + "|---" * 7 + "|")
    for service, end, times, target_s in results:
        figures = f"{len(times)} | {statistics.median(times):.2f} | {max(times):.2f} | {target_s}"
        print(f"| {service} | {end} | {figures} | {'yes' if max(times) <= target_s else 'no'} |")
    print(f"\nWith no failover, a pod was bound in {usual:.2f} s. The Lease lasts {args.lease_seconds} s.")


if __name__ == "__main__":
    main()
