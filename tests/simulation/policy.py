"""Which of default limits, extenders, live load and shared GPUs a seed uses, and what goes with them."""

import random

from msgspec.structs import replace

from placelog.inputs.config.gpus import sharing
from placelog.model.gpu import COUNT, MEMORY
from placelog.model.limits import DefaultLimit
from placelog.model.local import Local
from tests.simulation import gpus, load
from tests.simulation.extenders import DONGLE
from tests.simulation.fitting import SERIAL

ENV_VALUE = "hunter2"  # each pod has it, followed by its serial number
_CONTROLLER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}


def _dice(seed):
    return random.Random(f"policy {seed}")


def is_plain(seed):
    """Half of the seeds use no feature."""
    return _dice(seed).random() < 0.5


class Policy:
    """It has its own dice, so a change to these features leaves the plain seeds as they are."""

    def __init__(self, world, seed):
        self._world, self._seed, self.random = world, seed, _dice(seed)
        self.limits, self.load, self.gpus, self._serial = (), False, False, 0

    def choose(self):
        pick, dice = self.random.choice, self.random.random
        dice()  # the throw that `is_plain` looks at
        if is_plain(self._seed):
            return
        if dice() < 0.6:
            self.limits = (DefaultLimit("cpu", 1000), *pick(((), (DefaultLimit("memory", 2**26),))))
        for _ in range(pick((0, 1, 1, 2))):
            self._world.extenders.add_any(self.random)
        self.load = dice() < 0.3
        # An extender's Binding would not name the devices.
        self.gpus = dice() < 0.3 and not any("bind" in each.extender.verbs for each in self._world.extenders.endpoints)

    @property
    def in_use(self):
        return bool(self.limits or self.load or self.gpus or self._world.extenders.endpoints)

    def local(self):
        return Local(self._world.extenders.endpoints, load.SOURCES * self.load, default_limits=bool(self.limits))

    def added_to(self, config):
        """Now and then a feature is left out, until the next change of config."""

        def kept():
            return self.random.random() < 0.9

        extenders, profile = self._world.extenders, config.profiles[0]
        profile = replace(profile, default_limits=self.limits * kept())
        profile = load.added_to(profile) if self.load and kept() else profile
        profile = sharing(profile, "LeastWaste", 5) if self.gpus else profile
        used = tuple(endpoint.extender for endpoint in extenders.endpoints if kept())
        # No fact says that an extender has changed its mind.
        retry_s = 40 if extenders.fickle else config.retry_pending_s
        return replace(config, profiles=(profile,), extenders=used, retry_pending_s=retry_s)

    def vary(self, shape, *, gang=False):
        """A gang's members must stay alike, and one that cannot get its limits would not."""
        pick = self.random.choice
        if not self.in_use:
            return shape
        if any("preempt" in endpoint.extender.verbs for endpoint in self._world.extenders.endpoints):
            shape["priority"] = self._serial  # each may evict all before it
        cpu = {"cpu": str(shape["cpu"])}
        resources = {"requests": cpu}
        if self.limits and not gang:
            memory = {"memory": "64Mi"}
            sized = ({"requests": cpu | memory}, {"requests": memory}, {"limits": cpu | memory})
            resources = pick(({}, {}, {}, resources, resources, *sized))
            shape |= pick(({},) * 5 + ({"initContainers": [{"name": "setup", "image": "setup"}]},))
        if self.random.random() < 0.4:
            resources = resources | {"limits": resources.get("limits", {}) | {DONGLE: "1"}}
        if self.gpus and self.random.random() < 0.5:
            share = {COUNT: "1", MEMORY: pick(("400", "600", "900"))}
            resources = resources | {"limits": resources.get("limits", {}) | share}
        [container] = shape.get("containers") or [{"name": "main", "image": "nginx"}]
        return shape | {"containers": [container | {"resources": resources}]}

    def equip(self, node):
        if self.in_use:
            node["status"]["allocatable"][DONGLE] = "100"
        return gpus.equipped(node) if self.gpus else node

    def mark(self, pod):
        """Give a new pod what it must keep through a recreation."""
        if self.in_use:
            self._serial += 1
            [container] = pod["spec"]["containers"]
            env = [{"name": "PASSWORD", "value": f"{ENV_VALUE}-{self._serial}"}]
            pod["spec"]["containers"] = [container | {"env": env}]
            pod["metadata"].setdefault("annotations", {})[SERIAL] = str(self._serial)
            if self.random.random() < 0.15:
                pod["metadata"]["ownerReferences"] = [_CONTROLLER]
            self._world.recreations.user_created(pod)
        return pod
