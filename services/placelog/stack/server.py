"""What all servers share: a private directory, a log, and a process that never outlives its owner."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from placelog.stack.errors import StackError, last_lines

HOST = "127.0.0.1"
START_TIMEOUT_S = 180
STOP_TIMEOUT_S = 20

# The guard is told each new pid over a pipe, and acts when the pipe closes: that is, however the owner dies.
# Linux's parent-death signal would not do, as it fires when the starting thread ends.
_GUARD = """
pid=
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then kill -s "$1" "$pid"; kill -s CONT "$pid"; sleep 1; fi
rm -rf -- "$2"
"""

_port_claims: list[socket.socket] = []


def free_port() -> int:
    """A free loopback port below the range of outgoing connections, which could take it during a restart."""
    for port in random.SystemRandom().sample(range(15000, 32000), 500):
        # An abstract socket name keeps other stacks off the port for as long as this process lives.
        with socket.socket() as probe, socket.socket(socket.AF_UNIX) as claim, suppress(OSError):
            claim.bind(f"\0placelog-port-{port}")
            probe.bind((HOST, port))
            _port_claims.append(claim.dup())
            return port
    raise StackError(f"No free port on {HOST} between 15000 and 32000.")


class Server(ABC):
    """One server process. Its ports and data last until `close`, across any stops and starts."""

    name: str
    _stop_signal = signal.SIGTERM
    _kill_signal = signal.SIGKILL

    def __init__(self, parent: Path | None = None) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix=f"placelog-{self.name}-", dir=parent))
        self.log_path = self.directory / f"{self.name}.log"
        self.log_path.touch()
        self._log_start = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()
        self._closed = False
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "placelog-guard", self._kill_signal.name.removeprefix("SIG"), self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    @abstractmethod
    def _prepare(self) -> Sequence[str | Path]:
        """Fetch the program, write what it needs, and return its command line."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    def _process_options(self) -> dict[str, Any]:
        return {}

    @property
    def is_running(self) -> bool:
        process = self._process
        return process is not None and process.poll() is None

    @property
    def pid(self) -> int:
        if self._process is None:
            raise StackError(f"{self.name} is not running.")
        return self._process.pid

    def start(self) -> Self:
        """Start the server, unless it is running, and wait until it serves."""
        if not self.is_running:
            self._await_ready(self._spawn(self._prepare()))
        return self

    def stop(self) -> None:
        """Shut down cleanly, and keep the data."""
        self._end(self._stop_signal)

    def kill(self) -> None:
        """Crash the server, and keep the data."""
        self._end(self._kill_signal)

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        """End the server for good and delete its data and log."""
        with self._lock:
            self._closed = True
            self.kill()
            shutil.rmtree(self.directory, ignore_errors=True)
            self._guard.kill()
            self._guard.wait()
            if self._guard.stdin:
                self._guard.stdin.close()

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def write_file(self, name: str, content: str) -> Path:
        """Put a file that only the server's user can read, such as a key, in its directory."""
        path = self.directory / name
        path.touch(mode=0o600)
        path.write_text(content, encoding="utf-8")
        return path

    def read_log(self) -> str:
        """What the server has logged since its latest start."""
        with self.log_path.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def failure(self, what: str) -> StackError:
        return StackError(f"{self.name} {what}. Its log ends:\n{last_lines(self.read_log())}")

    def _set_up(self, command: Sequence[str | Path]) -> None:
        """Run a one-off program, such as initdb, under the same guard as the server."""
        status = self._spawn(command).wait()
        self.kill()
        if status != 0:
            raise self.failure(f"could not be set up (status {status})")

    def _spawn(self, command: Sequence[str | Path]) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise StackError(f"{self.name} is closed.")
            with self.log_path.open("ab") as log:
                self._log_start = log.tell()
                try:
                    # A session of its own keeps Ctrl-C from reaching the server before its clients.
                    self._process = subprocess.Popen(
                        command,
                        cwd=self.directory,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        start_new_session=True,
                        **self._process_options(),
                    )
                except OSError as error:
                    raise StackError(f"Cannot run {self.name}: {error}") from error
            self._tell_guard(str(self._process.pid))
            return self._process

    def _await_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self._is_ready():
            if process.poll() is not None:
                self.kill()
                raise self.failure(f"exited with status {process.returncode} while starting")
            if time.monotonic() > deadline:
                self.kill()
                raise self.failure(f"was not ready after {START_TIMEOUT_S} s")
            time.sleep(0.1)

    def _end(self, how: signal.Signals) -> None:
        with self._lock:
            if (process := self._process) is None:
                return
            process.send_signal(how)
            process.send_signal(signal.SIGCONT)  # it may have been paused
            try:
                process.wait(STOP_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            self._process = None
            self._tell_guard("")

    def _tell_guard(self, pid: str) -> None:
        if self._guard.stdin:
            with suppress(BrokenPipeError):
                self._guard.stdin.write(f"{pid}\n".encode())


def environment_without(*prefixes: str) -> dict[str, str]:
    """This process's environment, less the variables that would configure a server behind our back."""
    return {key: value for key, value in os.environ.items() if not key.startswith(prefixes)}


@contextmanager
def running(*servers: Server) -> Iterator[None]:
    """Start independent servers in parallel, and close them all on the way out."""
    with ThreadPoolExecutor(max(len(servers), 1)) as pool, ExitStack() as cleanup:
        for server in servers:
            cleanup.callback(server.close)
        for started in as_completed([pool.submit(server.start) for server in servers]):
            started.result()
        yield
