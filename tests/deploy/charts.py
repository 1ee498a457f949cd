"""Running Helm on the chart."""

import json
import subprocess

import yaml

from deploy.render import CHART, SIZES
from placelog.stack import tool
from tests.support.live import clean_environment

NAMESPACE = "placelog"
PLAIN_STORES = {"kafka": {"url": "kafka://b1:9092"}, "postgres": {"url": "postgresql://placelog@db:5432/placelog"}}
# Every optional part that needs no CRD.
EVERYTHING = SIZES["full"] | {
    "image": {"repository": "example.test:5000/placelog", "digest": "sha256:" + "0" * 64, "pullSecrets": ["pull"]},
    "kafka": {"url": "kafka://b1:9093?ca=/etc/placelog/kafka/ca.crt", "files": [{"configMap": {"name": "ca"}}]},
    "postgres": {
        "url": "postgresql://placelog@db:5432/placelog",
        "passwordSecret": {"name": "db", "key": "password"},
        "readerUrlSecret": {"name": "db", "key": "reader"},
        "files": [{"secret": {"name": "db"}}],
    },
    "cluster": "123",
    "api": {"tlsSecret": "tls"},
    "plugins": [{"name": "a", "configMap": {"name": "a"}}, {"name": "b", "persistentVolumeClaim": {"claimName": "b"}}],
    "extraEnv": [{"name": "NO_PROXY", "value": "*"}],
    "priorityClassName": "system-cluster-critical",
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
    "podAnnotations": {"owner": "platform"},
    "podIds": {"runAsUser": 1000680000, "runAsGroup": None, "fsGroup": None},
    "networkPolicy": {"metricsFrom": [], "egress": [{"to": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}]},
}


def helm(*args, values=None, check=True):
    command = [tool("helm"), *args, CHART, f"--namespace={NAMESPACE}", *(["--values=-"] if values else [])]
    environment = {key: value for key, value in clean_environment().items() if not key.startswith("HELM_")}
    done = subprocess.run(command, input=json.dumps(values), env=environment, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def render(values):
    return [one for one in yaml.safe_load_all(helm("template", "placelog", values=values).stdout) if one]


def of_kind(objects, kind):
    return {one["metadata"]["name"]: one for one in objects if one["kind"] == kind}


def restricted_namespace():
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}
