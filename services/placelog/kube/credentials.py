"""Where the API server is, and how to prove who we are to it. kubernetes-asyncio loads the credentials."""

import asyncio
import base64
import importlib
import logging
import math
import os
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import getproxies_environment

from yarl import URL

from placelog.kube.kubeconfig import USUAL_FILE, Selection, files_of, select
from placelog.runtime.errors import BadInput
from placelog.runtime.tls import Pem, client_context

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_S = 60.0
_TIMEOUT_S = 60.0


class Credentials(NamedTuple):
    server: str
    tls: ssl.SSLContext
    authorization: str = ""
    tls_server_name: str | None = None
    proxy: str | None = None
    good_for_s: float = math.inf

    def __repr__(self) -> str:
        return f"Credentials for {self.server}"


Loader = Callable[[], Awaitable[Credentials]]


def find_loader(kubeconfig: Path | None, context: str | None, server: str | None) -> Loader:
    """Choose the source of credentials once. Each call of the result reads it afresh, or raises BadInput."""
    if server:
        return partial(_anonymous, _checked_url(server, "--server"))
    named = kubeconfig or context or os.environ.get("KUBECONFIG")
    if not named and os.environ.get("KUBERNETES_SERVICE_HOST") and (SERVICE_ACCOUNT / "token").exists():
        return _in_cluster
    if not (paths := files_of(kubeconfig)):
        default = os.path.expanduser(USUAL_FILE)
        raise BadInput(
            f"No Kubernetes credentials: there is no {default}, and no service account token is mounted. "
            "Give --kubeconfig FILE, set KUBECONFIG, or run kubectl proxy and give --server URL."
        )
    # A later `kubectl config use-context` must not move a running scheduler to another cluster.
    chosen = select(paths, context).context
    return lambda: _from_kubeconfig(select(paths, chosen))


async def _anonymous(server: str) -> Credentials:
    return Credentials(server, client_context(), proxy=_proxy_for(server))


async def _in_cluster() -> Credentials:
    async with _library(f"the service account in {SERVICE_ACCOUNT}") as library:
        found = library.client.Configuration()
        library.config.load_incluster_config(
            found,
            token_filename=str(SERVICE_ACCOUNT / "token"),
            cert_filename=str(SERVICE_ACCOUNT / "ca.crt"),
            environ={"KUBERNETES_SERVICE_PORT": "443", **os.environ},
        )
        server = _checked_url(found.host, "KUBERNETES_SERVICE_HOST")
        tls, authorization = client_context(Path(found.ssl_ca_cert)), _checked_header(found.api_key["BearerToken"])
    return Credentials(server, tls, authorization, proxy=_proxy_for(server), good_for_s=REREAD_S)


async def _from_kubeconfig(selection: Selection) -> Credentials:
    cluster, user = selection.cluster, selection.user
    server = _checked_url(cluster.get("server"), f"the server of {selection.origin}")
    certificate: Pem
    key: Pem
    async with _library(selection.origin) as library:
        if "exec" in user:
            authorization, certificate, key, good_for_s = await _run_plugin(library, user["exec"])
        else:
            authorization, certificate, key, good_for_s = await _load_user(library, user), None, None, REREAD_S
        if not certificate:
            certificate, key = _pem(user, "client-certificate"), _pem(user, "client-key")
        if server.startswith("https"):
            verify = cluster.get("insecure-skip-tls-verify") is not True
            tls = client_context(_pem(cluster, "certificate-authority"), certificate, key, verify=verify)
        else:
            tls = client_context()
        authorization = authorization and _checked_header(authorization)
    proxy = _checked_proxy(selection) or _proxy_for(server)
    return Credentials(server, tls, authorization, str(cluster.get("tls-server-name", "")) or None, proxy, good_for_s)


@asynccontextmanager
async def _library(origin: str) -> AsyncIterator[Any]:
    """Gives kubernetes-asyncio, and turns whatever goes wrong into BadInput that quotes no secret."""
    # In a thread, as the import takes long enough to starve the health checks.
    library = await asyncio.to_thread(importlib.import_module, "kubernetes_asyncio")
    logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)  # it logs what it then raises
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            yield library
            return
    except TimeoutError:
        cause = f"its exec plugin or auth-provider gave no answer in {_TIMEOUT_S:.0f} s"
    except (BadInput, library.config.ConfigException) as error:
        cause = " ".join(str(error).split())[:1000]
    except OSError as error:
        cause = f"{error.filename or 'its exec plugin or auth-provider'}: {error.strerror or 'no connection'}"
    except Exception as error:
        # The library checks little, so a wrong shape can surface as any error, whose text may quote a secret.
        cause = f"a setting, a token file or an exec plugin's answer is malformed ({type(error).__name__})"
    raise BadInput(f"Cannot use {origin}: {cause.rstrip('.')}.")


async def _load_user(library: Any, user: dict[str, Any]) -> str:
    """The Authorization header. Given an https server, the library would also copy private keys to /tmp."""
    found = library.client.Configuration()
    document = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": "unused"}}],
        "users": [{"name": "only", "user": user}],
    }
    await library.config.load_kube_config_from_dict(document, "only", found)
    if "BearerToken" not in found.api_key and user.keys() & {"tokenFile", "auth-provider", "username"}:
        raise BadInput("its tokenFile is empty, its password is missing, or its auth-provider is not supported")
    return str(found.api_key.get("BearerToken", ""))


async def _run_plugin(library: Any, settings: dict[str, Any]) -> tuple[str, bytes, bytes, float]:
    """The header, certificate, key, and how long to use them. The library's loader forgets a certificate's expiry."""
    node = library.config.kube_config.ConfigNode("exec", settings)
    status = await library.config.exec_provider.ExecProvider(node).run()
    token, certificate, key = (status.get(name) or "" for name in ("token", "clientCertificateData", "clientKeyData"))
    if not token and not certificate:
        raise BadInput("its exec plugin gave no token and no certificate")
    expiry = status.get("expirationTimestamp")
    left_s = datetime.fromisoformat(expiry).timestamp() - time.time() if expiry else math.inf
    return token and f"Bearer {token}", certificate.encode(), key.encode(), max(left_s - REREAD_S, left_s / 2, 1.0)


def _pem(entry: dict[str, Any], name: str) -> Pem:
    if f"{name}-data" not in entry:
        return Path(entry[name]) if name in entry else None
    try:
        return base64.b64decode("".join(str(entry[f"{name}-data"]).split()), validate=True)
    except ValueError:
        raise BadInput(f"{name}-data is not base64") from None


def _checked_url(text: object, origin: str) -> str:
    try:
        url = URL(text) if isinstance(text, str) else URL()
        good = url.scheme in ("http", "https") and url.host and url.port and not url.query_string
    except ValueError:
        good = False
    if not good or "@" in str(text) or " " in str(text):
        # The text is not quoted, as it may hold a password.
        raise BadInput(f"Bad URL in {origin}: write http://HOST:PORT or https://HOST:PORT, with no user or options.")
    return str(url).rstrip("/")


def _checked_header(value: str) -> str:
    scheme, _, token = value.partition(" ")
    if not (token := token.lstrip("\ufeff").strip()) or not (token.isascii() and token.isprintable()):
        raise BadInput("the token is empty, or is not one line of ASCII text")
    return f"{scheme} {token}"


def _checked_proxy(selection: Selection) -> str | None:
    proxy = selection.cluster.get("proxy-url")
    if proxy and not str(proxy).startswith(("http://", "https://")):
        raise BadInput(f"Cannot use {selection.origin}: proxy-url must start with http:// or https://.")
    return proxy or None


def _proxy_for(server: str) -> str | None:
    """HTTPS_PROXY and its kin, as kubectl reads them. aiohttp would look them up in a thread on every request."""
    url, proxies = URL(server), getproxies_environment()
    host = url.host or ""
    if host == "localhost" or not (proxy := proxies.get(url.scheme)):
        return None
    for entry in ("127.0.0.0/8", "::1", *proxies.get("no", "").lower().replace(",", " ").split()):
        try:
            exempt = ip_address(host) in ip_network(entry, strict=False)
        except ValueError:
            suffix = "." + entry.lstrip("*.")
            exempt = entry == "*" or f".{host}".endswith(suffix) or f".{host}:{url.port}".endswith(suffix)
        if exempt:
            return None
    return proxy if "://" in proxy else f"http://{proxy}"
