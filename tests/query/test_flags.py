import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
import typer
from typer.testing import CliRunner

from placelog.cli.main import app
from placelog.runtime.errors import BadInput, Damaged


def run(directory, args, **variables):
    env = {f"PLACELOG_{name.upper()}": value for name, value in variables.items()}
    return CliRunner().invoke(app, [*args.split(), "--data-dir", str(directory)], env=env, catch_exceptions=False)


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


def test_every_flag_has_a_variable_and_the_storage_flags_come_together():
    stored = []
    for command in commands(typer.main.get_command(app)):
        options = {one.opts[0]: one.envvar for one in command.params if one.param_type_name == "option"}
        assert all(variable.startswith("PLACELOG_") for variable in options.values())
        if "--db" in options:
            assert options.keys() >= {"--log", "--cluster", "--data-dir"}, command.name
            stored.append(command.name)
    assert {"why", "history", "api", "report", "run"} <= set(stored)


def test_help_orders_its_panels_and_shows_no_value_for_a_switch():
    pages = [CliRunner().invoke(app, [*args.split(), "--help"]).stdout for args in ("", "why", "shadow report")]
    assert re.findall(r"─ ([A-Z][a-z ]+) ─", pages[0]) == ["Options", "Run", "Ask", "The record", "Offline", "Operate"]
    assert not any("<bool>" in page for page in pages)


@pytest.mark.parametrize(
    ("args", "variables"),
    [
        ("why shop/web-1", {"namespace": "vault"}),
        ("history shop/web-1", {"namespace": "vault", "pod": "other"}),
        ("why shop/web-1 --all-nodes", {"node": "a"}),
        ("why shop/web-1 --node a", {"all_nodes": "true"}),
        ("timeline shop/web-1", {"node": "a", "since": "2h", "limit": "0"}),
        ("timeline --node c", {"namespace": "shop", "limit": "0"}),
        ("replay --verify", {"replay_config": "absent.yaml"}),
    ],
)
def test_a_variable_gives_way_to_what_is_typed(scene_dir, args, variables):
    done = run(scene_dir, f"{args} -o json", **variables)
    assert done.exit_code == 0 and json.loads(done.stdout)


def test_a_variable_holds_where_nothing_typed_rivals_it(scene_dir):
    for name in ("big", "pod/big"):
        answer = json.loads(run(scene_dir, f"why {name} -o json", namespace="shop", node="a").stdout)
        assert (answer["pod"], [one["node"] for one in answer["node_table"]["nodes"]]) == ("shop/big", ["a"])


def test_verifying_uses_the_database_when_variables_name_a_server_too(scene_dir):
    env = {"PLACELOG_API": "not a URL", "PLACELOG_DB": f"sqlite:///{scene_dir}/ledger.db"}
    assert "0 mismatches" in CliRunner().invoke(app, ["replay", "--verify"], env=env, catch_exceptions=False).stdout


def test_history_refuses_two_pods(scene_dir):
    with pytest.raises(BadInput, match="different pods"):
        run(scene_dir, "history shop/big --pod shop/web-1")


def test_export_never_replaces_the_ledger(scene_dir, tmp_path):
    copy = shutil.copytree(scene_dir, tmp_path / "copy")
    with pytest.raises(BadInput, match="SQLite database"):
        run(copy, f"export {copy}/ledger.db --force")
    assert run(copy, "replay").exit_code == 0


@pytest.mark.parametrize(
    ("damage", "args"),
    [
        ("clusters SET last_round = 'x'", "replay"),
        ("clusters SET first_round = 'x'", "prune --before now"),
        ("pods SET labels = 'x'", "why shop/web-1"),
        ("decisions SET time_ms = 9000000000000000000", "history"),
        ("services SET beat_ms = 'x'", "status"),
    ],
)
def test_a_damaged_row_is_named_without_a_traceback(scene_dir, tmp_path, damage, args):
    copy = shutil.copytree(scene_dir, tmp_path / "copy")
    with closing(sqlite3.connect(copy / "ledger.db")) as database, database:
        database.execute(f"UPDATE placelog_{damage}")
    with pytest.raises(Damaged, match="altered or damaged"):
        run(copy, args)
