"""A plain HTTP client, and the OpenAPI document as a checker of answers."""

import http.client
import json
import re
import ssl
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import jsonschema

OPENAPI = json.loads((Path(__file__).parents[2] / "schemas" / "openapi.json").read_text())
ROUTES = [
    (method.upper(), path, operation)
    for path, item in OPENAPI["paths"].items()
    for method, operation in item.items()
    if path.startswith("/api/")
]


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Client(NamedTuple):
    url: str
    token: str = ""
    ca: Path | None = None

    @contextmanager
    def open(self, path, method="GET", body=None, headers=None, **query):
        """A path with no leading slash is under /api/v1."""
        where = urlsplit(self.url).netloc
        if self.ca is None:
            connection = http.client.HTTPConnection(where, timeout=90)
        else:
            context = ssl.create_default_context(cafile=self.ca)
            connection = http.client.HTTPSConnection(where, timeout=90, context=context)
        path = (path if path.startswith("/") else f"/api/v1/{path}") + (f"?{urlencode(query, True)}" if query else "")
        headers = ({"Authorization": f"Bearer {self.token}"} if self.token else {}) | (headers or {})
        with closing(connection):
            connection.request(method, path, body, headers)
            with closing(connection.getresponse()) as response:
                yield response

    def call(self, path, method="GET", body=None, headers=None, **query):
        """Of a stream, only the first batch of events."""
        with self.open(path, method, body, headers, **query) as response:
            if response.headers["Content-Type"].startswith("text/event-stream"):
                text = ""
                while "data:" not in text or not text.endswith("\n\n"):
                    text += response.read1().decode()
                return Reply(response.status, response.headers, text)
            return Reply(response.status, response.headers, response.read().decode())

    def get(self, path, **query):
        reply = self.call(path, **query)
        assert reply.status == 200, reply.text
        return reply.json


def next_event(response):
    """Its fields, with the data decoded; None at the end of the stream."""
    fields = {}
    while line := response.readline().decode():
        if line == "\n" and fields:
            return fields | {"data": json.loads(fields["data"])}
        if match := re.fullmatch(r"(\w+): (.*)\n", line):
            fields[match[1]] = match[2]
    return None


def parameters_of(operation):
    return {one["name"]: one.get("required", False) for one in operation.get("parameters", ()) if one["in"] == "query"}


def check_against_openapi(operation, reply):
    described = operation["responses"]["200" if reply.status == 200 else "default"]["content"]
    media_type = reply.headers["Content-Type"].partition(";")[0]
    value = reply.json if media_type == "application/json" else reply.text
    schema = described[media_type]["schema"] | {"components": OPENAPI["components"]}
    jsonschema.Draft202012Validator(schema).validate(value)
