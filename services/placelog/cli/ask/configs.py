"""`placelog config show` and `diff`: the configs on record."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from placelog.cli.ask import asking
from placelog.cli.options import Format, Output, Storage
from placelog.cli.output import print_json, print_line
from placelog.cli.rows import to_the_second
from placelog.query.answers import ConfigOnRecord
from placelog.query.port import Questions
from placelog.runtime.errors import NotFound

_DIGEST = re.compile(r"[0-9a-fA-F]{1,16}")


def show(
    digest: Annotated[str, typer.Argument(help="Or its start. Default: the one in force.", show_default=False)] = "",
    at: Annotated[
        str,
        typer.Option("--at", envvar="PLACELOG_AT", help="The one in force then: a span such as 2h, or an ISO time."),
    ] = "",
    output: Output = Format.table,
    *,
    storage: Storage,
) -> None:
    """Print a config on record with every setting spelt out, in placelog's own format."""
    found = asking.ask(storage, lambda questions: questions.config(digest, at))
    if output is Format.json:
        print_json(found)
        return
    import yaml

    before = f", after {found.previous}" if found.previous else ""
    print_line(f"# Config {found.digest}, in force from {_since(found)}{before}", "dim")
    print_line("# Addresses and credentials are never on record.", "dim")
    sys.stdout.write(yaml.safe_dump(found.config, sort_keys=False))


def diff(
    old: Annotated[str, typer.Argument(help="A digest or a file. Default: the one before.", show_default=False)] = "",
    new: Annotated[str, typer.Argument(help="A digest or a file. Default: the one in force.", show_default=False)] = "",
    output: Output = Format.table,
    *,
    storage: Storage,
) -> None:
    """List the settings in which two configs differ. A file alone is compared with the config in force."""
    from placelog.query.changes.differences import settings_changed

    async def side(questions: Questions, name: str) -> ConfigOnRecord:
        return _read(name) if _is_file(name) else await questions.config(name)

    async def work(questions: Questions) -> tuple[ConfigOnRecord, ConfigOnRecord]:
        if new:
            return await side(questions, old), await side(questions, new)
        current = await questions.config()
        if _is_file(old):
            return current, _read(old)
        if not (old or current.previous):
            raise NotFound(f"config {current.digest} is the only one on record")
        return await questions.config(old or current.previous), current

    before, after = (_read(old), _read(new)) if _is_file(old) and _is_file(new) else asking.ask(storage, work)
    found = list(settings_changed(before.config, after.config))
    if output is Format.json:
        print_json({"old": before.digest, "new": after.digest, "differences": found})
        return
    names = (f"{one.digest} ({_since(one) if one.since else 'a file'})" for one in (before, after))
    print_line(f"From {' to '.join(names)}{':' if found else ', no setting differs.'}", "bold")
    for line in found:
        print_line(f"  {line}")


def _since(config: ConfigOnRecord) -> str:
    return to_the_second(config.since) + " or earlier" * config.or_earlier


def _is_file(name: str) -> bool:
    return bool(name) and (os.path.exists(name) or not _DIGEST.fullmatch(name))


def _read(file: str) -> ConfigOnRecord:
    from placelog.inputs.config import load_config
    from placelog.plugins.loading import load_plugins
    from placelog.query.changes.differences import settings_of

    config = load_plugins(load_config(file).config, named_file=Path(file))
    return ConfigOnRecord(config.digest(), "", "", settings_of(config))
