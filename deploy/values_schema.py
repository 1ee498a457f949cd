"""The source of chart/values.schema.json. Rules that span several values are in chart/templates/checks.yaml."""


def record(*required, **keys):
    schema = {"type": "object", "properties": keys, "additionalProperties": False}
    return schema | {"required": list(required)} if required else schema


def complete(**keys):
    return record(*keys, **keys)


def text(pattern):
    return {"type": "string", "pattern": f"^({pattern})$"}


def one_of(*choices):
    return {"enum": list(choices)}


def list_of(item):
    return {"type": "array", "items": item}


def map_of(value):
    return {"type": "object", "additionalProperties": value}


def shared(name):
    return {"$ref": f"#/$defs/{name}"}


_NAME = "[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_LABEL = "[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?"
_QUANTITY = r"[0-9]+(\.[0-9]+)?"

NAME, NAME_OR_EMPTY = text(_NAME), text(f"|{_NAME}")
BOOLEAN, STRING, OBJECT = {"type": "boolean"}, {"type": "string"}, {"type": "object"}
BYTES = text(f"{_QUANTITY}[MGT]i?")  # a unit is required, as 512 and 512m are valid and never meant
REPOSITORY = text(r"([^\s/@]+/)*[a-z0-9._-]+")
ID = {"type": ["integer", "null"], "minimum": 1}

_SHARED = {
    "secretKey": record(name=NAME, key=text("[-._a-zA-Z0-9]+"))
    | {"dependentRequired": {"name": ["key"], "key": ["name"]}},
    "files": list_of(record(secret=shared("source"), configMap=shared("source")) | {"minProperties": 1}),
    "source": record("name", name=NAME, items=list_of(OBJECT), optional=BOOLEAN),
    "resources": record(requests=shared("amounts"), limits=shared("amounts")),
    "amounts": record(
        cpu={"anyOf": [{"type": "number"}, text(f"{_QUANTITY}m?")]}, memory=BYTES, **{"ephemeral-storage": BYTES}
    ),
    # The API server drops a misspelt key, and what is left of a rule may then admit everyone.
    "peers": list_of(record(namespaceSelector=shared("selector"), podSelector=shared("selector"), ipBlock=OBJECT)),
    "selector": record(matchLabels=map_of(STRING), matchExpressions=list_of(OBJECT)),
}


def values_schema(config_schema):
    secret, files = shared("secretKey"), shared("files")
    components = ("run", "watcher", "decider", "binder", "api", "handover", "webhook", "extender", "scaler", "operator")
    components += ("stream",)
    egress = list_of(record(to=shared("peers"), ports=list_of(OBJECT)))
    tls, namespace = {"certManager": BOOLEAN, "secret": NAME_OR_EMPTY}, text("|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
    schema = record(
        "size",
        "cluster",
        "replicas",
        size=one_of("shadow", "single", "full"),
        image=complete(
            repository=REPOSITORY,
            tag=text("[-._a-zA-Z0-9]*"),
            digest=text("|sha256:[0-9a-f]{64}"),
            pullPolicy=one_of("Always", "IfNotPresent", "Never"),
            pullSecrets=list_of(NAME),
        ),
        schedulerName=NAME_OR_EMPTY,
        cluster=text(_LABEL),
        retain=text("|[1-9][0-9]{0,4}[hdw]"),
        signingKeySecret=secret,
        config={key: value for key, value in config_schema.items() if key != "$schema"},
        # No key added since 0.1.0 is required, as `helm upgrade --reuse-values` brings no new defaults.
        configFiles=record(extenders=files, load=files),
        features=record(
            "preemption",
            "volumes",
            **dict.fromkeys(("preemption", "volumes", "devices", "groupStatus"), BOOLEAN),
            **dict.fromkeys(("resizePods", "recreatePods", "gpus"), BOOLEAN),
        ),
        webhook=record(enabled=BOOLEAN, tls=record(**tls, ca=STRING), onlyFrom=shared("peers")),
        extender=record(enabled=BOOLEAN, allPlugins=BOOLEAN, tls=record(**tls), onlyFrom=shared("peers")),
        scaler=record(enabled=BOOLEAN, namespace=namespace),
        operator=record(
            enabled=BOOLEAN,
            namespace=namespace,
            everyNamespace=BOOLEAN,
            crdKubeconfigSecret=secret,
            allowImages=list_of(text(r"\S+")),
        ),
        stream=record(enabled=BOOLEAN, urlSecret=secret),
        pluginModules=list_of(text("[A-Za-z_][A-Za-z0-9_.]*")),
        # URLs are checked in the template, as a complaint from here would quote a password.
        kafka=record(url=STRING, urlSecret=secret, files=files),
        postgres=record(
            url=STRING,
            urlSecret=secret,
            passwordSecret=secret,
            readerUrlSecret=secret,
            files=files,
        ),
        replicas={"type": "integer", "minimum": 1},
        storage=complete(size=BYTES, className=NAME_OR_EMPTY, existingClaim=NAME_OR_EMPTY),
        api=complete(
            access=one_of("", "tokens", "port-forward", "none"),
            tlsSecret=NAME_OR_EMPTY,
            listenAddress=one_of("0.0.0.0", "::"),
        ),
        ingress=record(
            enabled=BOOLEAN,
            className=NAME_OR_EMPTY,
            annotations=map_of(STRING),
            hosts=list_of(text(rf"(\*\.)?{_NAME}")),
            tls=list_of(record(hosts=list_of(STRING), secretName=NAME)),
        ),
        handover=record(
            "install", "active", install=BOOLEAN, active=BOOLEAN, repository=REPOSITORY, image=text(r"\S*")
        ),
        flowControl=record(enabled=BOOLEAN, leasesLevel=NAME, schedulingLevel=NAME),
        plugins=list_of(
            record("name", name=text(_LABEL))
            | {"additionalProperties": OBJECT, "minProperties": 2, "maxProperties": 2}  # and one volume source
        ),
        logLevel=one_of("debug", "info", "warning", "error"),
        logFormat=one_of("text", "json"),
        extraEnv=list_of(record("name", name=STRING, value=STRING, valueFrom=OBJECT)),
        resources=record(**dict.fromkeys(components, shared("resources"))),
        priorityClassName=NAME_OR_EMPTY,
        nodeSelector=map_of(STRING),
        tolerations=list_of(OBJECT),
        affinity=record(nodeAffinity=OBJECT, podAffinity=OBJECT, podAntiAffinity=OBJECT),
        podLabels=map_of(STRING),
        podAnnotations=map_of(STRING),
        serviceAccount=record(create=BOOLEAN, name=NAME_OR_EMPTY, annotations=map_of(STRING)),
        podIds=record(runAsUser=ID, runAsGroup=ID, fsGroup=ID),
        networkPolicy=record(
            enabled=BOOLEAN,
            metricsFrom=shared("peers"),
            apiFrom=shared("peers"),
            egress=egress,
            extendersEgress=egress,
            loadEgress=egress,
        ),
        monitoring=record(podMonitor=BOOLEAN, rules=BOOLEAN, dashboard=BOOLEAN, labels=map_of(STRING)),
        **{"global": OBJECT},  # Helm adds it to a subchart's values
    )
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "$defs": _SHARED}
