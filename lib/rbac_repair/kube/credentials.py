"""TLS and request headers for one endpoint.

The client's own loader is passed by where it would leave keys in temporary files, send a request unsigned after a
failed exec plugin, spend a refresh token without saving the next, or ignore impersonation.
"""

from __future__ import annotations

import base64
import binascii
import math
import os
import ssl
import tempfile
import threading
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import msgspec
from urllib3 import HTTPHeaderDict, make_headers

from rbac_repair.kube.exec_plugin import plugin_error, run_plugin
from rbac_repair.kube.oidc import OidcProvider, PoolFor
from rbac_repair.model.endpoint import Endpoint
from rbac_repair.model.errors import InputError, RefusedError
from rbac_repair.model.stored import Moment


class Credentials:
    def __init__(self, endpoint: Endpoint, pool_for: PoolFor) -> None:
        self._endpoint = endpoint
        provider = endpoint.user.get("auth-provider")
        is_oidc = isinstance(provider, dict) and provider.get("name") == "oidc" and "exec" not in endpoint.user
        self._oidc = OidcProvider(endpoint, pool_for) if is_oidc else None
        self._issued: tuple[str, datetime | None] | None = None
        # Calls run side by side, and a plugin may open a browser.
        self._signing_in = threading.Lock()
        self.tls = self._tls_context()

    def sign_in(self, seconds: float) -> None:
        """Run the kubeconfig's exec plugin or refresh its id-token, if the last token is about to expire."""
        if "exec" in self._endpoint.user or self._oidc:
            with self._signing_in:
                self._token(seconds)

    def headers(self) -> HTTPHeaderDict:
        """Authorization and impersonation headers."""
        user = self._endpoint.user
        headers = HTTPHeaderDict()
        with self._signing_in:
            token = (self._issued[0] if self._issued and "exec" in user else self._token(math.inf)).strip()
        if token:
            headers["Authorization"] = f"Bearer {token}"
        elif "username" in user:
            headers.update(make_headers(basic_auth=f"{user['username']}:{user.get('password', '')}"))
        for name, values in self._impersonation().items():
            for value in values if isinstance(values, list) else [values]:
                headers.add(name, str(value).encode().decode("latin-1"))
        # http.client would put an unsendable value, the token included, into its exception.
        if any(ord(character) > 255 or character < " " for value in headers.values() for character in value):
            raise InputError("The kubeconfig's token or user holds a line break or another stray character.")
        return headers

    def _impersonation(self) -> dict[str, Any]:
        user = self._endpoint.user
        keys = {"as": "Impersonate-User", "as-uid": "Impersonate-Uid", "as-groups": "Impersonate-Group"}
        extra = user.get("as-user-extra", {})
        if not isinstance(extra, dict):
            raise InputError("The kubeconfig is malformed under as-user-extra.")
        return {header: user[key] for key, header in keys.items() if key in user} | {
            f"Impersonate-Extra-{quote(key, safe='')}": values for key, values in extra.items()
        }

    def _token(self, seconds: float) -> str:
        user = self._endpoint.user
        if "token" in user or not user.keys() & {"exec", "auth-provider"}:
            return str(user.get("token", ""))
        if self._oidc:
            return self._oidc.id_token(seconds)
        soon = datetime.now(timezone.utc) + timedelta(seconds=30)
        if self._issued is None or (self._issued[1] is not None and self._issued[1] < soon):
            try:
                self._issued = self._run_plugin(seconds) if "exec" in user else (self._ask_provider(), None)
            except RefusedError:
                raise
            except Exception as error:  # A plugin's entry and its output can be malformed in any way.
                raise plugin_error(f"its settings or its answer are not valid ({type(error).__name__})") from None
        return self._issued[0]

    def _run_plugin(self, seconds: float) -> tuple[str, datetime | None]:
        status = run_plugin(self._endpoint, seconds)
        if "clientCertificateData" in status:
            load_identity(self.tls, f"{status['clientCertificateData']}\n{status['clientKeyData']}".encode())
        elif not status.get("token"):
            raise plugin_error("it gave neither a token nor a certificate")
        expiry = status.get("expirationTimestamp")
        return str(status.get("token", "")), msgspec.convert(expiry, Moment) if expiry else None

    def _ask_provider(self) -> str:
        # The client takes longer to import than most commands take to run.
        from kubernetes.client import Configuration
        from kubernetes.config.kube_config import KubeConfigLoader

        parts = {
            "context": {"cluster": "only", "user": "only"},
            "cluster": {"server": self._endpoint.cluster["server"]},
            "user": {"auth-provider": self._endpoint.user["auth-provider"]},
        }
        config = {f"{kind}s": [{"name": "only", kind: part}] for kind, part in parts.items()}
        configuration = Configuration()
        KubeConfigLoader(config, active_context="only").load_and_set(configuration)
        return str(configuration.api_key["BearerToken"]).removeprefix("Bearer ")

    def _tls_context(self) -> ssl.SSLContext:
        cluster, user = self._endpoint.cluster, self._endpoint.user
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        key = "certificate-authority-data"
        try:
            if cluster.get("insecure-skip-tls-verify") is True:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            elif key in cluster:
                # As in kubectl, an intermediate authority may be the one that is trusted.
                context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                context.load_verify_locations(cadata=_decoded(cluster[key]).decode("ascii", "ignore"))
            else:
                context.load_default_certs()
            key = "client-certificate-data"
            if key in user:
                load_identity(context, _decoded(user[key]) + b"\n" + _decoded(user.get("client-key-data", "")))
        except (ssl.SSLError, binascii.Error, ValueError):
            what = "client certificate or key" if key.startswith("client") else "certificate authority"
            raise InputError(f"The kubeconfig's {what} is not valid PEM data.") from None
        return context


def _decoded(value: object) -> bytes:
    return base64.b64decode(str(value))


def load_identity(context: ssl.SSLContext, pem: bytes) -> None:
    """The ssl module reads keys only from a path, so give it one that no signal can leave behind."""
    file: IO[bytes]
    if hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir():
        file = os.fdopen(os.memfd_create("identity"), "wb")
        path = f"/proc/self/fd/{file.fileno()}"
    else:
        file = tempfile.NamedTemporaryFile()  # noqa: SIM115 - closed below
        path = file.name
    with file:
        file.write(pem)
        file.flush()
        context.load_cert_chain(path, password="")
