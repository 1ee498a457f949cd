"""A SparkApplication's driver and first executors, sized as spark-submit sizes them."""

import re
from collections.abc import Iterator

from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import check, describe, list_of, open_record
from placelog.sim.importers.custom.objects import Custom, PodSet, Reading, flag, follow, pod_set, text, texts, value
from placelog.sim.importers.manifest import Json

_LEAST_OVERHEAD_MIB = 384
_SIZE = re.compile(r"([0-9]{1,15})(?:([kmgtp])i?b?|(b))?")
_OF_POD_SPEC = ("affinity", "tolerations", "initContainers", "schedulerName", "priorityClassName", "hostNetwork")
_MAPPINGS = list_of(open_record())


def application(path: str, custom: Custom, reading: Reading) -> Iterator[PodSet]:
    spec = follow(custom.at, path)
    check(spec, open_record("driver", "executor", driver=open_record(), executor=open_record()))
    conf, dynamic = spec["sparkConf"], spec["dynamicAllocation"]
    stated = [_first(spec["executor"]["instances"], conf["spark.executor.instances"])]
    if scales := flag(dynamic["enabled"]) or _is_on(conf["spark.dynamicAllocation.enabled"]):
        keys = ("initialExecutors", "minExecutors")
        stated += [_first(dynamic[key], conf[f"spark.dynamicAllocation.{key}"]) for key in keys]
    executors = max((int(_amount(at)) for at in stated if at.present), default=0 if scales else 2)
    if any("podTemplateFile" in str(key) for key in value(conf, open_record(), {})):
        reading.unread.append("names a pod template file, which placelog does not read")
    gang = custom.name * bool(text(spec["batchScheduler"]))
    for role, count in (("driver", int(text(spec["mode"], "cluster") == "cluster")), ("executor", executors)):
        labels = {"sparkoperator.k8s.io/app-name": custom.name, "spark-role": role}
        yield pod_set(f"{custom.name}-{role}", spec[role].holding(_template(spec, role)), count, labels, gang=gang)


def _template(spec: Cursor, role: str) -> Json:
    own, conf, base = spec[role], spec["sparkConf"], spec[role]["template"]
    pod = value(base["spec"], open_record(), {}) | {key: own[key].value for key in _OF_POD_SPEC if own[key].present}
    prefixes = ("spark.kubernetes.node.selector.", f"spark.kubernetes.{role}.node.selector.")
    selector = {
        key.removeprefix(prefix): text(conf[key])
        for key in conf.get({})
        for prefix in prefixes
        if str(key).startswith(prefix)
    }
    for at in (base["spec"], spec, own):
        selector |= texts(at["nodeSelector"])
    cores = (
        own["coreRequest"],
        conf[f"spark.kubernetes.{role}.request.cores"],
        own["cores"],
        conf[f"spark.{role}.cores"],
    )
    limits = {"memory": f"{_memory_mib(spec, role)}Mi", "cpu": own["coreLimit"].value}
    if own["gpu"].present:
        limits[text(own["gpu"]["name"])] = own["gpu"]["quantity"].value
    elif (gpus := conf[f"spark.{role}.resource.gpu.amount"]).present:
        limits[f"{text(conf[f'spark.{role}.resource.gpu.vendor'], 'nvidia.com')}/gpu"] = gpus.value
    resources = {"requests": {"cpu": _first(*cores).get(1)}, "limits": limits}
    given = value(base["spec"]["containers"], _MAPPINGS, [])
    name = f"spark-kubernetes-{role}"
    main = next((one for one in given if one.get("name") == name), given[0] if given else {"name": name})
    for key in resources:
        if isinstance(amounts := base.holding(main)["resources"][key].value, dict):
            resources[key] = {one: amount for one, amount in amounts.items() if one != "memory"} | resources[key]
    others = [one for one in (*given, *value(own["sidecars"], _MAPPINGS, [])) if one is not main]
    mounted = {at["name"].value for at in own["volumeMounts"] if isinstance(at["name"].value, str)}
    volumes = [at.value for at in spec["volumes"] if text(at["name"]) in mounted]
    pod["volumes"] = [*value(base["spec"]["volumes"], _MAPPINGS, []), *volumes]
    pod |= {"containers": [main | {"resources": resources}, *others], "nodeSelector": selector}
    meta = {key: texts(base["metadata"][key]) | texts(own[key]) for key in ("labels", "annotations")}
    return {"metadata": meta, "spec": pod}


def _memory_mib(spec: Cursor, role: str) -> int:
    own, conf, is_python = spec[role], spec["sparkConf"], spec["type"].value == "Python"
    heap = _mib(_first(own["memory"], conf[f"spark.{role}.memory"]), 1024)
    factors = (f"spark.{role}.memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor")
    factor = _first(conf[factors[0]], spec["memoryOverheadFactor"], conf[factors[1]])
    share = _amount(factor) if factor.present else 0.4 if is_python or spec["type"].value == "R" else 0.1
    usual = max(int(heap * share), _LEAST_OVERHEAD_MIB)
    total = heap + _mib(_first(own["memoryOverhead"], conf[f"spark.{role}.memoryOverhead"]), usual)
    if role == "executor":
        total += _mib(conf["spark.executor.pyspark.memory"], 0) * is_python
        total += _mib(conf["spark.memory.offHeap.size"], 0, "b") * _is_on(conf["spark.memory.offHeap.enabled"])
    return total


def _first(*places: Cursor) -> Cursor:
    return next((at for at in places if at.present), places[0])


def _is_on(at: Cursor) -> bool:
    return str(at.value).lower() == "true"


def _amount(at: Cursor) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", str(at.value)):
        raise at.error(f"must be a number, not {describe(at.value)}")
    return float(at.value)


def _mib(at: Cursor, default: int, bare_unit: str = "m") -> int:
    """Sizes are the JVM's, in which 512m is 512 MiB."""
    if not at.present:
        return default
    if not (found := _SIZE.fullmatch(str(at.value).strip().lower())):
        raise at.error(f"must be a size such as 512m or 4g, not {describe(at.value)}")
    return int(found[1]) << 10 * "bkmgtp".index(found[2] or found[3] or bare_unit) >> 20
