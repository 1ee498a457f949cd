"""Credentials that kubernetes-asyncio obtains: from exec plugins, auth providers and passwords.

Importing any of that library loads all its models, some 75 MB, so plain tokens and certificates do without it.
"""

import asyncio
import importlib
import logging
import math
import time
from datetime import datetime
from typing import Any, NamedTuple

from placelog.runtime.errors import BadInput

TIMEOUT_S = 60.0


class Issued(NamedTuple):
    authorization: str
    certificate: bytes = b""
    key: bytes = b""
    left_s: float | None = None  # until it expires, if that is known


async def obtain(user: dict[str, Any]) -> Issued:
    """For a kubeconfig's user. Raises BadInput."""
    # In a thread, as the import takes long enough to starve the health checks.
    library = await asyncio.to_thread(importlib.import_module, "kubernetes_asyncio.config.kube_config")
    logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)  # it logs what it then raises
    source = f"the exec plugin {user['exec'].get('command')}" if "exec" in user else "the user's auth-provider"
    try:
        async with asyncio.timeout(TIMEOUT_S):
            return await (_run_plugin(library, user["exec"]) if "exec" in user else _ask_provider(library, user))
    except TimeoutError:
        cause = f"no answer after {TIMEOUT_S:.0f} s"
    except library.ConfigException as error:
        cause = " ".join(str(error).removeprefix("exec: ").split())[:400]
    except OSError as error:
        cause = error.strerror or "no connection"
    except Exception as error:
        # The library checks little, so a wrong shape can surface as any error, whose text may quote a secret.
        cause = f"its settings or its answer are malformed ({type(error).__name__})"
    raise BadInput(f"{source} gave no credentials: {cause.rstrip('.')}.")


async def _run_plugin(library: Any, settings: dict[str, Any]) -> Issued:
    status = await library.ExecProvider(library.ConfigNode("exec", settings)).run()
    token, certificate = status.get("token"), status.get("clientCertificateData") or ""
    if not token and not certificate:
        raise library.ConfigException("its answer has no token and no certificate")
    expiry = status.get("expirationTimestamp")
    return Issued(
        f"Bearer {token}" if token else "",
        certificate.encode(),
        (status.get("clientKeyData") or "").encode(),
        datetime.fromisoformat(expiry).timestamp() - time.time() if expiry else math.inf,
    )


async def _ask_provider(library: Any, user: dict[str, Any]) -> Issued:
    loader = library.KubeConfigLoader(
        {
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": {"server": "unused"}}],
            "users": [{"name": "only", "user": user}],
        }
    )
    found = library.Configuration()
    await loader.load_and_set(found)
    if "BearerToken" not in found.api_key:
        raise library.ConfigException("it is not supported; use an exec plugin")
    return Issued(found.api_key["BearerToken"])
