"""Extender entries. They are checked, so that a typo is named, and then reported as not honoured."""

from placelog.inputs.config.report import Remarks
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import ANY, BOOLEAN, NAME, TEXT, integer, list_of, record
from placelog.inputs.text import printable
from placelog.model.config import Config
from placelog.runtime.errors import redact

_VERBS = ("filter", "prioritize", "preempt", "bind")
_TLS_TEXTS = ("serverName", "certFile", "keyFile", "caFile", "certData", "keyData", "caData")

SHAPE = list_of(
    record(
        "urlPrefix",
        urlPrefix=NAME,
        **{f"{verb}Verb": TEXT for verb in _VERBS},
        weight=integer(),
        enableHTTPS=BOOLEAN,
        tlsConfig=record(insecure=BOOLEAN, **dict.fromkeys(_TLS_TEXTS, ANY)),
        httpTimeout=ANY,
        nodeCacheCapable=BOOLEAN,
        managedResources=list_of(record("name", name=NAME, ignoredByScheduler=BOOLEAN)),
        ignorable=BOOLEAN,
    )
)


def read(at: Cursor, remarks: Remarks) -> None:
    for extender in at:
        verbs = ", ".join(verb for verb in _VERBS if extender[f"{verb}Verb"].value) or "no verbs"
        url = extender["urlPrefix"].value
        address = printable((redact(url) if "://" in url else url.rpartition("@")[2]).partition("?")[0])
        remarks.cannot(extender, f"placelog does not call extenders, so {address} ({verbs}) would never be asked")


def apply(config: Config, remarks: Remarks) -> Config:
    """The config with the extenders that `read` put in `remarks.local.endpoints`."""
    return config
