"""Putting a what-if request to files, a ledger or a server."""

import asyncio
import re
from contextlib import aclosing
from pathlib import Path

import msgspec

from placelog.cli import remote
from placelog.cli.ask.whatif_flags import Changes, Json, Start
from placelog.cli.options import Storage
from placelog.inputs.config import MAX_CONFIG_BYTES
from placelog.inputs.documents import Cursor, Source
from placelog.inputs.text import MIB, read_text, source_name
from placelog.runtime.errors import BadInput
from placelog.sim.whatif.answers import Answers
from placelog.sim.whatif.request import SOURCE, check_request, parse_request

_MAX_FILE_BYTES = 64 * MIB
_PLACE = re.compile(rf"^{SOURCE}:\d+: ")
_PATH = re.compile(r"^(?:base|changes|questions)(?:\[\d+\])?(?:[\w\[\].]*\.)?(\w*)(?:\[\d+\])?: ")
_TELLING_KEYS = ("count", "max", "cost", "limit", "max_moves", "round", "name", "goal")


def ask_one(question: Json, start: Start, changes: Changes, storage: Storage) -> Answers:
    """The request is made from flags, so its lines and paths would mean nothing to the user."""
    try:
        return _ask(Cursor({"questions": [question]}, Source(SOURCE, lambda: iter(())), ()), start, changes, storage)
    except BadInput as error:
        message = _PLACE.sub("", str(error))
        raise BadInput(_PATH.sub(lambda path: f"{path[1]}: " * (path[1] in _TELLING_KEYS), message)) from None


def ask_file(path: str, start: Start, changes: Changes, storage: Storage) -> Answers:
    request = parse_request(read_text(path, _MAX_FILE_BYTES).encode(), source_name(path))
    try:
        return _ask(request, start, changes, storage)
    except BadInput as error:
        raise BadInput(_PLACE.sub(lambda _: f"{source_name(path)}: ", str(error))) from None


def _ask(given: Cursor, start: Start, changes: Changes, storage: Storage) -> Answers:
    parts = {"base": start.base() or given["base"].value, "changes": [*given["changes"].get(()), *changes.listed()]}
    request = check_request(given.holding(given.value | parts))
    if not start.is_files and (server := remote.chosen.get()) is not None:
        return asyncio.run(_ask_server(server, request.value, changes.config))
    from placelog.sim.whatif import bases
    from placelog.sim.whatif.answering import answer

    if start.is_files:
        bases.refuse_base(request)
        return answer(bases.from_files(start.from_files or (), start.made_up or (), changes.config), request)
    config = bases.trusted_config(changes.config)

    async def from_ledger() -> Answers:
        async with storage.ledger() as ledger:
            return answer(await bases.Bases(ledger).origin(request["base"]), request, config=config)

    return asyncio.run(from_ledger())


async def _ask_server(server: remote.Remote, request: Json, config: Path | None) -> Answers:
    if config is not None:
        request = request | {"changes": [{"config": read_text(config, MAX_CONFIG_BYTES)}, *request["changes"]]}
    async with aclosing(server.connect()) as questions:
        try:
            return await questions.call("whatif", {}, Answers, msgspec.json.encode(request))
        except BadInput as error:
            raise BadInput(str(error).replace("<config>", str(config or "<config>"))) from None
