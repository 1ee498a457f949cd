"""Where the API server is, and how to prove who we are to it."""

import base64
import math
import os
import ssl
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import getproxies_environment

from yarl import URL

from placelog.kube.kubeconfig import Selection, select
from placelog.kube.providers import obtain
from placelog.runtime.errors import BadInput

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_S = 60.0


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
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = _checked_url(f"https://{f'[{host}]' if ':' in host else host}:{port}", "KUBERNETES_SERVICE_HOST")
    with _blaming(f"Cannot use the service account in {SERVICE_ACCOUNT}"):
        authorization = _checked_header("Bearer " + (SERVICE_ACCOUNT / "token").read_text("utf-8-sig").strip())
        tls = _tls((SERVICE_ACCOUNT / "ca.crt").read_bytes(), b"", b"", verify=True)
    return Credentials(server, authorization, tls, proxy=_proxy_for(server), good_for_s=REREAD_S)


async def _from_kubeconfig(selection: Selection) -> Credentials:
    cluster, user = selection.cluster, selection.user
    server = _checked_url(cluster.get("server"), f"the server of {selection.origin}")
    good_for_s = REREAD_S
    with _blaming(f"Cannot use {selection.origin}"):
        certificate, key = _material(user, "client-certificate"), _material(user, "client-key")
        authorization = ""
        if "tokenFile" in user:
            authorization = "Bearer " + Path(user["tokenFile"]).read_text("utf-8-sig").strip()
        elif "token" in user:
            authorization = f"Bearer {user['token']}"
        elif user.keys() & {"exec", "auth-provider", "username"}:
            issued = await obtain(user)
            authorization = issued.authorization
            certificate, key = issued.certificate or certificate, issued.key or key
            if issued.left_s is not None:
                good_for_s = max(issued.left_s - REREAD_S, issued.left_s / 2, 1.0)
        tls = None
        if server.startswith("https"):
            verify = cluster.get("insecure-skip-tls-verify") is not True
            tls = _tls(_material(cluster, "certificate-authority"), certificate, key, verify)
        authorization = _checked_header(authorization)
    proxy = _checked_proxy(selection) or _proxy_for(server)
    return Credentials(server, authorization, tls, str(cluster.get("tls-server-name", "")) or None, proxy, good_for_s)


def _material(entry: dict[str, Any], name: str) -> bytes:
    if f"{name}-data" not in entry:
        return Path(entry[name]).read_bytes() if name in entry else b""
    try:
        return base64.b64decode("".join(str(entry[f"{name}-data"]).split()), validate=True)
    except ValueError:
        raise BadInput(f"{name}-data is not base64.") from None


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError:
        raise BadInput(f"{what}: a certificate or key is not unencrypted PEM, or they do not match.") from None
    except OSError as error:
        raise BadInput(f"{what}: {error.filename or 'a file'}: {error.strerror}.") from None
    except ValueError:
        raise BadInput(f"{what}: a token, certificate or file name is not plain text.") from None
    except BadInput as error:
        raise BadInput(f"{what}: {error}") from None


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
        raise BadInput("the token is empty, or is not one line of ASCII text.")
    return value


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


@lru_cache(maxsize=8)  # connections are pooled by context, so the same material must give the same object
def _tls(authority: bytes, certificate: bytes, key: bytes, verify: bool) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many clusters' authorities lack a key identifier
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        with _as_file(certificate + b"\n" + key) as path:
            context.load_cert_chain(path, password="")  # never prompt
    return context


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """ssl takes keys only from files. On Linux this one is in memory, so the file system may be read-only."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        with open(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
