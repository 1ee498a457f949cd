"""Connections to Kafka's brokers, and their failures in plain words.

The log uses aiokafka's connections, requests and record codecs, and not its producer and consumer: those create
missing topics, retry with no deadline, cannot see a topic's id, and report a wrong password as a lost connection.
"""

import asyncio
import logging
import os
import socket
import ssl
from typing import Any

from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import create_conn

from placelog.log.kafka.url import Address, Settings
from placelog.runtime.errors import BadInput, Unavailable, is_closed_socket

ANSWER_S = 5.0
_IDLE_MS = 180_000  # cloud load balancers silently drop connections after four minutes

# Every failure reaches the caller, who reports it once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


class Transient(Unavailable):
    """Likely to pass once we have asked again where the topic is."""


class Unreachable(Transient):
    """The broker gave no answer at all."""


class _Token(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, token: str | None) -> None:
        self._token = token

    async def token(self) -> str | None:
        return self._token


def _raise_if_a_bug(error: Exception) -> None:
    if isinstance(error, RuntimeError) and not isinstance(error, errors.KafkaError) and not is_closed_socket(error):
        raise error


class Brokers:
    """A broker answers a connection's requests in turn, so each request has one to itself: a waiting read delays
    no write."""

    def __init__(self, settings: Settings) -> None:
        self.seeds = settings.brokers
        self.name = f"Kafka at {','.join(map(str, self.seeds))}"
        self._settings = settings
        self._idle: dict[Address, list[Any]] = {}
        self._closed = False

    async def send(self, address: Address, request: Any, wait_s: float = 0.0) -> Any:
        """`wait_s` is how long the request asks the broker to hold it."""
        connection = await self._connection(address)
        answered = False
        try:
            async with asyncio.timeout(wait_s + ANSWER_S):
                response = await connection.send(request)
            answered = True
        except (NotImplementedError, errors.IncompatibleBrokerVersion):
            raise BadInput(f"{self.name} does not speak the protocol of Kafka 2.8 or later.") from None
        except (OSError, RuntimeError) as error:  # a KafkaError is a RuntimeError
            _raise_if_a_bug(error)
            self._drop_idle(address)  # they are likely to be as dead as this one
            cause = "did not answer in time" if isinstance(error, TimeoutError) else "dropped the connection"
            hint = "" if self._settings.sasl else ", and whether it needs the URL option sasl"
            raise Unreachable(f"Kafka at {address} {cause}. Check the broker's health{hint}.") from None
        finally:
            if answered and not self._closed:
                self._idle.setdefault(address, []).append(connection)
            else:
                connection.close()
        return response

    def refusal(self, code: int, action: str, right: str) -> Unavailable:
        """The error for a code in a response."""
        error = errors.for_code(code)
        if error in (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError):
            return Unavailable(f"{self.name} does not allow us to {action}. Grant the {right} right on the topic.")
        if error is errors.IllegalSaslStateError:  # aiokafka misses a refused token, so the next request is told
            return self._rejection(self.name)
        name = getattr(error, "message", None) if error is not errors.UnknownError else None
        kind = Transient if error.retriable or error is errors.UnknownError else Unavailable
        return kind(f"{self.name} could not {action}: {name or f'error {code}'}. Check the brokers and the topic.")

    def close(self) -> None:
        self._closed = True
        for address in list(self._idle):
            self._drop_idle(address)

    def _drop_idle(self, address: Address) -> None:
        for connection in self._idle.pop(address, []):
            connection.close()

    async def _connection(self, address: Address) -> Any:
        if self._closed:
            raise Unavailable(f"The connection to {self.name} is closed.")
        idle = self._idle.get(address, [])
        while idle:
            if (connection := idle.pop()).connected():
                return connection
            connection.close()
        settings = self._settings
        try:
            secret, tls = settings.secret(), settings.tls_context()
        except BadInput as error:  # the files were good at the start, and may be in mid-rotation
            raise Unavailable(str(error)) from None
        try:
            async with asyncio.timeout(ANSWER_S):
                return await create_conn(
                    address.host,
                    address.port,
                    client_id="placelog",
                    max_idle_ms=_IDLE_MS,
                    security_protocol=("SASL_" if settings.sasl else "") + ("SSL" if tls else "PLAINTEXT"),
                    ssl_context=tls,
                    sasl_mechanism=settings.sasl,
                    sasl_plain_username=settings.user,
                    sasl_plain_password=secret,
                    sasl_oauth_token_provider=_Token(secret),
                )
        except (OSError, ValueError, RuntimeError) as error:
            _raise_if_a_bug(error)
            raise self._explain(address, error) from None

    def _rejection(self, who: str) -> Unavailable:
        return Unavailable(f"{who} rejected our credentials. Check that they are current, and meant for this cluster.")

    def _explain(self, address: Address, error: Exception) -> Unavailable:
        sasl = (self._settings.sasl or "").lower()
        if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
            return Unavailable(f"Kafka at {address} does not offer sasl={sasl}. Check the port and the mechanism.")
        if isinstance(error, errors.BrokerResponseError | ValueError) and not isinstance(error, OSError) and sasl:
            return self._rejection(f"Kafka at {address}")
        advice = "Check that it is running, and that the address is right and reachable from here."
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
            advice = "Give its authority with the URL option ca."
        elif isinstance(error, socket.gaierror):
            cause = "its name does not resolve"
        elif isinstance(error, TimeoutError):
            cause = f"no answer after {ANSWER_S:.0f} s"
        elif isinstance(error, ssl.SSLError | ConnectionResetError) or not isinstance(error, OSError):
            cause = "it broke off the handshake"
            advice = "Check that the URL options tls, cert and sasl fit this port."
        else:
            cause = os.strerror(error.errno).lower() if error.errno else "no connection"
        if address not in self.seeds:
            advice += " This address comes from the brokers' advertised.listeners."
        return Unreachable(f"Cannot reach Kafka at {address}: {cause}. {advice}")
