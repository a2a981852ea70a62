"""Finds credentials as kubectl and in-cluster clients do, keeps them fresh, and puts them on requests."""

import asyncio
import os
import re
import ssl
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import structlog
import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.config.incluster_config import load_incluster_config
from kubernetes.config.kube_config import KubeConfigMerger, load_kube_config
from requests.utils import get_environ_proxies
from yarl import URL

from scheduler.config.documents import InputError
from scheduler.kube.exec_plugins import exec_failures_raised

REFRESH_SECONDS = 30
# However many requests are refused at once, an exec plugin is run no more often than this.
RELOAD_SECONDS = 1

log = structlog.get_logger()


class Credentials:
    """Raises InputError if there are none. As an aiohttp middleware, it signs a request."""

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self._kubeconfig = _locate(kubeconfig, context)
        self._context = context
        self._reloading = asyncio.Lock()
        self._reloaded_at = 0.0
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Python 3.13's strict mode rejects the CAs of older clusters, which kubectl accepts.
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._load()
        self.server = self._checked_url("server", self._configuration.host)
        proxy = self._configuration.proxy or _environment_proxy(self.server)
        self.proxy = self._checked_url("proxy-url", proxy) if proxy else None

    async def __call__(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        response = await send(self._sign(request))
        if response.status != 401:
            return response
        response.close()  # also its connection, which may have been made with an expired certificate
        await self._reload()
        return await send(self._sign(request))

    @property
    def namespace(self) -> str:
        """The one that kubectl would use without `--namespace`."""
        if self._kubeconfig is None:
            return "default"
        contexts = KubeConfigMerger(self._kubeconfig).config
        name = self._context or contexts["current-context"]
        return str(contexts["contexts"].get_with_name(name)["context"].safe_get("namespace") or "default")

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            try:
                await asyncio.to_thread(self._read_token, self._configuration)
            except Exception as error:
                log.warning("Can't refresh the credentials", error=_without_secrets(error))

    def _checked_url(self, field: str, text: str) -> str:
        """The error doesn't quote it, since it may hold a password."""
        with suppress(ValueError):
            if (url := URL(text)).scheme in ("http", "https") and url.host:
                return text
        raise InputError(f"{self._kubeconfig or 'service account'}: {field}: should be an http:// or https:// URL")

    def _sign(self, request: aiohttp.ClientRequest) -> aiohttp.ClientRequest:
        if self._authorization:
            request.headers["Authorization"] = self._authorization
        request.server_hostname = self._configuration.tls_server_name
        return request

    async def _reload(self) -> None:
        async with self._reloading:
            if time.monotonic() - self._reloaded_at > RELOAD_SECONDS:
                try:
                    await asyncio.to_thread(self._load)
                except InputError as error:
                    log.warning("Can't reload the credentials", error=str(error))
                self._reloaded_at = time.monotonic()

    def _load(self) -> None:
        configuration = Configuration(proxy="")
        try:
            if self._kubeconfig is None:
                load_incluster_config(configuration)
            else:
                with exec_failures_raised():
                    load_kube_config(self._kubeconfig, self._context, configuration, persist_config=False)
            self._trust(configuration)
            self._read_token(configuration)
        except Exception as error:
            raise InputError(f"{self._kubeconfig or 'service account'}: {_without_secrets(error)}") from None
        self._configuration = configuration

    def _trust(self, configuration: Configuration) -> None:
        if not configuration.verify_ssl:
            self.tls.check_hostname = False
            self.tls.verify_mode = ssl.CERT_NONE
        elif configuration.ssl_ca_cert:
            self.tls.load_verify_locations(configuration.ssl_ca_cert)
        else:
            self.tls.load_default_certs()
        if configuration.cert_file:
            self.tls.load_cert_chain(configuration.cert_file, configuration.key_file)

    def _read_token(self, configuration: Configuration) -> None:
        with exec_failures_raised():
            authorization = (configuration.get_api_key_with_prefix("BearerToken") or "").strip()
        if not authorization.isprintable():
            raise ValueError("the token has a line break or a control character in it")
        self._authorization = authorization


def _locate(named: Path | None, context: str | None) -> str | None:
    """The kubeconfig's path or paths, or None for the pod's service account."""
    if named:
        if not named.is_file():
            raise InputError(f"{named}: no such kubeconfig")
        return str(named)
    paths = os.environ.get("KUBECONFIG") or "~/.kube/config"
    if any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
        return paths
    if "KUBERNETES_SERVICE_HOST" in os.environ and not context:
        return None
    raise InputError(f"{paths}: no such kubeconfig; name one with --kubeconfig, or run Berth in a pod")


def _environment_proxy(server: str) -> str | None:
    url = urlsplit(server)
    try:
        is_local = ip_address(url.hostname or "").is_loopback
    except ValueError:
        is_local = url.hostname == "localhost"
    proxy = None if is_local else get_environ_proxies(server).get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _without_secrets(error: Exception) -> str:
    """YAML errors quote the line, and the Kubernetes client's the whole entry, token and all."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: not valid YAML"
    return re.sub(r"/?\{.*\}", "", str(error), flags=re.DOTALL) or type(error).__name__
