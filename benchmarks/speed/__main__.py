"""Drain pending pods onto empty nodes with real kube-scheduler and with placelog, in turn.

Every drain starts from a copy of the same etcd data, under a freshly started API server.
"""

import argparse
import shutil
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.speed import workloads
from benchmarks.speed.contenders import CONTENDERS, PEER
from benchmarks.speed.measure import Drain, drain
from placelog.stack import ApiServer


def save(apiserver, name):
    with stopped(apiserver) as data:
        shutil.copytree(data, data.with_name(name))


def load(apiserver, name):
    with stopped(apiserver) as data:
        shutil.rmtree(data)
        shutil.copytree(data.with_name(name), data)


@contextmanager
def stopped(apiserver):
    apiserver.kill()
    apiserver.etcd.stop()
    yield apiserver.etcd.directory / "data"
    apiserver.start()


def report(results):
    print(
        "| Workload | Scheduler | Pods/s (range) | vs peer | CPU ms/pod | vs peer | Stores' CPU | API server's CPU "
        "| Peak MiB | Start-up s | Events |\n|" + "---|" * 11
    )
    medians = {key: Drain(*map(statistics.median, zip(*runs, strict=True))) for key, runs in results.items()}
    for (workload, name), mid in medians.items():
        peer, rates = medians.get((workload, PEER)), [run.pods_per_s for run in results[workload, name]]
        speed, cost = (f"{mid[at] / peer[at]:.2f}x" if peer else "" for at in (0, 1))
        print(
            f"| {workload} | {name} | {mid.pods_per_s:.0f} ({min(rates):.0f}-{max(rates):.0f}) | {speed} "
            f"| {mid.cpu_ms:.1f} | {cost} | {mid.store_cpu_ms:.1f} | {mid.server_cpu_ms:.1f} "
            f"| {mid.peak_mib:.0f} | {mid.startup_s:.1f} | {mid.events:.0f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=3)
    usual = ["basic", "spread", "anti-affinity"]
    parser.add_argument("--workloads", nargs="+", choices=workloads.WORKLOADS, default=usual)
    parser.add_argument("--schedulers", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    args = parser.parse_args()

    results = {}
    # Without that admission plugin a new node is untainted, which halves the requests needed to load the nodes.
    with ApiServer(["--disable-admission-plugins=TaintNodesByCondition"]) as apiserver:
        create(apiserver, workloads.nodes(args.nodes))
        save(apiserver, "nodes")
        for index, workload in enumerate(args.workloads):
            if index:
                load(apiserver, "nodes")
            create(apiserver, workloads.WORKLOADS[workload](args.pods))
            save(apiserver, workload)
            for turn, name in enumerate(args.schedulers * args.runs):
                if turn:
                    load(apiserver, workload)
                result = drain(apiserver, CONTENDERS[name], args.pods)
                results.setdefault((workload, name), []).append(result)
                print(
                    workload, name, *(f"{key}={value:.1f}" for key, value in result._asdict().items()), file=sys.stderr
                )
    report(results)


def create(apiserver, manifests):
    with apiserver.client() as kube, ThreadPoolExecutor(8) as pool:
        list(pool.map(kube.create, manifests))


if __name__ == "__main__":
    main()
