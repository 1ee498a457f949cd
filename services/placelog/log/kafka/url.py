"""Kafka URLs: kafka://[USER[:PASSWORD]@]HOST:PORT[,HOST:PORT...][?OPTION=VALUE&...]"""

import difflib
import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from placelog.runtime.errors import BadInput
from placelog.runtime.tls import client_context

_FORM = "kafka://HOST:PORT[,HOST:PORT...]"
_OPTIONS = ("tls", "ca", "cert", "key", "sasl", "password_file", "token_file", "oauth_extensions")
_MECHANISMS = ("plain", "scram-sha-256", "scram-sha-512", "oauthbearer")
_HOST = r"[A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*\.?"
_EXTENSION = re.compile(r"(?!auth=)([A-Za-z]+)=([!-~]+)")  # RFC 7628
_ADDRESS = re.compile(rf"(?:\[([0-9A-Fa-f:.]+)\]|({_HOST}))(?::([0-9]{{1,5}}))?")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Settings:
    """Files are read when they are needed, so they may rotate."""

    brokers: tuple[Address, ...]
    tls: bool = False
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    sasl: str | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    secret_file: str | None = None
    oauth_extensions: tuple[tuple[str, str], ...] = ()

    def file_times(self) -> list[float]:
        """Of the files that one of aiokafka's clients reads only once. It asks for a token each time."""
        paths = (self.ca, self.cert, self.key, self.secret_file if self.user else None)
        return [os.path.getmtime(path) for path in paths if path and os.path.exists(path)]

    def secret(self) -> str | None:
        """The password or token."""
        if self.secret_file is None:
            return self.password
        try:
            secret = Path(self.secret_file).read_text(encoding="utf-8-sig").strip("\r\n")
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8 text")
            raise BadInput(f"Cannot read Kafka's credentials from {self.secret_file}: {cause}.") from None
        if not secret:
            raise BadInput(f"Cannot read Kafka's credentials from {self.secret_file}: it is empty.")
        return secret

    def tls_context(self) -> ssl.SSLContext | None:
        if not self.tls:
            return None
        ca, cert, key = (Path(name) if name else None for name in (self.ca, self.cert, self.key))
        try:
            return client_context(ca, cert, key)
        except BadInput as error:
            raise _bad(f"cannot use ca, cert or key: {error}") from None


def parse_url(url: str, flag: str = "--log") -> Settings:
    """Errors quote only what cannot be part of a password."""
    try:
        return _parse(url)
    except BadInput as error:
        raise BadInput(str(error).replace("--log", flag, 1)) from None


def _parse(url: str) -> Settings:
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower() != "kafka" or not rest:
        raise _bad(f"write {_FORM}, or leave --log out to use SQLite")
    authority, _, query = rest.partition("?")
    if "@" in query:
        raise _bad("write ? as %3F in a password, and @ as %40 in an option")
    user_info, _, hosts = authority.rpartition("@")
    user, _, password = (unquote(part) for part in user_info.partition(":"))
    brokers = tuple(_address(text, number) for number, text in enumerate(hosts.removesuffix("/").split(","), 1))
    options = _options(query)

    uses_files = any(name in options for name in ("ca", "cert", "key"))
    tls = options.get("tls", str(uses_files)).lower()
    if tls not in ("true", "false"):
        raise _bad("tls must be true or false")
    if tls == "false" and uses_files:
        raise _bad("ca, cert and key cannot go with tls=false")
    if "key" in options and "cert" not in options:
        raise _bad("key needs cert")
    settings = Settings(
        brokers,
        tls == "true",
        options.get("ca"),
        options.get("cert"),
        options.get("key"),
        _mechanism(options, user, password),
        user or None,
        password or None,
        options.get("password_file") or options.get("token_file"),
        _extensions(options),
    )
    settings.secret()
    settings.tls_context()
    return settings


def _address(text: str, number: int) -> Address:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or not 0 < (port := int(match[3] or 9092)) < 65536:
        raise _bad(f"broker {number} is not HOST:PORT; write {_FORM}, with no path")
    return Address(match[1] or match[2], port)


def _options(query: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        name, _, value = (unquote(part) for part in pair.partition("="))
        if name not in _OPTIONS:
            nearest = difflib.get_close_matches(name.lower().replace("ssl", "tls"), _OPTIONS, 1, cutoff=0)[0]
            raise _bad(f"unknown option {name[:40]!r}; did you mean {nearest}? The options are {', '.join(_OPTIONS)}")
        if not value or name in options:
            raise _bad(f"give {name} once, with a value")
        options[name] = value
    return options


def _mechanism(options: dict[str, str], user: str, password: str) -> str | None:
    sasl = options.get("sasl", "").lower()
    secrets = bool(password) + ("password_file" in options)
    if not sasl:
        if user or secrets or "token_file" in options:
            raise _bad(f"credentials need the option sasl, one of {', '.join(_MECHANISMS)}")
        return None
    if sasl not in _MECHANISMS:
        raise _bad(f"sasl must be one of {', '.join(_MECHANISMS)}")
    if sasl == "oauthbearer":
        if "token_file" not in options or user or secrets:
            raise _bad("with sasl=oauthbearer, give token_file and no user or password")
    elif not user or secrets != 1 or "token_file" in options:
        raise _bad(f"sasl={sasl} takes a user, and either a password or password_file")
    return sasl.upper()


def _extensions(options: dict[str, str]) -> tuple[tuple[str, str], ...]:
    if "oauth_extensions" not in options:
        return ()
    pairs = [_EXTENSION.fullmatch(pair) for pair in options["oauth_extensions"].split(",")]
    if not all(pairs) or "token_file" not in options:
        raise _bad("write oauth_extensions=NAME=VALUE[,NAME=VALUE...], with sasl=oauthbearer")
    return tuple((pair[1], pair[2]) for pair in pairs if pair)


def _bad(cause: str) -> BadInput:
    return BadInput(f"Bad --log URL: {cause}.")
