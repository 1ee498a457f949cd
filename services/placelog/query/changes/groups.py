"""Like differences gathered, as one command or controller made them, and put in words."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from placelog.query import words
from placelog.query.answers import ChangeGroup
from placelog.query.changes.differences import Difference
from placelog.runtime.text import iso_time

Group: TypeAlias = Sequence[Difference]

_GAP_MS = 600_000  # the longest pause within a group
_MOST_NAMED = 100
_PREPOSITIONS = {"added": "to", "removed": "from", "changed": "on"}


def grouped(differences: Iterable[Difference]) -> list[Group]:
    """In the order in which they began. Each object's differences in one key stay in their own order."""
    groups: list[list[Difference]] = []
    open_groups: dict[tuple[str, ...], int] = {}
    last_group: dict[tuple[str, ...], int] = {}
    for one in differences:
        field = one.kind, one.part, one.key
        like, subject = (*field, one.action, one.manager), (*field, one.object)
        index = open_groups.get(like, -1) if one.kind == "node" else -1
        if index <= last_group.get(subject, -1) or one.change.time_ms - groups[index][-1].change.time_ms > _GAP_MS:
            index = open_groups[like] = len(groups)
            groups.append([])
        groups[index].append(one)
        last_group[subject] = index
    return list(groups)


def answer_of(group: Group) -> ChangeGroup:
    first, (old, new) = group[0], _values(group)
    return ChangeGroup(
        time=iso_time(first.change.time_ms),
        last_time=iso_time(group[-1].change.time_ms),
        kind=first.kind,
        part=first.part,
        action=first.action,
        key=first.key,
        old=old or "",
        new=new or "",
        manager=first.manager,
        text=text_of(group),
        count=len(group),
        objects=[one.object for one in group[:_MOST_NAMED] if one.object],
        details=list(first.details),
    )


def _values(group: Group) -> tuple[str | None, str | None]:
    """The old value and the new, each None unless the whole group has the same."""
    olds, news = {one.old for one in group}, {one.new for one in group}
    return olds.pop() if len(olds) == 1 else None, news.pop() if len(news) == 1 else None


def text_of(group: Group) -> str:
    first = group[0]
    if first.kind == "pause":
        return f"scheduling {first.action}" + (f": {first.new}" if first.new else "")
    if first.kind == "config":
        if not first.old:
            return f"config {first.new} came into force"
        return f"config changed from {first.old} to {first.new}" + (
            f": {words.some(first.details)}" if first.details else ""
        )
    whom = f"{first.kind} {first.object}" if len(group) == 1 else words.count(len(group), first.kind)
    if first.part:
        return f"{what_changed(group)} {_PREPOSITIONS[first.action]} {whom}"
    return f"{whom} {first.action}" + (f" ({first.new or first.old})" if first.new or first.old else "")


def what_changed(group: Group) -> str:
    """The text without its objects."""
    first, (old, new) = group[0], _values(group)
    if not first.part:
        return first.action
    name = first.key if first.part == "spec" else f"{first.part} {first.key}"
    if first.action == "changed":
        values = (f" {word} {value or 'nothing'}" for word, value in (("from", old), ("to", new)) if value is not None)
        return f"{name} changed{''.join(values)}"
    if not (value := new or old):
        return f"{name} {first.action}"
    if first.part == "taint":
        key, _, effect = name.rpartition(":")
        return f"{key}={value}:{effect} {first.action}"
    return f"{name}={value} {first.action}" if first.part == "label" else f"{name} ({value}) {first.action}"


def by_whom(manager: str) -> str:
    return f" (by {manager})" if manager else ""
