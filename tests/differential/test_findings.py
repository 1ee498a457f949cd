"""Answers of real kube-scheduler that random clusters turned up, held without any server."""

import json

from placelog.engine.offline import Sandbox
from placelog.model.config import Config
from placelog.model.read import read_view
from tests.support.objects import node, pod


def pending(*manifests):
    for manifest in manifests:
        manifest["metadata"]["uid"] = manifest["metadata"]["name"]
    views = [read_view(manifest["kind"], json.dumps(manifest).encode()) for manifest in manifests]
    return Sandbox(Config(), views).each().pending


def test_an_empty_spread_selector_counts_nominees_but_not_placed_pods():
    rule = {"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    new = pod("new", cpu=2, topologySpreadConstraints=[rule | {"labelSelector": {}}])
    nodes = node("big", cpu=4), node("small", cpu=1)
    nominee = pod("nominee") | {"status": {"nominatedNodeName": "big"}}
    assert pending(*nodes, pod("placed", node="big"), new) == {}
    assert "1 node(s) didn't match pod topology spread constraints" in pending(*nodes, nominee, new)["default/new"]
