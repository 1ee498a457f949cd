"""Where the API server is, and how to prove who we are to it."""

import asyncio
import logging
import math
import os
import ssl
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from yarl import URL

from placelog.kube.kubeconfig import Selection, select
from placelog.runtime.errors import BadInput

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_S = 60.0
_PLUGIN_TIMEOUT_S = 60.0


class Credentials(NamedTuple):
    server: str
    authorization: str = ""
    tls: ssl.SSLContext | None = None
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
    listed = os.environ.get("KUBECONFIG", "")
    if kubeconfig is not None:
        paths = [kubeconfig.expanduser()]
    elif listed:
        # Like kubectl, pass over the files of a list that do not exist.
        paths = [Path(name).expanduser() for name in listed.split(os.pathsep) if name]
        if not (paths := [path for path in paths if os.path.exists(path)]):
            raise BadInput(f"KUBECONFIG names no file that exists: {listed}")
    elif not context and os.environ.get("KUBERNETES_SERVICE_HOST") and (SERVICE_ACCOUNT / "token").exists():
        return _in_cluster
    elif os.path.exists(default := os.path.expanduser("~/.kube/config")):
        paths = [Path(default)]
    else:
        raise BadInput(
            f"No Kubernetes credentials: there is no {default}, and no service account token is mounted. "
            "Give --kubeconfig FILE, set KUBECONFIG, or run kubectl proxy and give --server URL."
        )
    # A later `kubectl config use-context` must not move a running scheduler to another cluster.
    chosen = select(paths, context).context
    return lambda: _from_kubeconfig(select(paths, chosen))


async def _anonymous(server: str) -> Credentials:
    return Credentials(server, proxy=_proxy_for(server))


async def _in_cluster() -> Credentials:
    # Two files and two variables: not worth the memory that importing kubernetes_asyncio takes in every pod.
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = _checked_url(f"https://{f'[{host}]' if ':' in host else host}:{port}", "KUBERNETES_SERVICE_HOST")
    with _blaming(f"Cannot use the service account in {SERVICE_ACCOUNT}"):
        authorization = _checked_header("Bearer " + (SERVICE_ACCOUNT / "token").read_text())
        tls = _tls(str(SERVICE_ACCOUNT / "ca.crt"), None, None, verify=True)
    return Credentials(server, authorization, tls, proxy=_proxy_for(server), good_for_s=REREAD_S)


async def _from_kubeconfig(selection: Selection) -> Credentials:
    server = _checked_url(selection.cluster.get("server"), f"the server of {selection.origin}")
    library = await asyncio.to_thread(_import_library)  # slow enough to stall a lease
    from kubernetes_asyncio.client import Configuration

    plugin = selection.user.get("exec")
    blame = f"Cannot use {selection.origin}" + (f" (exec plugin {plugin.get('command')})" if plugin else "")
    with _blaming(blame, library.ConfigException):
        loader = library.KubeConfigLoader(selection.as_kubeconfig())
        found = Configuration()
        kept = set(library._temp_files)
        try:
            async with asyncio.timeout(_PLUGIN_TIMEOUT_S):
                await loader.load_and_set(found)
            tls = None
            if server.startswith("https"):
                tls = _tls(found.ssl_ca_cert, found.cert_file, found.key_file, found.verify_ssl)
        finally:
            # The library spills inline keys into files, which a killed process would leave behind.
            for content in set(library._temp_files) - kept:
                os.unlink(library._temp_files.pop(content))
        authorization = _checked_header(found.api_key.get("BearerToken", ""))
    good_for_s = math.inf if plugin else REREAD_S
    if expiry := getattr(loader, "exec_plugin_expiry", None):
        left_s = expiry.timestamp() - time.time()
        good_for_s = max(left_s - REREAD_S, left_s / 2, 1.0)
    proxy = _checked_proxy(selection) or _proxy_for(server)
    return Credentials(server, authorization, tls, found.tls_server_name, proxy, good_for_s)


def _import_library() -> Any:
    from kubernetes_asyncio.config import kube_config

    logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)  # it logs what it then raises
    return kube_config


@contextmanager
def _blaming(what: str, *expected: type[Exception]) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise BadInput(f"{what}: no credentials after {_PLUGIN_TIMEOUT_S:.0f} s.") from None
    except ssl.SSLError as error:
        raise BadInput(
            f"{what}: a certificate or key is not valid PEM, or they do not match ({error.reason})."
        ) from None
    except OSError as error:
        raise BadInput(f"{what}: {error.filename or 'a file'}: {error.strerror}.") from None
    except Exception as error:
        # The library checks little, so a wrong shape can surface as any error, whose text may quote a secret.
        plain = isinstance(error, expected) or type(error) is ValueError
        cause = " ".join(str(error).split())[:400] if plain else f"a value is malformed ({type(error).__name__})"
        raise BadInput(f"{what}: {cause}") from None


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
    value = value.strip()
    if value == "Bearer" or not (value.isascii() and value.isprintable()):
        raise ValueError("the token is empty, or is not one line of ASCII text.")
    return value


def _checked_proxy(selection: Selection) -> str | None:
    proxy = selection.cluster.get("proxy-url")
    if proxy and not str(proxy).startswith(("http://", "https://")):
        raise BadInput(f"Cannot use {selection.origin}: proxy-url must start with http:// or https://.")
    return proxy or None


def _proxy_for(server: str) -> str | None:
    """HTTPS_PROXY and its kin, as kubectl reads them. aiohttp would look them up in a thread on every request."""
    from ipaddress import ip_address, ip_network
    from urllib.request import getproxies_environment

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


def _tls(authority: str | None, certificate: str | None, key: str | None, verify: bool) -> ssl.SSLContext:
    # Connections are pooled by context, so the same material must give the same object.
    material = tuple(Path(name).read_bytes() if name else b"" for name in (authority, certificate, key))
    slot = _context_slot(material, verify)
    if not slot:
        context = ssl.create_default_context(cafile=authority)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many clusters' authorities lack a key identifier
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if certificate:
            context.load_cert_chain(certificate, key, password="")  # never prompt
        slot.append(context)
    return slot[0]


@lru_cache(maxsize=8)
def _context_slot(material: tuple[bytes, ...], verify: bool) -> list[ssl.SSLContext]:
    return []
