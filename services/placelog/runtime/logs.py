"""Log output: one line for each event, as text or JSON, with no secrets."""

import json
import logging
import sys

from placelog.runtime.errors import is_closed_socket, redact
from placelog.runtime.text import iso_time, printable


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, message = iso_time(int(record.created * 1000)), redact(record.getMessage())
        source = record.name.removeprefix("placelog.")
        trace = redact(self.formatException(record.exc_info)) if record.exc_info else ""
        if self._as_json:
            fields = {"time": time, "level": record.levelname.lower(), "source": source, "message": message}
            return json.dumps(fields | ({"traceback": trace} if trace else {}))
        return f"{time} {record.levelname:<7} {source:<7} {printable(message)}\n{trace}".rstrip()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """uvloop may finish a TLS read after we have closed the connection, and reports that as a fatal error."""
    error = record.exc_info[1] if record.exc_info else None
    return not (is_closed_socket(error) and record.getMessage().startswith("Fatal error on SSL protocol"))


def log_to_stderr(level: str, as_json: bool = False) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Lines(as_json))
    handler.addFilter(_is_worth_logging)
    # No line shows its caller, thread or process, and looking them up costs time for every pod.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("placelog").setLevel(level.upper())
