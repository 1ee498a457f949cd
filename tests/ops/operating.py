"""What an operator does: run a command, scrape a port, read the history."""

import http.client
import json
import os
from contextlib import closing
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from placelog.cli.main import app
from placelog.runtime.errors import PlacelogError
from tests.support.live import clean_environment
from tests.support.servers import wait_for


class Ran(NamedTuple):
    status: int
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def command(installation, *args):
    """Run it in this process, which saves the imports; `text` is the error's message if it ends in one."""
    env = dict.fromkeys(os.environ) | clean_environment() | installation.env
    done = CliRunner().invoke(app, list(map(str, args)), env=env)
    if isinstance(done.exception, PlacelogError):
        return Ran(done.exception.exit_status, str(done.exception))
    if done.exception and not isinstance(done.exception, SystemExit):
        raise done.exception
    return Ran(done.exit_code, done.stdout)


def ask(installation, *args):
    return command(installation, *args, "-o", "json").json


def status_when(installation, wanted, timeout=90):
    def status():
        ran = command(installation, "status", "-o", "json")
        return ran.text.startswith("{") and wanted(ran.json) and ran.json

    return wait_for(status, timeout, interval=0.3)


def history(installation):
    """Oldest first, as (pod's name, outcome)."""
    rows = ask(installation, "history", "--limit", "0")
    return [(row["pod"].partition("/")[2], row["outcome"]) for row in reversed(rows)]


def eventually(read, expected, timeout=60):
    try:
        wait_for(lambda: read() == expected, timeout, interval=0.2)
    except AssertionError:
        assert read() == expected


def get(port, path):
    """The status and the body; status 0 while nothing listens."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        try:
            connection.request("GET", path)
            response = connection.getresponse()
        except ConnectionError:
            return 0, ""
        return response.status, response.read().decode()


def samples(port):
    return [sample for family in text_string_to_metric_families(get(port, "/metrics")[1]) for sample in family.samples]


def metric(port, name, **labels):
    """The sum of the matching series, of which there must be one."""
    found = [one.value for one in samples(port) if one.name == name and labels.items() <= one.labels.items()]
    assert found, f"no series {name}{labels}"
    return sum(found)
