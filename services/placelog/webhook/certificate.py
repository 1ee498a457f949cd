"""A serving certificate that is read again when its files change."""

import logging
import ssl
from pathlib import Path

from placelog.runtime.errors import BadInput

logger = logging.getLogger("placelog.webhook")


class Certificate:
    """Serve with `context`. Bad files are refused at the start; later, the last good pair stays in use."""

    def __init__(self, chain: Path, key: Path) -> None:
        self._files = chain, key
        self._stamp = self._file_stamp()
        self.context = self._current = self._load()
        self.context.sni_callback = self._choose  # called at every handshake, with a server name or without

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object) -> None:
        if (stamp := self._file_stamp()) != self._stamp:
            self._stamp = stamp
            try:
                self._current = self._load()
                logger.info("Read the certificate %s again", self._files[0])
            except BadInput as error:
                logger.error("%s (keeping the earlier one)", error)
        connection.context = self._current

    def _file_stamp(self) -> list[tuple[int, int, int]]:
        try:
            return [(status.st_ino, status.st_mtime_ns, status.st_size) for status in map(Path.stat, self._files)]
        except OSError:
            return []

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        chain, key = self._files
        try:
            context.load_cert_chain(chain, key, password="")
        except OSError as error:
            unusable = "they are not unencrypted PEM, or do not match"
            cause = unusable if isinstance(error, ssl.SSLError) else error.strerror
            raise BadInput(f"Cannot use the certificate {chain} and the key {key}: {cause}") from None
        return context
