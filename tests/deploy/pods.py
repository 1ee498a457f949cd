"""Running a release's pods as local processes, from the Deployments that the API server holds.

Arguments, variables, files, probes and tokens are the chart's. Mount paths become directories, ports become free ones,
and listen addresses become loopback. The token comes in a kubeconfig, as nothing can be mounted under /var/run.
"""

import base64
import http.client
import os
import re
import ssl
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import yaml

from placelog.stack import free_port, tool
from tests.deploy.charts import NAMESPACE
from tests.support.live import clean_environment
from tests.support.servers import wait_for

_CORE = f"/api/v1/namespaces/{NAMESPACE}"
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments"


class Pod:
    """One container of a pod."""

    def __init__(self, apiserver, kube, directory, spec):
        self._apiserver, self._kube, self._directory, self.spec = apiserver, kube, directory, spec
        (self._container,) = spec["containers"]
        self._ports = {
            port["name"]: (str(port["containerPort"]), free_port()) for port in self._container.get("ports", ())
        }
        self._kubeconfig = apiserver.kubeconfig_for(kube.token_for(spec["serviceAccountName"], NAMESPACE))
        self._mounts = {}
        # Stands for the read-only root, so it must stay empty.
        self.root = directory / "root"
        self.root.mkdir(parents=True)
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in self._container["volumeMounts"]:
            claim = volumes[mount["name"]].get("persistentVolumeClaim")
            local = directory.parent / claim["claimName"] if claim else directory / mount["name"]
            local.mkdir(exist_ok=True)
            self._mounts[mount["mountPath"]] = local
        self.update_files()
        self.env = clean_environment() | {"KUBECONFIG": str(self._kubeconfig), "HOME": str(self.root)}
        self.env["TMPDIR"] = str(self._mounts.get("/tmp", self.root))
        self.env |= {one["name"]: self._value(one) for one in self._container.get("env", ())}
        # With no command, the image's entry point runs.
        program = [tool(*self._container["command"])] if "command" in self._container else None
        self._program = program or [Path(sys.executable).with_name("placelog")]
        command = [*self._program, *map(self._localized, self._container["args"])]
        with open(directory / "log", "w") as log:
            self.process = subprocess.Popen(command, env=self.env, cwd=self.root, stdout=log, stderr=log)

    def update_files(self):
        """As a kubelet does: write a new directory, then swap one link."""
        mounts = {mount["name"]: self._mounts[mount["mountPath"]] for mount in self._container["volumeMounts"]}
        for volume in self.spec["volumes"]:
            if volume["name"] in mounts and (files := self._files(volume)):
                mount = mounts[volume["name"]]
                version = Path(tempfile.mkdtemp(prefix="..", dir=mount))
                for name, content in files.items():
                    (version / name).write_text(self._with_credentials(content))
                    if not (mount / name).is_symlink():
                        (mount / name).symlink_to(f"..data/{name}")
                (mount / "..next").symlink_to(version.name)
                os.replace(mount / "..next", mount / "..data")

    def port(self, name):
        return self._ports[name][1]

    def get(self, port, path, scheme="HTTP", token=""):
        """The status and the body; status 0 while nothing listens."""
        address = "127.0.0.1", self._ports[port][1]
        tls = ssl.create_default_context()
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE  # as for a kubelet's probe
        secure = http.client.HTTPSConnection(*address, timeout=30, context=tls)
        with closing(secure if scheme == "HTTPS" else http.client.HTTPConnection(*address, timeout=30)) as connection:
            try:
                connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
                response = connection.getresponse()
                return response.status, response.read().decode()
            except OSError:
                return 0, ""

    def passes_probes(self):
        assert self.process.poll() is None, self.log()
        probes = [self._container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
        return all(self.get(probe["port"], probe["path"], probe["scheme"])[0] == 200 for probe in probes)

    def exec(self, *args, check=True):
        """As `kubectl exec POD -- placelog ARGS`."""
        done = subprocess.run([*self._program, *args], env=self.env, cwd=self.root, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def log(self):
        return (self._directory / "log").read_text()

    def _files(self, volume):
        files = {}
        for source in volume["projected"]["sources"] if "projected" in volume else [volume]:
            if "configMap" in source:
                files |= self._kube.get(f"{_CORE}/configmaps/{source['configMap']['name']}")["data"]
            elif "secret" in source:
                files |= self._secret(source["secret"].get("secretName") or source["secret"]["name"])
        return files

    def _secret(self, name):
        data = self._kube.get(f"{_CORE}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _with_credentials(self, content):
        if "kind: KubeSchedulerConfiguration" not in content:
            return re.sub(r"/etc/placelog/\w+", lambda found: str(self._mounts.get(found[0], found[0])), content)
        return yaml.safe_dump(yaml.safe_load(content) | {"clientConnection": {"kubeconfig": str(self._kubeconfig)}})

    def _value(self, variable):
        source = variable.get("valueFrom", {})
        if "fieldRef" in source:
            fields = {"metadata.name": self._directory.name, "metadata.namespace": NAMESPACE}
            return (fields | {"status.podIP": "127.0.0.1"})[source["fieldRef"]["fieldPath"]]
        secret = source.get("secretKeyRef")
        return self._localized(self._secret(secret["name"])[secret["key"]] if secret else variable["value"])

    def _localized(self, text):
        paths = "|".join(map(re.escape, self._mounts))
        text = re.sub(rf"(?<![^=:])({paths})(?=/|:|$)", lambda found: str(self._mounts[found[1]]), text)
        for declared, local in self._ports.values():
            text = re.sub(rf"(?<![^=]){declared}$", str(local), text)
        return text.replace("0.0.0.0", "127.0.0.1")


class Pods(dict):
    """By Deployment's name, with that of any second container after a dot. One replica of each runs."""

    def __init__(self, apiserver, kube, directory):
        self._apiserver, self._kube, self._directory = apiserver, kube, directory
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for pod in self._started:
            pod.process.kill()
            pod.process.wait()
            if failure:
                print(f"--- {pod.spec['serviceAccountName']}\n{pod.log()[-3000:]}")
        if not failure:
            assert [path for pod in self._started for path in pod.root.iterdir()] == []

    def reconcile(self):
        """Stop, start and update pods to match the Deployments."""
        deployments = [one for one in self._kube.list(DEPLOYMENTS) if one["spec"]["replicas"]]
        specs = {one["metadata"]["name"]: one["spec"]["template"]["spec"] for one in deployments}
        wanted = {
            f"{name}.{container['name']}" if place else name: spec | {"containers": [container]}
            for name, spec in specs.items()
            for place, container in enumerate(spec["containers"])
        }
        stopping = [self.pop(name) for name in list(self) if self[name].spec != wanted.get(name)]
        for pod in stopping:
            pod.process.terminate()
        for pod in stopping:
            pod.process.wait(pod.spec["terminationGracePeriodSeconds"])
        for name, spec in wanted.items():
            if name in self:
                self[name].update_files()
            else:
                self[name] = Pod(self._apiserver, self._kube, self._directory / f"{name}-{len(self._started)}", spec)
                self._started.append(self[name])

    def wait_until_ready(self, *names):
        for name in names or self:
            wait_for(self[name].passes_probes, 120, 0.2)

    def refusals(self):
        """Log lines that tell of a missing right."""
        lines = [line for pod in self._started for line in pod.log().splitlines()]
        return [line for line in lines if re.search(r"(?i)forbidden|may not|\bRBAC\b", line)]
