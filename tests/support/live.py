"""placelog as users run it: real processes of the command line, on real servers."""

import json
import os
import signal
import subprocess
import sys

from tests.support.servers import wait_for

SERVICES = ("watcher", "decider", "binder")


def placelog(*args, env=None, check=True, stdin=None, timeout=120):
    """Run one command to its end."""
    done = subprocess.run(
        [sys.executable, "-m", "placelog", *map(str, args)],
        env=clean_environment() | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or done.returncode == 0, f"exit {done.returncode}: {done.stderr}{done.stdout}"
    return done


def clean_environment():
    """Without the developer's own cluster and stores, so that no test can reach them."""
    foreign = ("PLACELOG_", "KUBE")
    kept = {key: value for key, value in os.environ.items() if not key.startswith(foreign) or "CACHE" in key}
    return kept | {"KUBECONFIG": os.devnull}


class Installation:
    """One cluster's services. With no `log` and `db` it uses SQLite in `directory`. Settings are flags' names."""

    def __init__(self, directory, kubeconfig, cluster="default", log=None, db=None, **settings):
        self.directory = directory
        self.processes = {}
        settings |= {"kubeconfig": kubeconfig, "cluster": cluster, "log": log, "db": db, "data_dir": directory / "data"}
        self.env = {f"PLACELOG_{name.upper()}": str(value) for name, value in settings.items() if value is not None}

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for name in list(self.processes):
            self.kill(name)
        if failure:
            for path in sorted(self.directory.glob("*.log")):
                print(f"--- {path.name}\n{path.read_text()[-4000:]}")

    def start(self, command, *args, name=None, env=None):
        """Start a service. Started again under the same name, it resumes its own Lease at once."""
        name = name or command
        with open(self.directory / f"{name}.log", "a") as output:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "placelog", command, *map(str, args)],
                env=clean_environment() | {"PLACELOG_IDENTITY": name} | self.env | (env or {}),
                stdout=output,
                stderr=output,
            )
        return self

    def start_services(self):
        for service in SERVICES:
            self.start(service)
        return self

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def stop(self, name):
        """Send SIGTERM, and return the exit status."""
        self.processes[name].send_signal(signal.SIGTERM)
        status = self.processes[name].wait(30)
        del self.processes[name]
        return status

    def output(self, name):
        return (self.directory / f"{name}.log").read_text()

    def wait_for_output(self, name, text, times=1, timeout=90):
        wait_for(lambda: self.output(name).count(text) >= times, timeout)

    def run(self, *args, check=True):
        return placelog(*args, env=self.env, check=check)

    def json(self, *args, check=True):
        return json.loads(self.run(*args, "-o", "json", check=check).stdout)


def bound_pods(kube, path="/api/v1/pods"):
    """NAMESPACE/NAME to node."""
    pods = [pod for pod in kube.list(path) if pod["spec"].get("nodeName")]
    return {f"{pod['metadata']['namespace']}/{pod['metadata']['name']}": pod["spec"]["nodeName"] for pod in pods}


def wait_until_bound(kube, manifest, timeout=90):
    """Returns the node."""
    return wait_for(lambda: kube.get(manifest)["spec"].get("nodeName"), timeout)


def wait_until_unschedulable(kube, manifest, timeout=90):
    """Returns the PodScheduled condition."""

    def condition():
        conditions = kube.get(manifest)["status"].get("conditions", ())
        return next((one for one in conditions if (one["type"], one["status"]) == ("PodScheduled", "False")), None)

    return wait_for(condition, timeout)
