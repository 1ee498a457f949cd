"""Shared GPUs in placelog's own config format."""

from typing import get_args

from msgspec.structs import replace

from placelog.inputs.config import parts
from placelog.inputs.config.report import Remarks
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import Shape, integer, one_of, record
from placelog.model.config import Profile
from placelog.model.gpu import PER_DEVICE_RESOURCES, GpuSharing, Packing

DEFAULT_WEIGHT = 5
# The scores of the FGD simulator that have their like here.
FGD_SCORES: dict[str, Packing] = {"FGDScore": "FGD", "BestFitScore": "BestFit", "RandomScore": "Random"}
# These spread pods over nodes, which undoes packing.
_SPREADING = ("NodeResourcesFit", "NodeResourcesBalancedAllocation")

PROFILE_KEYS: dict[str, Shape] = {
    "gpus": {"description": "Share GPUs among pods, with HAMi's device plugin on the nodes."}
    | record(
        packing={"description": "How nodes and devices are chosen."} | one_of(*get_args(Packing)),
        weight={"description": "The weight of the GpuPacking score."} | integer(0, parts.MAX_WEIGHT),
    )
}


def apply(profile: Profile, keys: dict[str, Cursor], remarks: Remarks) -> Profile:
    at = keys["gpus"]
    if not at.present:
        return profile
    weight = at["weight"].get(DEFAULT_WEIGHT)
    asked_for = {name for name in _SPREADING if keys["scores"][name].present or not weight}
    if keys["strategy"].present or keys["resources"].present:
        asked_for.add("NodeResourcesFit")
    if keys["balancedResources"].present:
        asked_for.add("NodeResourcesBalancedAllocation")
    scores = tuple(score for score in profile.scores if score[0] not in _SPREADING or score[0] in asked_for)
    return sharing(replace(profile, scores=scores), at["packing"].get(GpuSharing().packing), weight)


def sharing(profile: Profile, packing: Packing, weight: int) -> Profile:
    """The profile with shared GPUs. With a weight of 0, the packing chooses only the devices on a node."""
    # No node lists these resources: GpuShare judges them, device by device.
    ignored = tuple(dict.fromkeys(profile.fit.ignored_resources + PER_DEVICE_RESOURCES))
    return replace(
        profile,
        filters=(*profile.filters, "GpuShare"),
        scores=(*profile.scores, ("GpuPacking", weight)) if weight else profile.scores,
        fit=replace(profile.fit, ignored_resources=ignored),
        gpus=GpuSharing(packing),
    )
