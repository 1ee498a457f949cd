"""`placelog config`: what a config file will do."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from placelog.cli.options import Format, Output
from placelog.cli.output import print_json, print_line

if TYPE_CHECKING:
    from placelog.extender_client.probe import Probe
    from placelog.inputs.config import LoadedConfig
    from placelog.model.endpoints import Endpoint
    from placelog.model.extenders import Extender

app = typer.Typer(help="Check a config file, or read the configs on record.", no_args_is_help=True)


@app.command()
def check(
    file: Annotated[
        str,
        typer.Argument(
            envvar="PLACELOG_CONFIG",
            help="placelog's config, a KubeSchedulerConfiguration or a Policy; - is stdin.",
            show_default=False,
        ),
    ],
    probe: Annotated[
        bool,
        typer.Option(
            "--probe", envvar="PLACELOG_PROBE", help="Send each extender's filter and prioritize a made-up pod."
        ),
    ] = False,
    output: Output = Format.table,
) -> None:
    """Say what a config will do and what placelog cannot honour. Connects to nothing without --probe.

    Exits 1 if something cannot be honoured or a probe fails, and 2 if the file is wrong.
    """
    from placelog.inputs.config import load_config
    from placelog.inputs.config.summary import as_own_format
    from placelog.plugins.loading import load_plugins

    loaded = load_config(file)
    loaded = replace(loaded, config=load_plugins(loaded.config, named_file=Path(file)))
    probes = _probed(loaded) if probe else []
    if output is Format.json:
        print_json(
            {
                "file": loaded.source,
                "format": loaded.format,
                "digest": loaded.config.digest(),
                "config": as_own_format(loaded.config),
                "notes": loaded.notes,
                "unhonoured": loaded.unhonoured,
                "extenders": [_extender(endpoint) for endpoint in loaded.local.endpoints],
            }
            | ({"probes": probes} if probe else {})
        )
    else:
        for line, style in _report(loaded, probes if probe else None):
            print_line(line, style)
    if loaded.unhonoured or not all(one.ok for one in probes):
        raise typer.Exit(1)


def _probed(loaded: "LoadedConfig") -> list["Probe"]:
    import asyncio

    from placelog.extender_client.probe import probe

    return asyncio.run(probe(loaded.local.endpoints))


def _extender(endpoint: "Endpoint") -> dict[str, object]:
    extender = endpoint.extender
    return {
        "name": extender.name,
        "verbs": {verb: endpoint.shown_url_of(verb) for verb in extender.verbs},
        "weight": extender.weight,
        "managedResources": extender.managed_resources,
        "ignorable": extender.ignorable,
        "nodeCacheCapable": endpoint.node_cache_capable,
        "timeoutSeconds": endpoint.timeout_s,
    }


def _extender_section(endpoint: "Endpoint") -> tuple[str, list[tuple[str, str]]]:
    extender = endpoint.extender
    rows: dict[str, str] = {verb: endpoint.shown_url_of(verb) for verb in extender.verbs}
    rows |= {
        "weight": str(extender.weight) if "prioritize" in extender.verbs else "",
        "pods": f"those that request {' or '.join(extender.managed_resources)}"
        if extender.managed_resources
        else "all",
        "is sent": "node names" if endpoint.node_cache_capable else "whole nodes",
        "timeout": f"{endpoint.timeout_s:g} s",
        "if it fails": _on_failure(extender),
        "TLS": "its certificate is NOT checked" if endpoint.url.startswith("https:") and endpoint.tls.insecure else "",
    }
    return f"Extender {extender.name}", [row for row in rows.items() if row[1]]


def _on_failure(extender: "Extender") -> str:
    fatal = [verb for verb in extender.verbs if verb == "bind" or (verb != "prioritize" and not extender.ignorable)]
    if not fatal:
        return "it is passed over"
    waits = "the pod waits, and is tried again"
    return waits if len(fatal) == len(extender.verbs) else f"at {' or '.join(fatal)}, {waits}; else it is passed over"


def _report(loaded: "LoadedConfig", probes: list["Probe"] | None) -> Iterator[tuple[str, str]]:
    from placelog.inputs.config import scale_up
    from placelog.inputs.config.summary import describe

    yield f"{loaded.source}: {loaded.format} format, digest {loaded.config.digest()}", ""
    sections = [*describe(loaded.config), *map(_extender_section, loaded.local.endpoints)]
    if sources := loaded.local.load_sources:
        sections.append(("Load samples", [(one.metric, f"{one.where}, every {one.interval_s} s") for one in sources]))
    if loaded.local.scale_up:
        sections.append(scale_up.describe(loaded.local.scale_up))
    if kinds := loaded.local.workload_kinds:
        templates = (", ".join(f"{at.each}[].{at.template}".removeprefix("[].") for at in one.pods) for one in kinds)
        sections.append(
            ("Workload kinds", [(one.kind, own or "no pods") for one, own in zip(kinds, templates, strict=True)])
        )
    for heading, rows in sections:
        yield from (("", ""), (heading, "bold"))
        width = max(len(label) for label, _ in rows)
        yield from ((f"  {label:<{width}}  {text}", "") for label, text in rows)
    for heading, style, remarks in (
        ("No effect here", "bold", loaded.notes),
        ("Cannot be honoured", "bold red", loaded.unhonoured),
    ):
        if remarks:
            yield from (("", ""), (heading, style))
            yield from ((f"  line {remark}", "") for remark in remarks)
    if probes is not None:
        yield from (("", ""), ("Probes" if probes else "No extender has a filter or prioritize verb to probe", "bold"))
        for one in probes:
            yield (
                f"  {'ok' if one.ok else 'FAILED':<6}  {one.verb} at {one.url}: {one.message}",
                "" if one.ok else "red",
            )
    yield "", ""
    if loaded.unhonoured:
        yield "placelog will not start with this config.", ""
    elif failed := sum(not one.ok for one in probes or ()):
        yield f"placelog can start with this config, but {failed} of its probes failed.", ""
    else:
        yield "placelog can run with this config.", ""
