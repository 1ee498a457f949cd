"""A watcher that loses its Lease closes every watch, and uvloop may then finish a read on one."""

import subprocess
import sys

PROGRAM = """
import logging
from placelog.runtime.logs import log_to_stderr

log_to_stderr("info")
closed = RuntimeError("unable to perform operation on <TCPTransport closed=True>; the handler is closed")
logging.getLogger("asyncio").error("Fatal error on SSL protocol\\\\nlate read", exc_info=closed)
logging.getLogger("asyncio").error("Fatal error on SSL protocol\\\\nanother cause", exc_info=RuntimeError("odd"))
logging.getLogger("asyncio").error("Task exception was never retrieved", exc_info=closed)
"""


def test_only_a_late_tls_read_is_left_out_of_the_log():
    log = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stderr
    assert "late read" not in log
    assert "another cause" in log
    assert "never retrieved" in log
