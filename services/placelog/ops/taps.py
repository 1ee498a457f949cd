"""Wrappers that report the calls made through a port, so that the services need know nothing of metrics."""

import inspect
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, TypeVar, cast

from placelog.runtime.errors import Unavailable

logger = logging.getLogger("placelog.metrics")

Port = TypeVar("Port")
# Given the method's name, its arguments by name, and its result or the Unavailable that it raised.
Listener = Callable[[str, Mapping[str, Any], Any], None]


def tap(port: Port, listener: Listener, streams: bool = True) -> Port:
    """With `streams`, each item of an async generator counts as a result."""
    return cast(Port, _Tap(port, listener, streams))


class _Tap:
    def __init__(self, port: object, listener: Listener, streams: bool) -> None:
        self._port, self._listener, self._streams = port, listener, streams
        self._complained = False

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._port, name)
        is_stream = self._streams and inspect.isasyncgenfunction(method)
        if not is_stream and not inspect.iscoroutinefunction(method):
            return method
        parameters = list(inspect.signature(method).parameters)

        def report(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
            try:
                self._listener(name, dict(zip(parameters, args, strict=False)) | kwargs, result)
            except Exception:  # a fault in counting must not stop scheduling
                if not self._complained:
                    logger.exception("Could not count a call of %s; the metrics are incomplete", name)
                self._complained = True

        async def call(*args: Any, **kwargs: Any) -> Any:
            try:
                result = await method(*args, **kwargs)
            except Unavailable as error:
                report(args, kwargs, error)
                raise
            report(args, kwargs, result)
            return result

        async def stream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            try:
                async for item in method(*args, **kwargs):
                    report(args, kwargs, item)
                    yield item
            except Unavailable as error:
                report(args, kwargs, error)
                raise

        setattr(self, name, stream if is_stream else call)
        return getattr(self, name)
