"""How to reach an extender. This never enters the log."""

from dataclasses import dataclass, field

from placelog.model.extenders import Extender, Verb


@dataclass(frozen=True)
class Tls:
    """Data is PEM, and wins over the file of the same kind."""

    insecure: bool = False
    server_name: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_data: bytes = field(default=b"", repr=False)
    cert_data: bytes = field(default=b"", repr=False)
    key_data: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class Endpoint:
    extender: Extender
    url: str = field(default="", repr=False)  # the prefix, with no user, password or trailing slash
    paths: tuple[tuple[Verb, str], ...] = ()
    timeout_s: float = 5.0
    node_cache_capable: bool = False
    ignored_resources: tuple[str, ...] = ()
    tls: Tls = Tls()
    login: tuple[str, str] | None = field(default=None, repr=False)  # user and password

    def url_of(self, verb: Verb) -> str:
        return f"{self.url}/{dict(self.paths)[verb]}"

    def shown_url_of(self, verb: Verb) -> str:
        """A query may hold a token."""
        return self.url_of(verb).partition("?")[0]
