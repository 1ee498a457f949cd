"""Choosing a log by its URL."""

import re
from pathlib import Path

from placelog.log.port import Log
from placelog.log.sqlite import SqliteLog
from placelog.model.facts import Mode
from placelog.runtime.errors import BadInput

# The name becomes part of a topic's name and of a file's.
_CLUSTER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}")


async def open_log(url: str | None, cluster: str, data_dir: Path, mode: Mode) -> Log:
    """Open the cluster's log, creating it if need be. Raises BadInput, or Unavailable, which is worth retrying."""
    if not _CLUSTER_NAME.fullmatch(cluster):
        raise BadInput(
            f"Bad cluster name {cluster[:220]!r}: use up to 200 letters, digits, dots, dashes and underscores, "
            "starting with a letter or digit."
        )
    if not url:
        return await opened(SqliteLog(data_dir / f"{cluster}.log.sqlite", mode))

    from placelog.log.kafka.url import parse_url

    settings = parse_url(url)

    from placelog.log.kafka.log import KafkaLog  # importing aiokafka is not free

    return await opened(KafkaLog(settings, f"placelog.{cluster}", mode))


async def opened(log: Log) -> Log:
    """The log once it has answered. It is closed if it does not."""
    try:
        await log.bounds()
    except BaseException:
        await log.close()
        raise
    return log
