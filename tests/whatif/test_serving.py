"""The real services on a ledger, asked through the command, the HTTP API and Python."""

import asyncio
import json
from pathlib import Path

import jsonschema
import pytest
from typer.testing import CliRunner

from placelog import whatif
from placelog.api.limits import MAX_WHATIF_BYTES
from placelog.cli.ask.whatif_flags import manifests
from placelog.cli.main import app
from placelog.runtime.errors import BadInput
from tests.api.hosting import serving
from tests.query.rig import running
from tests.support.objects import node, pod

EXAMPLES = Path(__file__).parents[2] / "examples"
SHOP = ("--from", EXAMPLES / "shop.yaml", "--nodes", "4x4cpu,16Gi,zones=2")


def run(*args):
    return CliRunner().invoke(app, ["whatif", *map(str, args)], catch_exceptions=False)


async def test_every_way_of_asking_foretells_what_the_running_scheduler_does(tmp_path):
    async with running(tmp_path, node("a", cpu=2)) as rig, serving(tmp_path) as api, serving(tmp_path) as replica:
        await rig.put(pod("first", cpu=2))
        for name, cpu in (("x", 2), ("y", 3), ("z", 1)):
            await rig.put(pod(name, cpu=cpu), "unschedulable")
        change = {"apply": [node("b")]}
        asked = await asyncio.to_thread(whatif.from_api(api.url).ask, changes=[change])
        await rig.add(node("b"))
        foretold = asked["answers"][0]
        assert [row["pod"] for row in foretold["placements"]] == ["default/x", "default/z"]
        for row in foretold["placements"]:
            assert (await rig.reaches(row["pod"], "bound")).node == row["node"]
        assert (await rig.reaches("default/y", "unschedulable")).uid == foretold["pending"][0]["uid"]
        await rig.stop(*list(rig.tasks))
        await asyncio.to_thread(ask_about_the_past, tmp_path, api, replica, asked, change)


def ask_about_the_past(directory, api, replica, asked, change):
    base = asked["base"]

    def post(server, base):
        return server.call("whatif", "POST", json.dumps({"base": base, "changes": [change], "questions": [{}]}))

    assert post(replica, base).json == asked == whatif.from_ledger(data_dir=directory, base=base).ask(changes=[change])
    components = api.get("/openapi.json")["components"]
    jsonschema.validate(asked, {"$ref": "#/components/schemas/WhatIfAnswers", "components": components})
    position = {key: base[key] for key in ("offset", "incarnation")}
    by_offset = post(api, position).json
    assert by_offset == post(replica, position).json and by_offset["base"]["offset"] == base["offset"]
    assert by_offset["base"]["nodes"] == post(api, {"time": base["time"]}).json["base"]["nodes"] == 1
    assert post(api, {}).json["base"]["nodes"] == 2
    for absent in ({"offset": 10**9}, {"round": 10**9}, position | {"incarnation": "x"}, base | {"offset": 0}):
        assert post(api, absent).status == 404
    assert api.call("whatif", "POST", "{").status == 400
    assert api.call("whatif", "POST", None, {"Content-Length": str(MAX_WHATIF_BYTES + 1)}).status == 413

    question = ("scale-up", "--group", "5xlike=a", "--round", base["round"], "--config", EXAMPLES / "pack.yaml")
    local, remote = (run(*question, "-o", "json", *to) for to in (("--data-dir", directory), ("--api", api.url)))
    assert local.stdout == remote.stdout and local.exit_code == remote.exit_code == 1
    assert json.loads(local.stdout)["answers"][0]["scale_up"]["add"] == {"group-1": 2}


def test_the_example_request():
    done = run("ask", EXAMPLES / "whatif.yaml", *SHOP)
    assert done.exit_code == 0 and "Room for 5 more replicas" in done.stdout and "1 node can be drained" in done.stdout
    assert "Add 4 nodes (1 of large, 3 of small) at a cost of 1.3" in done.stdout


def test_a_no_exits_1_and_bad_input_names_its_place(tmp_path):
    lost = run("lose", "--zone", "zone-a", *SHOP)
    assert lost.exit_code == 1 and "didn't match pod anti-affinity rules" in lost.stdout
    assert run("lose", "--zone", "zone-a", "--add-nodes", "2xlike=node-2", *SHOP).exit_code == 0
    with pytest.raises(BadInput, match=r'^the cluster has no node "x"$'):
        run("drain", "x", *SHOP)
    (tmp_path / "ask.yaml").write_text("questions:\n  - {}\n  - drain: {nodes: [x]}\n")
    with pytest.raises(BadInput, match=r"ask\.yaml:3: "):
        run("ask", tmp_path / "ask.yaml", *SHOP)
    (tmp_path / "pod.json").write_text(json.dumps(pod("p", cpu="lots"), indent=1))
    with pytest.raises(BadInput, match=r"pod\.json:\d\d: .*lots"):
        run("fit", tmp_path / "pod.json", *SHOP)


def test_no_secret_leaves_the_users_files(tmp_path):
    carrier = pod("p")
    carrier["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hush"}]
    carrier["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "hush"}
    (tmp_path / "all.json").write_text(json.dumps([carrier, {"kind": "Secret", "stringData": {"key": "hush"}}]))
    sent = json.dumps(manifests([str(tmp_path / "all.json")], None))
    assert "nginx" in sent and "hush" not in sent
