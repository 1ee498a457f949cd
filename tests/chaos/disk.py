"""Taking away a server's disk space, and giving it back."""

import errno
import resource
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

from tests.support.servers import wait_for

# The pipe closes however its owner ends, so the mount never outlives it.
_UNMOUNTER = 'read -r _; umount --lazy "$1"'


class Tmpfs:
    """A small file system under the data of a server that has not started yet. Raises PermissionError if refused."""

    method = "a tmpfs filled to its last block"

    def __init__(self, server, megabytes=768):
        self._server, self._path = server, server.directory / "data"
        self._path.mkdir(mode=0o700)
        owner = server.directory.stat()
        options = f"size={megabytes}m,mode=0700,uid={owner.st_uid},gid={owner.st_gid}"
        done = subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", self._path], capture_output=True)
        if done.returncode:
            self._path.rmdir()
            raise PermissionError(done.stderr.decode().splitlines()[0])
        self._unmounter = subprocess.Popen(
            ["/bin/sh", "-c", _UNMOUNTER, "unmounter", self._path], stdin=subprocess.PIPE, start_new_session=True
        )

    def close(self):
        self._server.kill()
        self._unmounter.stdin.close()
        self._unmounter.wait()

    @contextmanager
    def full(self):
        """Entered once the server has failed to write."""
        ballast, complaints = self._path / "ballast", self._complaints()

        def has_failed():
            with ballast.open("ab", buffering=0) as file:  # again each time, as the server may free some space
                try:
                    while file.write(bytes(1 << 20)):
                        pass
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
            return self._complaints() > complaints or not self._server.is_running

        try:
            wait_for(has_failed, 180, 0.3)
            yield
        finally:
            ballast.unlink()

    def _complaints(self):
        log = self._server.log_path.read_bytes()
        # Java reports a full disk under a mapped file as a fault in memory access.
        return log.count(b"No space left on device") + log.count(b"unsafe memory access")


class FileSizeLimit:
    """For users who may not mount: the server's writes fail with EFBIG rather than ENOSPC."""

    method = "a file-size limit of zero on the server"

    def __init__(self, server):
        self._server = server

    def close(self):
        pass

    @contextmanager
    def full(self):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        self._limit((0, usual[1]))
        try:
            time.sleep(3)  # the server cannot write its log either, so there is no complaint to wait for
            yield
        finally:
            self._limit(usual)

    def _limit(self, limits):
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            resource.prlimit(self._server.pid, resource.RLIMIT_FSIZE, limits)
            for child in psutil.Process(self._server.pid).children(recursive=True):
                with suppress(ProcessLookupError):
                    resource.prlimit(child.pid, resource.RLIMIT_FSIZE, limits)
