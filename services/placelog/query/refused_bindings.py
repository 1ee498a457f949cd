"""The pods that still wait because their Binding was refused, by who refused it."""

import re

from placelog.ledger.reading.reader import Reader
from placelog.query.status_answers import Refusal

_REFUSER = re.compile(r"""admission webhook "[^"]+"|ValidatingAdmissionPolicy '[^']+'""")


async def refusals(ledger: Reader) -> list[Refusal]:
    """Those with the most pods first."""
    by_refuser: dict[str, list[tuple[str, str]]] = {}
    for pod, message in await ledger.refused_pods():
        named = _REFUSER.search(message)
        by_refuser.setdefault(named[0] if named else "the API server", []).append((pod, message))
    found = (Refusal(by, len(pods), *min(pods)) for by, pods in by_refuser.items())
    return sorted(found, key=lambda one: (-one.pods, one.by))
